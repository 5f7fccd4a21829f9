"""Exact nearest neighbours, by a scan. The vectors are kept in memory between scans."""

import threading
from collections.abc import Iterator
from sqlite3 import Connection
from typing import Any

import numpy as np

from ...model.vectors import Space, Vector
from ..protocol import Scored, State
from ..sql.snapshot import STATE, to_state
from ..where import EVERYTHING, Where
from .conditions import SqliteBuilder
from .full_text import TextReader

CACHE_BYTES = 512 * 2**20
"""More vectors than this are read from the file for each search."""
BLOCK = 4096

_VectorBlock = tuple[Any, Any, Any]
"""Arrays of keys, documents and vectors."""


class VectorIndex:
    """Ranks by vector. All readers of a file share it, and its cache of one version's vectors."""

    def __init__(self) -> None:
        self._loading = threading.Lock()
        self._cached: tuple[int, list[_VectorBlock] | None] = (-1, None)

    def rank(self, reader: TextReader, vector: Vector, where: Where, limit: int) -> list[Scored]:
        """Implement `Snapshot.rank_vector`. Safe to call from several threads at once."""
        version, space = reader.state()
        if space is None:
            return []
        cached = self._blocks(reader, version, space, load=where == EVERYTHING)
        blocks = _read_blocks(reader, where) if cached is None else _within(reader, cached, where)
        query = np.frombuffer(vector, np.float32)
        # A matrix product may round a row differently in another batch; einsum does not.
        scored = [(keys, docs, np.einsum("ij,j->i", rows, query)) for keys, docs, rows in blocks]
        if not scored or not limit:
            return []
        keys, documents, scores = map(np.concatenate, zip(*scored, strict=True))
        best = np.arange(len(keys))
        if limit < len(keys):
            best = np.flatnonzero(scores >= np.partition(scores, -limit)[-limit])
        best = best[np.lexsort((keys[best], -scores[best]))[:limit]]
        return list(map(Scored, *(column[best].tolist() for column in (keys, documents, scores))))

    def _blocks(
        self, reader: TextReader, version: int, space: Space, *, load: bool
    ) -> list[_VectorBlock] | None:
        """A filtered search uses the cache if it is there, but does not pay to fill it."""
        # A reader that finds another loading reads the file, where it can be cancelled.
        if load and self._cached[0] < version and self._loading.acquire(blocking=False):
            try:
                self._cached = (-1, None)
                counting = "SELECT count(*) FROM vectors WHERE space = (SELECT space FROM state)"
                (count,) = reader.execute(SqliteBuilder(), counting).fetchone()
                fits = count * space.dimensions * 4 <= CACHE_BYTES
                self._cached = (version, list(_read_blocks(reader, EVERYTHING)) if fits else None)
            finally:
                self._loading.release()
        cached_version, blocks = self._cached
        return blocks if cached_version == version else None


def _rows(reader: TextReader, where: Where) -> Any:
    sql = SqliteBuilder(where)
    return reader.execute(
        sql,
        f"""SELECT p.key, p.document, vector FROM passages p CROSS JOIN vectors
            ON passage = p.key AND space = (SELECT space FROM state) WHERE {sql}""",
    )


def _read_blocks(reader: TextReader, where: Where) -> Iterator[_VectorBlock]:
    rows = _rows(reader, where)
    while block := rows.fetchmany(BLOCK):
        keys, documents, blobs = zip(*block, strict=True)
        matrix = np.frombuffer(b"".join(blobs), np.float32).reshape(len(block), -1)
        yield np.array(keys), np.array(documents), matrix


def _within(reader: TextReader, blocks: list[_VectorBlock], where: Where) -> Iterator[_VectorBlock]:
    if where == EVERYTHING:
        yield from blocks
        return
    passing = reader.keys_in(where)
    for keys, documents, matrix in blocks:
        kept = np.isin(keys, passing)
        yield keys[kept], documents[kept], matrix[kept]


def state(db: Connection) -> State:
    """Read the store's version and vector space."""
    return to_state(*db.execute(STATE).fetchone())
