"""Conversations on PostgreSQL.

Each method is one statement, so it takes one round trip, and a process that freezes holds no lock.
A batch travels as one JSON value, which costs far less to bind than an array for each column.
The statements that read and write are functions, in `journal.sql`.
"""

from collections.abc import Sequence

import msgspec

from ..journal_protocol import PAGE_BYTES, Change, Head, Listed, Page, Query, Row
from .database import PostgresPool

# Outside a transaction there is no search path of ours.
_CONVERSATIONS = "frameweave.conversations"
_NOW = "date_part('epoch', statement_timestamp())"
_BATCH = "convert_from($1, 'UTF8')::json"
_WRITE = f"SELECT frameweave.journal_write({_BATCH})"
_READ = f"SELECT * FROM frameweave.journal_read({_BATCH}, {PAGE_BYTES})"
_STATUS = f"CASE WHEN status = 'running' AND lease_until <= {_NOW} THEN 'abandoned' ELSE status END"


class PostgresJournal:
    """A `JournalBackend`. Writers wait for each other only when they change one conversation."""

    def __init__(self, database: PostgresPool) -> None:
        self._run = database.run_alone

    async def write(self, changes: Sequence[Change]) -> set[str]:
        # In one order everywhere, so that two batches do not wait for each other's rows.
        ordered = sorted(changes, key=lambda change: (change.tenant, change.chat))
        batch = msgspec.json.encode(list(map(_change_as_json, ordered)))
        return {version for (version,) in await self._run(_WRITE, batch)}

    async def read(self, queries: Sequence[Query]) -> list[Page]:
        batch = msgspec.json.encode(
            [_with_bytea(q, "tenant", "chat", "ref") | {"number": n} for n, q in enumerate(queries)]
        )
        pages = [Page()] * len(queries)
        rows: list[list[Row]] = [[] for _ in queries]
        for number, found, *head, position, level, ref, data in await self._run(_READ, batch):
            if pages[number].head is None:
                pages[number] = Page(Head(*head), rows[number], found)
            if position is not None:
                rows[number].append(Row(position, level, ref, data.encode()))
        for query, each in zip(queries, rows, strict=True):
            each.sort(key=lambda row: row.position, reverse=query.newest_first)
        return pages

    async def listing(
        self, tenant: str | None, status: str | None, after: tuple[str, str], limit: int
    ) -> list[Listed]:
        tests = f"""(expires_at IS NULL OR expires_at > {_NOW}) AND (tenant, chat) > ($1, $2)
            AND ($3::bytea IS NULL OR tenant = $3)
            AND ($4::bytea IS NULL OR {_STATUS} = convert_from($4, 'UTF8'))"""
        if status in ("running", "paused", "abandoned"):
            tests += " AND status IN ('running', 'paused')"  # as the index says it
        query = f"""SELECT tenant, chat, {_STATUS}, updated_at FROM {_CONVERSATIONS}
            WHERE {tests} ORDER BY tenant, chat LIMIT $5"""
        return [Listed(*row) for row in await self._run(query, *after, tenant, status, limit)]

    async def request_interrupt(self, tenant: str, chat: str, turn: int) -> None:
        query = f"""UPDATE {_CONVERSATIONS} SET interrupt = true
            WHERE (tenant, chat, turn, status) = ($1, $2, $3, 'running') RETURNING id"""
        await self._run(query, tenant, chat, turn)

    async def interrupts(self) -> list[tuple[str, str, int]]:
        return await self._run(
            f"""SELECT tenant, chat, turn FROM {_CONVERSATIONS}
            WHERE interrupt AND lease_until > {_NOW}"""
        )

    async def delete(self, tenant: str, chat: str, version: str) -> bool:
        query = f"""DELETE FROM {_CONVERSATIONS}
            WHERE (tenant, chat, version) = ($1, $2, convert_from($3, 'UTF8')) RETURNING id"""
        return bool(await self._run(query, tenant, chat, version))

    async def sweep(self, limit: int) -> int:
        query = f"""DELETE FROM {_CONVERSATIONS} WHERE id = ANY(ARRAY(
            SELECT id FROM {_CONVERSATIONS} WHERE expires_at <= {_NOW}
            LIMIT $1 FOR UPDATE SKIP LOCKED)) RETURNING id"""
        return len(await self._run(query, limit))


def _change_as_json(change: Change) -> dict[str, object]:
    rows = [row if row.ref is None else _with_bytea(row, "ref") for row in change.rows]
    return _with_bytea(change, "tenant", "chat", "agent") | {"rows": rows}


def _with_bytea(record: msgspec.Struct, *names: str) -> dict[str, object]:
    """The record's fields, with those named in the text form of `bytea`."""
    fields = msgspec.structs.asdict(record)
    for name in names:
        if fields[name] is not None:
            fields[name] = rf"\x{fields[name].encode().hex()}"
    return fields
