"""SQLite's dialect, which also steers its query planner.

A condition has two spellings. One looks up everything that matches, through an index. The other
probes one passage, and is used when the passages of interest are already known.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import msgspec

from ...filters import FieldFilter, GraphFilter, SpatialFilter
from ..sql.conditions import OPERATORS, SqlBuilder
from ..where import EVERYTHING, AllOf, AnyOf, Keys, Not, Where

_CHAIN = 64
"""SQLite limits the depth of an expression, and a chain of ANDs is as deep as it is long."""


class Holding(NamedTuple):
    """A bound value that stands for the keys of the passages with all of these terms.

    `TextReader.execute` fills it in. If `among` is given, other keys may be left out.
    """

    terms: tuple[str, ...]
    among: Collection[int] | None


class SqliteBuilder(SqlBuilder):
    """Builds SQLite conditions, in the lookup form or the probe form.

    `known` are the keys of the only passages that a probe will be tried on.
    """

    def __init__(
        self,
        where: Where = EVERYTHING,
        *,
        probe: bool = False,
        known: Collection[int] | None = None,
    ) -> None:
        self._known = known
        super().__init__(where, probe=probe)

    def among(self, column: str, keys: Collection[int]) -> str:
        return f"{column} IN {self._each(sorted(keys))}"

    def listed(self, keys: Collection[int]) -> str:
        """The rows come in the order of `keys`. An `IN` would first copy those into an index."""
        listed = self.value(msgspec.json.encode(list(keys)).decode())
        return f"json_each({listed}) listed CROSS JOIN passages p ON p.key = listed.value"

    def one_of(self, column: str, texts: Collection[str | float]) -> str:
        # SQLite's JSON reader may round a float and cuts text at a NUL, so Python reads those.
        if any(isinstance(v, float) or (isinstance(v, str) and "\0" in v) for v in texts):
            return f"{column} IN {self._each(map(json.dumps, texts), 'from_json(value)')}"
        return f"{column} IN {self._each(texts)}"

    def _each(self, items: Iterable[object], read: str = "value") -> str:
        """One parameter holds any number of items, so the statement is reused."""
        listed = self.value(msgspec.json.encode(list(items)).decode())
        return f"(SELECT {read} FROM json_each({listed}))"

    def _unindexed(self, column: str) -> str:
        """A plus keeps SQLite from starting at this column's index."""
        return f"+{column}" if self._probe else column

    def _whole(self, where: Where) -> str:
        parts = list(where.parts) if isinstance(where, AllOf) else [where]
        known = [part for part in parts if isinstance(part, Keys)]
        if self._probe or not known:
            return self._condition(where)
        self._probe = True
        self._known = start = frozenset.intersection(*(part.keys for part in known))
        rest = AllOf(tuple(part for part in parts if not isinstance(part, Keys)))
        return f"{self._condition(rest)} AND {self.among('p.key', start)}"

    def _keys(self, keys: frozenset[int]) -> str:
        return self.among(self._unindexed("p.key"), keys)

    def _chain(self, operator: str, parts: Sequence[Where]) -> str:
        # SQLite's parser has a short stack, and uses least of it when the nesting comes first.
        texts = [self._condition(part) for part in sorted(parts, key=_depth, reverse=True)]
        while len(texts) > 1:
            groups = [texts[at : at + _CHAIN] for at in range(0, len(texts), _CHAIN)]
            texts = [f"({f' {operator} '.join(group)})" for group in groups]
        return texts[0]

    def _has(self, table: str, column: str, equals: str, test: str) -> str:
        if self._probe:
            return f"EXISTS (SELECT 1 FROM {table} WHERE {column} = p.{equals} AND {test})"
        return f"p.{equals} IN (SELECT {column} FROM {table} WHERE {test})"

    def _terms(self, terms: tuple[str, ...]) -> str:
        keys = self.value(Holding(terms, self._known))
        return f"{self._unindexed('p.key')} IN (SELECT value FROM json_each({keys}))"

    def _field(self, filter: FieldFilter) -> str:
        value = filter.value
        if isinstance(value, tuple):
            return self.one_of(self._unindexed("value"), value)
        if filter.op == "exists":
            return "TRUE"
        if filter.op == "eq":
            return f"value = {self.value(value)}"
        if filter.op == "contains":
            return f"typeof(value) = 'text' AND instr(value, {self.value(value)})"
        # Numbers sort before all text, and text before all blobs.
        low, high = ("''", "x''") if isinstance(value, str) else ("-9e999", "''")
        same_type = f"value >= {low}" if filter.op in ("lt", "lte") else f"value < {high}"
        return f"value {OPERATORS[filter.op]} {self.value(value)} AND {same_type}"

    def _graph(self, filter: GraphFilter, table: str = "facts", relation: str = "relation") -> str:
        if self._probe:
            table += " INDEXED BY facts_by_document"
        elif filter.entity or filter.spatial:
            # An entity or a place narrows more than a relation, so let its index be the one used.
            relation = f"+{relation}"
        return super()._graph(filter, table, relation)

    def _place(self, box: SpatialFilter) -> str:
        test = super()._place(box)
        if self._probe or box.relation == "disjoint":
            return test
        near = f"min_y <= {self.value(box.max_y)} AND max_y >= {self.value(box.min_y)}"
        if box.min_x <= box.max_x:
            near += f" AND min_x <= {self.value(box.max_x)} AND max_x >= {self.value(box.min_x)}"
        return f"key IN (SELECT fact FROM places WHERE {near}) AND {test}"


def can_look_up(where: Where) -> bool:
    """Whether an index can list the matching passages. No index serves a `not`."""
    if isinstance(where, AllOf):
        return any(map(can_look_up, where.parts))
    if isinstance(where, AnyOf):
        return all(map(can_look_up, where.parts))
    return not isinstance(where, Not)


def _depth(where: Where) -> int:
    if isinstance(where, AllOf | AnyOf):
        return 1 + max(map(_depth, where.parts), default=0)
    return 1 + _depth(where.part) if isinstance(where, Not) else 0
