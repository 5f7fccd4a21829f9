"""Memory on PostgreSQL. Writers wait for each other only when they write the same key."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from hashlib import blake2b
from typing import Any

from msgspec.structs import astuple

from ...model.bm25 import term_weight
from ..memory_protocol import SWEEP, StoredRecord
from .database import PostgresPool, Transaction
from .snapshot import bm25

_COLUMNS = "tenant, key, value, version, written_at, expires_at"
# In each query, $1 is the tenant and $2 the time.
_LIVE = "memory.tenant = $1 AND (expires_at IS NULL OR expires_at > $2)"
# No UTF-8 text has the byte FF, so this is a range that the index can serve, with no wildcards.
_HAS_PREFIX = r"key >= $3 AND key < $3 || decode('ff', 'hex')"
_MATCHES = f"""memory_terms JOIN memory ON id = record
    WHERE {_LIVE} AND memory_terms.tenant = $1"""

_RANKING = f"""
    SELECT {_COLUMNS}, score FROM memory JOIN (
        SELECT id, {bm25("$5", "$6", "count", "$7")} AS score
        FROM {_MATCHES} AND term = ANY($5::bytea[]) AND {_HAS_PREFIX}
            AND ($4::bytea[] IS NULL OR key = ANY($4::bytea[]))
        GROUP BY id ORDER BY score DESC, key LIMIT $8
    ) best USING (id) ORDER BY score DESC, key"""


class PostgresMemory:
    """A `MemoryBackend`. An advisory lock on each key makes `swap` atomic."""

    def __init__(self, database: PostgresPool) -> None:
        self._database = database

    async def get(self, tenant: str, key: str, now: float) -> StoredRecord | None:
        async with self._database.read() as db:
            return await _get(db, tenant, key, now)

    async def put(self, record: StoredRecord, terms: Mapping[str, int]) -> None:
        async with self._locked(record.tenant, record.key) as db:
            await _put(db, record, terms)

    async def swap(
        self, record: StoredRecord, terms: Mapping[str, int], version: str | None
    ) -> StoredRecord | None:
        async with self._locked(record.tenant, record.key) as db:
            current = await _get(db, record.tenant, record.key, record.written_at)
            if version != (None if current is None else current.version):
                return current
            await _put(db, record, terms)
            return record

    async def delete(self, tenant: str, key: str, version: str | None, now: float) -> bool:
        test = f"{_LIVE} AND key = $3 AND ($4::bytea IS NULL OR version = $4)"
        async with self._locked(tenant, key) as db:
            return await _remove(db, test, tenant, now, key, version)

    async def keys(self, tenant: str, prefix: str, after: str, limit: int, now: float) -> list[str]:
        query = f"""SELECT key FROM memory WHERE {_LIVE} AND {_HAS_PREFIX} AND key > $4
            ORDER BY key LIMIT $5"""
        async with self._database.read() as db:
            return await db.fetch_as(str, query, tenant, now, prefix, after, limit)

    async def search(
        self,
        tenant: str,
        terms: Sequence[str],
        keys: Sequence[str] | None,
        prefix: str,
        limit: int,
        now: float,
    ) -> list[tuple[StoredRecord, float]]:
        totals = f"SELECT count(*), avg(length)::float8 FROM memory WHERE {_LIVE} AND length > 0"
        counts = f"SELECT term, count(*) FROM {_MATCHES} AND term = ANY($3::bytea[]) GROUP BY term"
        async with self._database.read() as db:
            if not (holding := await db.fetch(counts, tenant, now, list(terms))):
                return []
            ((total, mean),) = await db.fetch(totals, tenant, now)
            words = [term for term, _ in holding]
            weights = [term_weight(count, total) for _, count in holding]
            allowed = None if keys is None else list(keys)
            rows = await db.fetch(
                _RANKING, tenant, now, prefix, allowed, words, weights, mean, limit
            )
        return [(_record(*columns), score) for *columns, score in rows]

    @asynccontextmanager
    async def _locked(self, tenant: str, key: str) -> AsyncIterator[Transaction]:
        """An advisory lock, since a key that is absent has no row to lock."""
        digest = blake2b(f"{tenant}\0{key}".encode(), digest_size=8).digest()
        async with self._database.write() as db:
            await db.execute(
                "SELECT pg_advisory_xact_lock($1)", int.from_bytes(digest, signed=True)
            )
            yield db


def _record(tenant: str, key: str, value: str, *rest: Any) -> StoredRecord:
    return StoredRecord(tenant, key, value.encode(errors="surrogateescape"), *rest)


async def _get(db: Transaction, tenant: str, key: str, now: float) -> StoredRecord | None:
    query = f"SELECT {_COLUMNS} FROM memory WHERE {_LIVE} AND key = $3"
    found = await db.fetch_as(_record, query, tenant, now, key)
    return found[0] if found else None


async def _put(db: Transaction, record: StoredRecord, terms: Mapping[str, int]) -> None:
    await _remove(db, "tenant = $1 AND key = $2", record.tenant, record.key)
    add = (
        f"INSERT INTO memory ({_COLUMNS}, length) VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING id"
    )
    (row_id,) = await db.fetch_as(int, add, *astuple(record), sum(terms.values()))
    if terms:
        rows = ((row_id, count, record.tenant, term) for term, count in terms.items())
        await db.copy("memory_terms", rows)
    # Last, and without waiting, so that two writers never wait for each other's rows.
    expired = f"""SELECT id FROM memory WHERE expires_at <= $1
        ORDER BY expires_at LIMIT {SWEEP} FOR UPDATE SKIP LOCKED"""
    await _remove(db, f"id = ANY(ARRAY({expired}))", record.written_at)


async def _remove(db: Transaction, test: str, *values: object) -> bool:
    query = f"""WITH gone AS (DELETE FROM memory WHERE {test} RETURNING id),
        terms AS (DELETE FROM memory_terms WHERE record = ANY(ARRAY(SELECT id FROM gone)))
        SELECT id FROM gone"""
    return bool(await db.fetch(query, *values))
