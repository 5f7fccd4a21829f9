"""Gives keys to documents' nodes, and gathers their rows by table."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from ...model.documents import Fact
from ..rows import BranchRow, DocumentRows, PassageRow
from .encoding import join_path, span

TableRow = tuple[Any, ...]


def folders_of(documents: Iterable[DocumentRows]) -> set[tuple[str, str]]:
    """Return the node id and tree id of each root and folder above these documents."""
    return {
        (branch.node_id, rows.document.tree_id)
        for rows in documents
        for branch in rows.branches[: len(rows.document.path)]
    }


class RowBatch:
    """The rows to insert for some documents, with a key assigned to each node.

    `tables` has the same columns in every backend. Each backend stores `passages`, `fields` and
    `facts` its own way. A branch's trail is the keys from the root down to it, as in `1/5/9/`.
    """

    def __init__(
        self,
        documents: Iterable[DocumentRows],
        last_key: int,
        folders: Mapping[tuple[str, str], tuple[int, str]],
    ) -> None:
        self.last_key = last_key
        self.tables: dict[str, list[TableRow]] = {
            name: [] for name in ("documents", "branches", "passages", "texts")
        }
        self.passages: dict[int, PassageRow] = {}
        self.fields: list[tuple[int, str, str | float | None]] = []
        self.facts: list[TableRow] = []
        self._folders = dict(folders)
        for rows in documents:
            self._add(rows)

    def _add(self, rows: DocumentRows) -> None:
        doc = rows.document
        depth = len(doc.path)
        placed: dict[str | None, tuple[int | None, str]] = {None: (None, "")}
        for branch in rows.branches[:depth]:
            placed[branch.node_id] = self._folder(doc.tree_id, branch, placed[branch.parent_id])
        key = self.last_key + 1
        self.last_key = key + rows.passages[-1].position
        for branch in rows.branches[depth:]:
            above = placed[branch.parent_id]
            placed[branch.node_id] = self._branch(
                key + branch.position, key, doc.tree_id, branch, above
            )
        about: TableRow = (doc.origin, doc.fingerprint, doc.source, doc.title, rows.metadata)
        about += (_as_json(doc.aliases), _as_json(doc.keywords))
        self.tables["documents"].append((key, self.last_key, doc.doc_id, depth, *about))
        self.fields += [(key, *field) for field in rows.fields]
        self.facts += [(key, *_fact(fact)) for fact in doc.facts]
        for row in rows.passages:
            own, text = key + row.position, row.passage
            self.tables["passages"].append((own, key, placed[row.parent_id][0], len(row.body)))
            self.tables["texts"].append((own, text.start_line, text.end_line, text.page, text.text))
            self.passages[own] = row

    def _folder(
        self, tree_id: str, branch: BranchRow, above: tuple[int | None, str]
    ) -> tuple[int, str]:
        name = (branch.node_id, tree_id)
        if name not in self._folders:
            self.last_key += 1
            self._folders[name] = self._branch(self.last_key, None, tree_id, branch, above)
        return self._folders[name]

    def _branch(
        self,
        key: int,
        document: int | None,
        tree_id: str,
        row: BranchRow,
        above: tuple[int | None, str],
    ) -> tuple[int, str]:
        """Return its key and trail."""
        parent, trail = above[0], f"{above[1]}{key}/"
        place = (key, parent, document, tree_id, row.node_id, row.kind, row.position, row.length)
        title = row.path[-1] if row.path else ""
        self.tables["branches"].append((*place, trail, join_path(row.path), title, row.summary))
        return key, trail


def _as_json(texts: tuple[str, ...]) -> str:
    return msgspec.json.encode(texts).decode()


def _fact(fact: Fact) -> TableRow:
    time = span(fact.time.start, fact.time.end) if fact.time else (None, None)
    box = fact.place
    corners = (box.min_x, box.min_y, box.max_x, box.max_y) if box else (None,) * 4
    return (fact.relation, fact.entity, *time, *corners)
