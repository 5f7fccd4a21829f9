"""Conversations on PostgreSQL.

Each method is one statement, so it takes one round trip, and a process that freezes holds no lock.
A batch travels as one JSON value, which costs far less to bind than an array for each column.
"""

from collections.abc import Sequence

import msgspec

from ..journal_protocol import PAGE_BYTES, Change, Head, Listed, Page, Query, Row
from .database import PostgresPool

# Outside a transaction there is no search path of ours.
_CONVERSATIONS, _JOURNAL = "frameweave.conversations", "frameweave.journal"
_NOW = "date_part('epoch', statement_timestamp())"
_BATCH = "convert_from($1, 'UTF8')::json"
_CHANGING = "version, status, position, turn, agent, updated_at, lease_until, expires_at"
_NEW_HEAD = f"""new.version, new.status, new.position, new.turn, new.agent,
    {_NOW}, {_NOW} + lease, {_NOW} + keep"""

_WRITE = f"""
    WITH new AS (
        SELECT * FROM json_to_recordset({_BATCH}) AS change(
            tenant bytea, chat bytea, expected text, version text, status text, position bigint,
            turn bigint, agent bytea, lease float8, keep float8, rows json)
    ), current AS (
        SELECT new.*, held.id, held.version AS stored FROM new LEFT JOIN LATERAL (
            SELECT id, version FROM {_CONVERSATIONS}
            WHERE (tenant, chat) = (new.tenant, new.chat) FOR NO KEY UPDATE
        ) held ON true
    ), updated AS (
        UPDATE {_CONVERSATIONS} head
        SET ({_CHANGING}) = ({_NEW_HEAD}), interrupt = interrupt AND new.status = 'running'
        FROM current new
        WHERE head.id = new.id AND stored = expected
            AND head.id = ANY(ARRAY(SELECT id FROM current))
        RETURNING head.id, head.version, new.rows
    ), created AS (
        INSERT INTO {_CONVERSATIONS} (tenant, chat, {_CHANGING})
        SELECT tenant, chat, {_NEW_HEAD} FROM current new WHERE expected IS NULL AND id IS NULL
        ON CONFLICT DO NOTHING RETURNING id, version
    ), applied AS (
        SELECT * FROM updated
        UNION ALL SELECT id, version, rows FROM created JOIN new USING (version)
    ), appended AS (
        INSERT INTO {_JOURNAL}
        SELECT id, position, level, ref, decode(data, 'base64') FROM applied,
            json_to_recordset(rows) AS entry(position bigint, level smallint, ref bytea, data text)
    )
    SELECT version FROM applied UNION ALL SELECT version FROM current WHERE stored = version"""

_ROWS = f"""SELECT position, level, ref, data FROM (
        SELECT *, sum(octet_length(data)) OVER (ORDER BY position {{order}}) AS size FROM (
            SELECT * FROM {_JOURNAL} WHERE conversation = head.id
                AND position > q.after AND position < q.before AND level >= q.level
            ORDER BY position {{order}} LIMIT q."limit") limited
    ) sized WHERE size - octet_length(data) < {PAGE_BYTES}"""
_READ = f"""
    SELECT q.number, head.found, head.version, head.status, head.position, head.turn, head.agent,
        lease_until - {_NOW}, interrupt, coalesce(expires_at <= {_NOW}, false), entry.*
    FROM json_to_recordset({_BATCH}) AS q(number integer, tenant bytea, chat bytea, after bigint,
            before bigint, level smallint, "limit" integer, ref bytea)
        CROSS JOIN LATERAL (
            SELECT *,
                (SELECT position FROM {_JOURNAL} WHERE conversation = id AND ref = q.ref) AS found
            FROM {_CONVERSATIONS} WHERE (tenant, chat) = (q.tenant, q.chat) LIMIT 1
        ) head
        LEFT JOIN LATERAL ({_ROWS}) entry ON true"""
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
        pages: dict[int, Page] = {}
        for newest_first in {query.newest_first for query in queries}:
            chosen = {n: q for n, q in enumerate(queries) if q.newest_first == newest_first}
            pages |= await self._read(chosen, newest_first)
        return [pages.get(number) or Page() for number in range(len(queries))]

    async def _read(self, queries: dict[int, Query], newest_first: bool) -> dict[int, Page]:
        batch = [
            _with_bytea(q, "tenant", "chat", "ref") | {"number": n} for n, q in queries.items()
        ]
        statement = _READ.format(order="DESC" if newest_first else "")
        pages: dict[int, Page] = {}
        rows: dict[int, list[Row]] = {number: [] for number in queries}
        for number, found, *head, position, level, ref, data in await self._run(
            statement, msgspec.json.encode(batch)
        ):
            if number not in pages:
                pages[number] = Page(Head(*head), rows[number], found)
            if position is not None:
                rows[number].append(Row(position, level, ref, data.encode()))
        for each in rows.values():
            each.sort(key=lambda row: row.position, reverse=newest_first)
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
