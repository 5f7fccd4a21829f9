"""The reads that are the same in every dialect.

`CROSS JOIN` fixes the order of a join in SQLite, and is a plain join elsewhere.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any, ClassVar, TypeVar

import msgspec

from frameweave.frames import Citation, TreeNode

from ...model.documents import ROOT, Fingerprint
from ...model.results import Hit
from ...model.vectors import Space
from ..protocol import Scored, State, Totals, Unembedded
from ..rows import embedding_text
from ..where import EVERYTHING, Where
from .conditions import SqlBuilder, below
from .encoding import split_node_id, split_path

T = TypeVar("T")

STATE = "SELECT version, model, dimensions FROM state LEFT JOIN spaces ON spaces.key = space"
_FINGERPRINTS = "SELECT doc_id, origin, source, fingerprint FROM documents d"


class SqlSnapshot(ABC):
    """Implements `Snapshot`, except for `rank_text`, `rank_vector` and `postings`."""

    dialect: ClassVar[type[SqlBuilder]]

    @abstractmethod
    async def _fetch(self, sql: SqlBuilder, query: str, make: Callable[..., T]) -> list[T]:
        """Run `query` with the values of `sql`, and call `make` with the columns of each row."""

    async def state(self) -> State:
        return (await self._fetch(self.dialect(), STATE, to_state))[0]

    async def select(self, where: Where, limit: int | None = None) -> list[Scored]:
        sql = self.dialect(where)
        query = f"""SELECT p.key, p.document, CAST(0 AS float) FROM passages p WHERE {sql}
            ORDER BY p.key {"" if limit is None else f"LIMIT {sql.value(limit)}"}"""
        return await self._fetch(sql, query, Scored)

    async def totals(self, where: Where) -> Totals:
        sql = self.dialect(where)
        query = f"""SELECT count(*), count(DISTINCT document), count(DISTINCT parent),
            coalesce(sum(length), 0) FROM passages p WHERE {sql}"""
        return (await self._fetch(sql, query, Totals))[0]

    async def sample(self, limit: int) -> list[int]:
        sql = self.dialect()
        return await self._fetch(sql, sample_query(sql, limit), int)

    async def hits(self, keys: Collection[int]) -> dict[int, Hit]:
        sql = self.dialect()
        query = f"""SELECT p.key, d.doc_id, p.key - d.key, d.metadata, b.path,
                t.text, d.title, d.source, t.start_line, t.end_line, t.page, b.tree_id
            FROM {sql.listed(keys)} JOIN texts t ON t.key = p.key
            JOIN documents d ON d.key = p.document JOIN branches b ON b.key = p.parent"""
        return dict(await self._fetch(sql, query, _hit))

    async def unembedded(self, space: Space, after: int, limit: int) -> list[Unembedded]:
        sql = self.dialect()
        query = f"""SELECT p.key, d.title, d.depth, b.path, t.text
            FROM passages p CROSS JOIN texts t CROSS JOIN documents d CROSS JOIN branches b
            WHERE t.key = p.key AND d.key = p.document AND b.key = p.parent
            AND p.key > {sql.value(after)} AND t.key > {sql.value(after)}
            AND NOT EXISTS (SELECT 1 FROM vectors WHERE {_embeds(sql, space)})
            ORDER BY p.key LIMIT {sql.value(limit)}"""
        return await self._fetch(sql, query, _unembedded)

    async def count_embedded(self, space: Space, where: Where) -> int:
        sql = self.dialect(where)
        query = f"""SELECT count(*) FROM passages p CROSS JOIN vectors
            WHERE {_embeds(sql, space)} AND {sql}"""
        return (await self._fetch(sql, query, int))[0]

    async def fingerprints(
        self, where: Where, *, origin: str | None, after: str, limit: int
    ) -> list[Fingerprint]:
        sql = self.dialect(where, probe=True)
        query = f"""{_FINGERPRINTS} WHERE {sql.compare("doc_id", ">", after)}
            AND {"TRUE" if origin is None else sql.compare("origin", "=", origin)}
            AND {_has_passage(sql, where)}
            ORDER BY {sql.order("doc_id")} LIMIT {sql.value(limit)}"""
        return await self._fetch(sql, query, Fingerprint)

    async def fingerprints_of(self, where: Where, doc_ids: Collection[str]) -> list[Fingerprint]:
        sql = self.dialect(where, probe=True)
        test = f"{sql.one_of('doc_id', doc_ids)} AND {_has_passage(sql, where)}"
        return await self._fetch(sql, f"{_FINGERPRINTS} WHERE {test}", Fingerprint)

    async def tree_ids(self, where: Where) -> list[str]:
        sql = self.dialect(where, probe=True)
        query = f"""SELECT tree_id FROM branches n
            WHERE {sql.compare("node_id", "=", ROOT)} AND {_any_below(sql, where)} ORDER BY 1"""
        return await self._fetch(sql, query, str)

    async def find_node(self, tree_id: str, node_id: str) -> int | None:
        sql = self.dialect()
        in_tree = f"b.tree_id = {sql.value(tree_id)}"
        query = f"SELECT key FROM branches b WHERE {sql.compare('node_id', '=', node_id)}"
        if parts := split_node_id(node_id):
            query += f" AND {in_tree} UNION ALL {sql.passage_at(*parts)}"
        found = await self._fetch(sql, f"{query} AND {in_tree}", int)
        return found[0] if found else None

    async def nodes(self, keys: Collection[int]) -> dict[int, TreeNode]:
        sql = self.dialect()
        query = f"""SELECT b.key, node_id, kind, b.title, summary, doc_id FROM branches b
            LEFT JOIN documents d ON d.key = b.document WHERE {sql.among("b.key", keys)}"""
        found = dict(await self._fetch(sql, query, _branch))
        if rest := set(keys) - found.keys():
            sql = self.dialect()
            query = f"""SELECT p.key, doc_id, p.key - d.key, text,
                    source, start_line, end_line, page
                FROM passages p JOIN texts t ON t.key = p.key JOIN documents d ON d.key = p.document
                WHERE {sql.among("p.key", rest)}"""
            found.update(await self._fetch(sql, query, _leaf))
        return found

    async def parents(self, keys: Collection[int]) -> dict[int, int]:
        sql = self.dialect()
        wanted = sql.among("key", keys)
        query = f"""SELECT key, parent FROM passages WHERE {wanted} UNION ALL
            SELECT key, parent FROM branches WHERE {wanted} AND parent IS NOT NULL"""
        return dict(await self._fetch(sql, query, lambda key, parent: (key, parent)))

    async def children(
        self, key: int, where: Where, *, skip: Collection[int], offset: int, limit: int
    ) -> list[int]:
        sql = self.dialect(where, probe=True)
        under = f"parent = {sql.value(key)}"
        query = f"""SELECT key FROM (
                SELECT key, position, title, node_id FROM branches n
                WHERE {under} AND {_any_below(sql, where)}
                UNION ALL
                SELECT key, key - document, '', '' FROM passages p WHERE {under} AND {sql}
            ) children WHERE NOT {sql.among("key", skip)}
            ORDER BY position, title, node_id LIMIT {sql.value(limit)} OFFSET {sql.value(offset)}"""
        return await self._fetch(sql, query, int)


def sample_query(sql: SqlBuilder, limit: int) -> str:
    """A query for keys spread over the store, which the index `passages_sample` answers."""
    return f"""SELECT key FROM passages WHERE key % 17 = 3
        ORDER BY key * 40503 % 65521 LIMIT {sql.value(limit)}"""


def to_state(version: int, model: str | None, dimensions: int) -> State:
    """Convert a row of the `STATE` query."""
    return State(version, None if model is None else Space(model, dimensions))


def _embeds(sql: SqlBuilder, space: Space) -> str:
    model, dimensions = map(sql.value, space)
    return f"""passage = p.key
        AND space = (SELECT key FROM spaces WHERE model = {model} AND dimensions = {dimensions})"""


def _has_passage(sql: SqlBuilder, where: Where) -> str:
    if where == EVERYTHING:
        return "TRUE"
    return f"EXISTS (SELECT 1 FROM passages p WHERE p.document = d.key AND {sql})"


def _any_below(sql: SqlBuilder, where: Where) -> str:
    if where == EVERYTHING:
        return "TRUE"
    return f"""EXISTS (SELECT 1 FROM branches below CROSS JOIN passages p
        WHERE p.parent = below.key AND {below("below", "n")} AND {sql})"""


def _hit(
    key: int, doc_id: str, position: int, metadata: str, path: str, *rest: Any
) -> tuple[int, Hit]:
    rest += (split_path(path), msgspec.json.decode(metadata))
    return key, Hit(doc_id, f"{doc_id}#{position}", 0.0, *rest)


def _unembedded(key: int, title: str, depth: int, path: str, text: str) -> Unembedded:
    return Unembedded(key, embedding_text(title, split_path(path)[depth:], text))


def _branch(
    key: int, node_id: str, kind: Any, title: str, summary: str, doc_id: str | None
) -> tuple[int, TreeNode]:
    return key, TreeNode(node_id, kind, title, summary=summary, doc_id=doc_id)


def _leaf(key: int, doc_id: str, position: int, text: str, *place: Any) -> tuple[int, TreeNode]:
    node_id = f"{doc_id}#{position}"
    return key, TreeNode(node_id, "passage", "", text, (Citation(*place),), doc_id=doc_id)
