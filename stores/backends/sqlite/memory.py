"""Memory in the store's SQLite file."""

import json
from collections.abc import Mapping, Sequence
from sqlite3 import Connection
from typing import Any

from msgspec.structs import asdict

from ...model.bm25 import K1, B, term_weight
from ..memory_protocol import SWEEP, StoredRecord
from .database import SqliteDatabase

_COLUMNS = "tenant, key, value, version, written_at, expires_at"
_LIVE = "(expires_at IS NULL OR expires_at > :now)"
# No UTF-8 text has the byte FF, so this is a range that the index can serve, with no wildcards.
_HAS_PREFIX = "key >= :prefix AND key < :prefix || x'ff'"

_DELETE = f"""DELETE FROM memory WHERE tenant = :tenant AND key = :key
    AND (:version IS NULL OR version = :version) AND {_LIVE}"""
# One lower bound, since SQLite would seek to only one of two and scan from there.
_KEYS = f"""SELECT key FROM memory WHERE tenant = :tenant AND key >= max(:prefix, :after)
    AND key < :prefix || x'ff' AND key != :after AND {_LIVE} ORDER BY key LIMIT :limit"""

_TERM_COUNTS = f"""
    SELECT term, count(*) FROM memory_terms CROSS JOIN memory ON id = record
    WHERE memory_terms.tenant = :tenant AND term IN (SELECT value FROM json_each(:terms))
        AND {_LIVE}
    GROUP BY term"""

_TERM_SCORE = f"weight * count * {K1 + 1} / (count + {K1} * ({1 - B} + {B} * length / :mean))"
_RANKING = f"""
    WITH weights(word, weight) AS (SELECT key, value FROM json_each(:weights))
    SELECT key, sum({_TERM_SCORE}) AS score
    FROM weights
        CROSS JOIN memory_terms ON memory_terms.tenant = :tenant AND term = word
        CROSS JOIN memory ON id = record
    WHERE {_LIVE} AND {_HAS_PREFIX}
        AND (:keys IS NULL OR key IN (SELECT value FROM json_each(:keys)))
    GROUP BY id ORDER BY score DESC, key LIMIT :limit"""


class SqliteMemory:
    """A `MemoryBackend`. SQLite has one writer at a time, which is what makes `swap` atomic."""

    def __init__(self, database: SqliteDatabase) -> None:
        self._database = database

    async def get(self, tenant: str, key: str, now: float) -> StoredRecord | None:
        return await self._database.read(_get, tenant, key, now)

    async def put(self, record: StoredRecord, terms: Mapping[str, int]) -> None:
        await self._database.write(_put, record, terms)

    async def swap(
        self, record: StoredRecord, terms: Mapping[str, int], version: str | None
    ) -> StoredRecord | None:
        return await self._database.write(_swap, record, terms, version)

    async def delete(self, tenant: str, key: str, version: str | None, now: float) -> bool:
        values = {"tenant": tenant, "key": key, "version": version, "now": now}
        return await self._database.write(lambda db: db.execute(_DELETE, values).rowcount > 0)

    async def keys(self, tenant: str, prefix: str, after: str, limit: int, now: float) -> list[str]:
        values = {"tenant": tenant, "prefix": prefix, "after": after, "limit": limit, "now": now}
        return await self._database.read(lambda db: [key for (key,) in db.execute(_KEYS, values)])

    async def search(
        self,
        tenant: str,
        terms: Sequence[str],
        keys: Sequence[str] | None,
        prefix: str,
        limit: int,
        now: float,
    ) -> list[tuple[StoredRecord, float]]:
        values = {"tenant": tenant, "prefix": prefix, "limit": limit, "now": now}
        values |= {"terms": json.dumps(terms), "keys": None if keys is None else json.dumps(keys)}
        return await self._database.read(_search, values)


def _get(db: Connection, tenant: str, key: str, now: float) -> StoredRecord | None:
    row = db.execute(
        f"SELECT {_COLUMNS} FROM memory WHERE tenant = :tenant AND key = :key AND {_LIVE}",
        {"tenant": tenant, "key": key, "now": now},
    ).fetchone()
    return None if row is None else StoredRecord(*row)


def _put(db: Connection, record: StoredRecord, terms: Mapping[str, int]) -> None:
    db.execute(
        "DELETE FROM memory WHERE id IN (SELECT id FROM memory WHERE expires_at <= ? LIMIT ?)",
        (record.written_at, SWEEP),
    )
    db.execute("DELETE FROM memory WHERE tenant = ? AND key = ?", (record.tenant, record.key))
    row_id = db.execute(
        f"INSERT INTO memory ({_COLUMNS}, length)"
        " VALUES (:tenant, :key, :value, :version, :written_at, :expires_at, :length)",
        {**asdict(record), "length": sum(terms.values())},
    ).lastrowid
    db.executemany(
        "INSERT INTO memory_terms (tenant, term, record, count) VALUES (?, ?, ?, ?)",
        ((record.tenant, term, row_id, count) for term, count in terms.items()),
    )


def _swap(
    db: Connection, record: StoredRecord, terms: Mapping[str, int], version: str | None
) -> StoredRecord | None:
    current = _get(db, record.tenant, record.key, record.written_at)
    if version != (None if current is None else current.version):
        return current
    _put(db, record, terms)
    return record


def _search(db: Connection, values: dict[str, Any]) -> list[tuple[StoredRecord, float]]:
    total, mean = db.execute(
        "SELECT count(*), avg(length) FROM memory"
        f" WHERE tenant = :tenant AND length > 0 AND {_LIVE}",
        values,
    ).fetchone()
    weights = {term: term_weight(count, total) for term, count in db.execute(_TERM_COUNTS, values)}
    ranking = db.execute(_RANKING, {**values, "weights": json.dumps(weights), "mean": mean})
    return [
        (record, score)
        for key, score in ranking.fetchall()
        if (record := _get(db, values["tenant"], key, values["now"]))
    ]
