"""The backend protocols, implemented by running queries on the database's threads."""

from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache
from itertools import starmap
from sqlite3 import Connection
from typing import Any, Self, TypeVar, TypeVarTuple

from ...model.vectors import Space, Vector
from ..protocol import Posting, Scored, Snapshot, State
from ..rows import DocumentRows
from ..sql.conditions import SqlBuilder
from ..sql.snapshot import SqlSnapshot
from ..where import Terms, Where
from . import writes
from .conditions import SqliteBuilder
from .database import ConnectionThread, SqliteDatabase
from .full_text import FullText, TextReader
from .journal import SqliteJournal
from .memory import SqliteMemory
from .read_only import Edition
from .vectors import VectorIndex

Args = TypeVarTuple("Args")
T = TypeVar("T")
_Caches = tuple[FullText, VectorIndex]


class SqliteBackend:
    """A `Backend` in one SQLite file, or in memory."""

    def __init__(self, database: SqliteDatabase) -> None:
        self._database = database
        self._caches = lru_cache(maxsize=1)(_new_caches)
        self.memory = SqliteMemory(database)
        self.journal = SqliteJournal(database)

    @classmethod
    async def open(cls, address: str, *, create: bool = True) -> Self:
        """Open or create the index. Raises as `SqliteDatabase.open` does."""
        return cls(await SqliteDatabase.open(address, create=create))

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Snapshot]:
        async with self._database.snapshot() as session:
            yield SqliteSnapshot(session, self._caches)

    async def read_in_thread(self, read: Callable[[Snapshot], Coroutine[Any, Any, T]]) -> T:
        """Implement `ThreadedBackend`."""
        return await self._database.read_with_session(
            lambda session, db: _finish(read(_BlockingSnapshot(session, self._caches, db)))
        )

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


def _new_caches(edition: Edition | None) -> _Caches:
    return FullText(), VectorIndex()


def _finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never waits, which needs no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    coroutine.close()
    raise RuntimeError("a read in the database's thread waited for something else")


class SqliteSnapshot(SqlSnapshot):
    """A `Snapshot` that is one SQLite read transaction."""

    dialect = SqliteBuilder
    plans_text_filters = True

    def __init__(
        self, session: ConnectionThread, caches: Callable[[Edition | None], _Caches]
    ) -> None:
        self._session = session
        self._caches = caches

    async def _read(self, job: Callable[[TextReader, *Args], T], *args: *Args) -> T:
        def run(db: Connection) -> T:
            return job(TextReader(db, self._caches(self._session.edition)[0]), *args)

        return await self._session.read(run)

    async def _fetch(self, sql: SqlBuilder, query: str, make: Callable[..., T]) -> list[T]:
        return await self._read(lambda reader: list(starmap(make, reader.execute(sql, query))))

    async def state(self) -> State:
        return await self._read(TextReader.state)

    async def select(self, where: Where, limit: int | None = None) -> list[Scored]:
        if isinstance(where, Terms):
            return await self._read(TextReader.first_holding, where.terms, limit)
        return await super().select(where, limit)

    async def rank_text(self, terms: Sequence[str], where: Where, limit: int) -> list[Scored]:
        return await self._read(TextReader.rank, terms, where, limit)

    async def rank_vector(self, vector: Vector, where: Where, limit: int) -> list[Scored]:
        def rank(reader: TextReader) -> list[Scored]:
            return self._caches(self._session.edition)[1].rank(reader, vector, where, limit)

        return await self._read(rank)

    async def postings(self, term: str, where: Where) -> list[Posting]:
        return await self._read(TextReader.postings, term, where)

    async def vocabulary(self, prefixes: Collection[str]) -> set[str]:
        return await self._read(TextReader.vocabulary, prefixes)


class _BlockingSnapshot(SqliteSnapshot):
    """For a caller that is on the connection's own thread."""

    def __init__(
        self, session: ConnectionThread, caches: Callable[[Edition | None], _Caches], db: Connection
    ) -> None:
        super().__init__(session, caches)
        self._reader = TextReader(db, caches(session.edition)[0])

    async def _read(self, job: Callable[[TextReader, *Args], T], *args: *Args) -> T:
        self._session.check_stop()
        return job(self._reader, *args)
