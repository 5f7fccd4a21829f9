"""The backend protocols, implemented by transactions on a pool of connections."""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Self

from ...model.vectors import Space, Vector
from ..protocol import Snapshot
from ..rows import DocumentRows
from . import schema, writes
from .database import PostgresPool, Transaction
from .journal import PostgresJournal
from .memory import PostgresMemory
from .snapshot import PostgresSnapshot


class PostgresBackend:
    """A `Backend` in one schema of a PostgreSQL database."""

    def __init__(self, database: PostgresPool) -> None:
        self._database = database
        self._writing = asyncio.Lock()
        self.memory = PostgresMemory(database)
        self.journal = PostgresJournal(database)

    @classmethod
    async def open(cls, address: str, *, create: bool = True) -> Self:
        """Connect, and create or upgrade the tables. Raises as `schema.prepare` does."""
        database = PostgresPool(address)
        try:
            await schema.prepare(database, create=create)
        except BaseException:
            await database.aclose()
            raise
        return cls(database)

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Snapshot]:
        async with self._database.read() as transaction:
            yield PostgresSnapshot(transaction)

    async def put(
        self, documents: Sequence[DocumentRows], space: Space | None, vectors: Sequence[Vector]
    ) -> None:
        async with self._write() as transaction:
            await writes.put(transaction, documents, space, vectors)

    async def delete(self, doc_ids: Collection[str]) -> int:
        async with self._write() as transaction:
            return await writes.delete(transaction, doc_ids)

    async def put_vectors(self, space: Space, vectors: Mapping[int, Vector]) -> None:
        async with self._write() as transaction:
            await writes.put_vectors(transaction, space, vectors)

    async def use_space(self, space: Space) -> None:
        async with self._write() as transaction:
            await writes.use_space(transaction, space)

    async def aclose(self) -> None:
        await self._database.aclose()

    @asynccontextmanager
    async def _write(self) -> AsyncIterator[Transaction]:
        """Serialise writers. They queue here first, so that waiting ones hold no connection."""
        async with self._writing, self._database.write() as transaction:
            await schema.lock_for_writing(transaction, self._database.server.name)
            yield transaction
