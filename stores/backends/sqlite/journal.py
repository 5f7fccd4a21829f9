"""Conversations in the store's SQLite file."""

import time
from collections.abc import Sequence
from contextlib import closing
from sqlite3 import Connection

from ..journal_protocol import PAGE_BYTES, Change, Head, Listed, Page, Query, Row
from .database import SqliteDatabase

_NAMED = "tenant = ? AND chat = ?"
_CHANGING = "version, status, position, turn, agent, updated_at, lease_until, expires_at"
_CREATE = f"INSERT INTO conversations ({_CHANGING}, tenant, chat) VALUES ({', '.join('?' * 10)})"
_UPDATE = f"""UPDATE conversations SET ({_CHANGING}) = ({", ".join("?" * 8)}),
    interrupt = interrupt AND ? WHERE id = ?"""

_HEAD = f"""SELECT id, (SELECT position FROM journal WHERE conversation = id AND ref = ?),
    version, status, position, turn, agent, lease_until, interrupt, expires_at
    FROM conversations WHERE {_NAMED}"""
_ROWS = """SELECT position, level, ref, data FROM journal
    WHERE conversation = ? AND position > ? AND position < ? AND level >= ?
    ORDER BY position {} LIMIT ?"""
_STATUS = "CASE WHEN status = 'running' AND lease_until <= :now THEN 'abandoned' ELSE status END"


class SqliteJournal:
    """A `JournalBackend`. SQLite has one writer at a time, which is what makes `write` atomic."""

    def __init__(self, database: SqliteDatabase) -> None:
        self._database = database

    async def write(self, changes: Sequence[Change]) -> set[str]:
        return await self._database.write(_write, changes)

    async def read(self, queries: Sequence[Query]) -> list[Page]:
        return await self._database.read(lambda db: [_read(db, query) for query in queries])

    async def listing(
        self, tenant: str | None, status: str | None, after: tuple[str, str], limit: int
    ) -> list[Listed]:
        tests = ["(expires_at IS NULL OR expires_at > :now)", "(tenant, chat) > (:first, :second)"]
        if tenant is not None:
            tests[1] = "tenant = :tenant AND chat > :second"
        if status is not None:
            tests.append(f"{_STATUS} = :status")
        if status in ("running", "paused", "abandoned"):
            tests.append("status IN ('running', 'paused')")  # as the index says it
        query = f"""SELECT tenant, chat, {_STATUS}, updated_at FROM conversations
            WHERE {" AND ".join(tests)} ORDER BY tenant, chat LIMIT :limit"""
        values = {"tenant": tenant, "status": status, "limit": limit, "now": time.time()}
        values |= {"first": after[0], "second": after[1]}
        return await self._database.read(lambda db: [Listed(*r) for r in db.execute(query, values)])

    async def request_interrupt(self, tenant: str, chat: str, turn: int) -> None:
        running = f"{_NAMED} AND turn = ? AND status = 'running'"
        await self._change(
            f"UPDATE conversations SET interrupt = 1 WHERE {running}", tenant, chat, turn
        )

    async def interrupts(self) -> list[tuple[str, str, int]]:
        query = "SELECT tenant, chat, turn FROM conversations WHERE interrupt AND lease_until > ?"
        return await self._database.read(lambda db: db.execute(query, (time.time(),)).fetchall())

    async def delete(self, tenant: str, chat: str, version: str) -> bool:
        query = f"DELETE FROM conversations WHERE {_NAMED} AND version = ?"
        return await self._change(query, tenant, chat, version) > 0

    async def sweep(self, limit: int) -> int:
        expired = "SELECT id FROM conversations WHERE expires_at <= ? LIMIT ?"
        query = f"DELETE FROM conversations WHERE id IN ({expired})"
        return await self._change(query, time.time(), limit)

    async def _change(self, query: str, *values: object) -> int:
        return await self._database.write(lambda db: db.execute(query, values).rowcount)


def _write(db: Connection, changes: Sequence[Change]) -> set[str]:
    now, applied, rows = time.time(), set(), []
    for change in changes:
        key, version = db.execute(
            f"SELECT id, version FROM conversations WHERE {_NAMED}", (change.tenant, change.chat)
        ).fetchone() or (None, None)
        if version == change.expected:
            key = _write_head(db, key, change, now)
            rows += [(key, row.position, row.level, row.ref, row.data) for row in change.rows]
        if version in (change.expected, change.version):
            applied.add(change.version)
    db.executemany("INSERT INTO journal VALUES (?, ?, ?, ?, ?)", rows)
    return applied


def _write_head(db: Connection, key: int | None, change: Change, now: float) -> int | None:
    times = now, now + change.lease, None if change.keep is None else now + change.keep
    head = change.version, change.status, change.position, change.turn, change.agent, *times
    if key is None:
        return db.execute(_CREATE, (*head, change.tenant, change.chat)).lastrowid
    db.execute(_UPDATE, (*head, change.status == "running", key))
    return key


def _read(db: Connection, query: Query) -> Page:
    if not (stored := db.execute(_HEAD, (query.ref, query.tenant, query.chat)).fetchone()):
        return Page()
    key, found, version, status, position, turn, agent, until, interrupt, expires = stored
    now = time.time()
    expired = expires is not None and expires <= now
    head = Head(version, status, position, turn, agent, until - now, bool(interrupt), expired)
    return Page(head, _read_rows(db, key, query) if query.limit else (), found)


def _read_rows(db: Connection, key: int, query: Query) -> list[Row]:
    rows, size = [], 0
    values = key, query.after, query.before, query.level, query.limit
    with closing(db.execute(_ROWS.format("DESC" if query.newest_first else ""), values)) as cursor:
        for row in cursor:
            rows.append(Row(*row))
            if (size := size + len(row[3])) >= PAGE_BYTES:
                break
    return rows
