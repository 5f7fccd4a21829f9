"""Ranking on the server: BM25 over a table of postings, and pgvector's inner product."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from ...model.bm25 import K1, SCALE, B, query_weights
from ...model.vectors import Vector
from ..protocol import Posting, Scored
from ..rows import TITLE_REPEATS
from ..sql.conditions import SqlBuilder
from ..sql.snapshot import SqlSnapshot
from ..where import EVERYTHING, Where
from .conditions import PostgresBuilder
from .database import Transaction

T = TypeVar("T")

_HOLDING = """SELECT word, (SELECT count(*) FROM postings WHERE term = word), passages, length
    FROM unnest($1::bytea[]) word, state"""

# Steps from each term to the next, since DISTINCT would read every posting. No text has a byte FF.
_VOCABULARY = r"""WITH RECURSIVE found (word, stop) AS (
        SELECT (SELECT min(term) FROM postings WHERE term >= prefix), prefix || '\xff'::bytea
        FROM unnest($1::bytea[]) prefix
        UNION ALL
        SELECT (SELECT min(term) FROM postings WHERE term > word), stop FROM found WHERE word < stop
    ) SELECT word FROM found WHERE word < stop"""


def bm25(words: str, weights: str, times: str, mean_length: str) -> str:
    """An aggregate that scores rows with a `term` and a `length`. Each argument is SQL."""
    weight = f"({weights}::float8[])[array_position({words}::bytea[], term)]"
    damping = f"{K1 * (1 - B)}::float8 + {K1 * B}::float8 / {mean_length} * length"
    part = f"{(K1 + 1) * SCALE}::float8 * {weight} * {times} / ({times} + {damping})"
    return f"sum(ceil({part})) / {SCALE}::float8"


def _and_passes(where: Where, sql: SqlBuilder) -> str:
    return "" if where == EVERYTHING else f"AND passage IN (SELECT key FROM passages p WHERE {sql})"


class PostgresSnapshot(SqlSnapshot):
    """A `Snapshot` that is one repeatable-read transaction."""

    dialect = PostgresBuilder

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    async def _fetch(self, sql: SqlBuilder, query: str, make: Callable[..., T]) -> list[T]:
        return await self._transaction.fetch_as(make, query, *sql.values.values())

    async def rank_text(self, terms: Sequence[str], where: Where, limit: int) -> list[Scored]:
        weights, mean_length = await self._weigh(terms)
        if not weights:
            return []
        sql = PostgresBuilder(where)
        words = sql.value(list(weights))
        score = bm25(words, sql.value(list(weights.values())), "times", sql.value(mean_length))
        query = f"""SELECT key, document, score FROM (
                SELECT passage, {score} AS score FROM postings
                WHERE term = ANY({words}::bytea[]) {_and_passes(where, sql)}
                GROUP BY passage ORDER BY score DESC, passage LIMIT {sql.value(limit)}
            ) best JOIN passages ON key = passage ORDER BY score DESC, key"""
        return await self._fetch(sql, query, Scored)

    async def _weigh(self, terms: Sequence[str]) -> tuple[dict[str, float], float]:
        """The weight of each term that occurs, and the mean length of a passage."""
        rows = await self._transaction.fetch(_HOLDING, list(set(terms)))
        total, length = rows[0][2:] if rows else (0, 0)
        return query_weights(terms, dict(row[:2] for row in rows), total), length / (total or 1)

    async def rank_vector(self, vector: Vector, where: Where, limit: int) -> list[Scored]:
        sql = PostgresBuilder(where)
        query = f"""SELECT key, document, 0 - cost FROM (
                SELECT passage, vector <#> {sql.value(vector)}::vector AS cost FROM vectors
                WHERE space = (SELECT space FROM state) {_and_passes(where, sql)}
                ORDER BY cost, passage LIMIT {sql.value(limit)}
            ) best JOIN passages ON key = passage ORDER BY cost, key"""
        return await self._fetch(sql, query, Scored)

    async def postings(self, term: str, where: Where) -> list[Posting]:
        sql = PostgresBuilder(where)
        query = f"""SELECT p.key, in_titles, times - {TITLE_REPEATS} * in_titles,
                p.length, p.parent, section.length
            FROM postings JOIN passages p ON p.key = passage
            JOIN branches section ON section.key = p.parent
            WHERE term = {sql.value(term)} AND {sql} ORDER BY p.key"""
        return await self._fetch(sql, query, Posting)

    async def vocabulary(self, prefixes: Collection[str]) -> set[str]:
        return set(await self._transaction.fetch_as(str, _VOCABULARY, list(prefixes)))
