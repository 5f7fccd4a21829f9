"""The backend protocols, implemented by running queries on the database's threads."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from itertools import starmap
from typing import Self, TypeVar

from ...model.vectors import Space, Vector
from ..protocol import Posting, Scored, Snapshot
from ..rows import DocumentRows
from ..sql.conditions import SqlBuilder
from ..sql.snapshot import SqlSnapshot
from ..where import Where
from . import full_text, writes
from .conditions import SqliteBuilder
from .database import ConnectionThread, SqliteDatabase
from .journal import SqliteJournal
from .memory import SqliteMemory
from .vectors import VectorIndex

T = TypeVar("T")


class SqliteBackend:
    """A `Backend` in one SQLite file, or in memory."""

    def __init__(self, database: SqliteDatabase) -> None:
        self._database = database
        self._vectors = VectorIndex()
        self.memory = SqliteMemory(database)
        self.journal = SqliteJournal(database)

    @classmethod
    async def open(cls, address: str, *, create: bool = True) -> Self:
        """Open or create the index. Raises as `SqliteDatabase.open` does."""
        return cls(await SqliteDatabase.open(address, create=create))

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Snapshot]:
        async with self._database.snapshot() as session:
            yield SqliteSnapshot(session, self._vectors)

    async def put(
        self, documents: Sequence[DocumentRows], space: Space | None, vectors: Sequence[Vector]
    ) -> None:
        await self._database.write(writes.put, documents, space, vectors)

    async def delete(self, doc_ids: Collection[str]) -> int:
        return await self._database.write(writes.delete, doc_ids)

    async def put_vectors(self, space: Space, vectors: Mapping[int, Vector]) -> None:
        await self._database.write(writes.put_vectors, space, vectors)

    async def use_space(self, space: Space) -> None:
        await self._database.write(writes.use_space, space)

    async def aclose(self) -> None:
        await self._database.aclose()


class SqliteSnapshot(SqlSnapshot):
    """A `Snapshot` that is one SQLite read transaction."""

    dialect = SqliteBuilder

    def __init__(self, session: ConnectionThread, vectors: VectorIndex) -> None:
        self._read = session.read
        self._vectors = vectors

    async def _fetch(self, sql: SqlBuilder, query: str, make: Callable[..., T]) -> list[T]:
        return await self._read(lambda db: list(starmap(make, db.execute(query, sql.values))))

    async def rank_text(self, terms: Sequence[str], where: Where, limit: int) -> list[Scored]:
        return await self._read(full_text.rank_text, terms, where, limit)

    async def rank_vector(self, vector: Vector, where: Where, limit: int) -> list[Scored]:
        return await self._read(self._vectors.rank, vector, where, limit)

    async def postings(self, term: str, where: Where) -> list[Posting]:
        return await self._read(full_text.postings, term, where)
