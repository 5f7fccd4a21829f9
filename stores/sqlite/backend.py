"""The backend protocols, met by running plain queries on the database's threads."""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Self

from frameweave.frames import TreeNode

from ..backend import Posting, Scored, Snapshot, State, Totals, Unembedded
from ..documents import Fingerprint
from ..results import Hit
from ..rows import DocumentRows
from ..vectors import Space, Vector
from ..where import Where
from . import passages, trees, writes
from .database import Database, Session
from .memory import SqliteMemory
from .vectors import VectorIndex, count_embedded, unembedded


class SqliteBackend:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._vectors = VectorIndex()
        self.memory = SqliteMemory(database)

    @classmethod
    async def open(cls, address: str, *, create: bool = True) -> Self:
        return cls(await Database.open(address, create=create))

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


class SqliteSnapshot:
    def __init__(self, session: Session, vectors: VectorIndex) -> None:
        self._read = session.read
        self._vectors = vectors

    async def state(self) -> State:
        return await self._read(passages.state)

    async def select(self, where: Where, limit: int | None = None) -> list[Scored]:
        return await self._read(passages.select, where, limit)

    async def totals(self, where: Where) -> Totals:
        return await self._read(passages.totals, where)

    async def sample(self, limit: int) -> list[int]:
        return await self._read(passages.sample, limit)

    async def rank_text(self, terms: Sequence[str], where: Where, limit: int) -> list[Scored]:
        return await self._read(passages.rank_text, terms, where, limit)

    async def rank_vector(self, vector: Vector, where: Where, limit: int) -> list[Scored]:
        return await self._read(self._vectors.rank, vector, where, limit)

    async def hits(self, keys: Collection[int]) -> dict[int, Hit]:
        return await self._read(passages.hits, keys)

    async def unembedded(self, space: Space, after: int, limit: int) -> list[Unembedded]:
        return await self._read(unembedded, space, after, limit)

    async def count_embedded(self, space: Space, where: Where) -> int:
        return await self._read(count_embedded, space, where)

    async def tree_ids(self, where: Where) -> list[str]:
        return await self._read(trees.tree_ids, where)

    async def find_node(self, tree_id: str, node_id: str) -> int | None:
        return await self._read(trees.find_node, tree_id, node_id)

    async def nodes(self, keys: Collection[int]) -> dict[int, TreeNode]:
        return await self._read(trees.nodes, keys)

    async def parents(self, keys: Collection[int]) -> dict[int, int]:
        return await self._read(trees.parents, keys)

    async def children(
        self, key: int, where: Where, *, skip: Collection[int], offset: int, limit: int
    ) -> list[int]:
        return await self._read(trees.children, key, where, skip=skip, offset=offset, limit=limit)

    async def postings(self, term: str, where: Where) -> list[Posting]:
        return await self._read(trees.postings, term, where)

    async def fingerprints(
        self, where: Where, *, origin: str | None, after: str, limit: int
    ) -> list[Fingerprint]:
        return await self._read(
            passages.fingerprints, where, origin=origin, after=after, limit=limit
        )

    async def fingerprints_of(self, where: Where, doc_ids: Collection[str]) -> list[Fingerprint]:
        return await self._read(passages.fingerprints_of, where, doc_ids)
