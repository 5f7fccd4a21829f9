"""Conditions as SQL about the passage `p`. Every value is bound, and none is ever NULL.

A condition has two spellings. One looks up everything that matches, through an index. The other
probes one passage, and is used when the passages of interest are already known.
"""

import json
from collections.abc import Iterable

from ..filters import FieldFilter, GraphFilter, SpatialFilter, TemporalFilter, TreeFilter
from ..where import AllOf, AnyOf, Keys, Not, Terms, Where
from .encoding import join_path, json_list, match_all, span, split_node_id

_OPERATORS = {"lt": "<", "lte": "<=", "gt": ">", "gte": ">="}
_CHAIN = 64
"""SQLite limits the depth of an expression, and a chain of ANDs is as deep as it is long."""
_PROBED_TERMS = 8


class Sql:
    """The text of a condition. Add the statement's own values to `values`, by name."""

    def __init__(self, where: Where, *, probe: bool = False) -> None:
        self.values: dict[str, object] = {}
        self._probe = probe
        parts = list(where.parts) if isinstance(where, AllOf) else [where]
        known = [part for part in parts if isinstance(part, Keys)]
        if known and not probe:
            self._probe = True
            start = frozenset.intersection(*(part.keys for part in known))
            rest = AllOf(tuple(part for part in parts if not isinstance(part, Keys)))
            self.text = f"{self._condition(rest)} AND p.key IN {self._each(sorted(start))}"
        else:
            self.text = self._condition(where)

    def __str__(self) -> str:
        return self.text

    def bind(self, **values: object) -> dict[str, object]:
        return self.values | values

    def _value(self, value: object) -> str:
        name = f"v{len(self.values)}"
        self.values[name] = value
        return f":{name}"

    def _each(self, items: Iterable[object], read: str = "value") -> str:
        return f"(SELECT {read} FROM json_each({self._value(json_list(items))}))"

    def _condition(self, where: Where) -> str:
        match where:
            case AllOf(parts):
                return self._chain("AND", parts) if parts else "1"
            case AnyOf(parts):
                return self._chain("OR", parts) if parts else "0"
            case Not(part):
                return f"NOT {self._condition(part)}"
            case Keys(keys):
                return f"{'+' if self._probe else ''}p.key IN {self._each(sorted(keys))}"
            case Terms(terms):
                return self._terms(terms)
            case FieldFilter():
                return self._field(where)
            case GraphFilter():
                return self._graph(where)
            case TreeFilter():
                return self._tree(where)

    def _chain(self, operator: str, parts: tuple[Where, ...]) -> str:
        # SQLite's parser has a short stack, and uses least of it when the nesting comes first.
        texts = [self._condition(part) for part in sorted(parts, key=_depth, reverse=True)]
        while len(texts) > 1:
            groups = [texts[at : at + _CHAIN] for at in range(0, len(texts), _CHAIN)]
            texts = [f"({f' {operator} '.join(group)})" for group in groups]
        return texts[0]

    def _has(self, table: str, column: str, equals: str, test: str) -> str:
        """Whether a row of `table`, whose `column` is the passage's `equals`, passes `test`."""
        if self._probe:
            return f"EXISTS (SELECT 1 FROM {table} WHERE {column} = p.{equals} AND {test})"
        return f"p.{equals} IN (SELECT {column} FROM {table} WHERE {test})"

    def _terms(self, terms: tuple[str, ...]) -> str:
        if self._probe and len(terms) <= _PROBED_TERMS:
            # Reading the stored terms is far quicker than starting a full-text query.
            tests = [f"instr(titles || body, {self._value(f' {term} ')})" for term in terms]
            return self._has("terms", "rowid", "key", " AND ".join(tests))
        matching = f"SELECT rowid FROM terms WHERE terms MATCH {self._value(match_all(terms))}"
        return f"{'+' if self._probe else ''}p.key IN ({matching})"

    def _field(self, filter: FieldFilter) -> str:
        value = filter.value
        if isinstance(value, tuple):
            test = self._one_of(value)
        elif filter.op == "exists":
            test = "1"
        elif filter.op == "eq":
            test = f"value = {self._value(value)}"
        elif filter.op == "contains":
            test = f"typeof(value) = 'text' AND instr(value, {self._value(value)})"
        else:
            # Numbers sort before all text, and text before all blobs.
            low, high = ("''", "x''") if isinstance(value, str) else ("-9e999", "''")
            same_type = f"value >= {low}" if filter.op in ("lt", "lte") else f"value < {high}"
            test = f"value {_OPERATORS[filter.op]} {self._value(value)} AND {same_type}"
        test = f"name = {self._value(filter.name)} AND {test}"
        return self._has("fields", "document", "document", test)

    def _one_of(self, values: tuple[str | float, ...]) -> str:
        # SQLite's JSON reader may round a float and cuts text at a NUL, so Python reads those.
        if any(isinstance(v, float) or (isinstance(v, str) and "\0" in v) for v in values):
            items = self._each([json.dumps(value) for value in values], "from_json(value)")
        else:
            items = self._each(values)
        return f"{'+' if self._probe else ''}value IN {items}"

    def _graph(self, filter: GraphFilter) -> str:
        tests = []
        if filter.entity is not None:
            tests.append(f"entity = {self._value(filter.entity)}")
        if filter.relation is not None:
            # An entity or a place narrows more than a relation, so let its index be the one used.
            narrower = not self._probe and (filter.entity or filter.spatial)
            column = "+relation" if narrower else "relation"
            tests.append(f"{column} = {self._value(filter.relation)}")
        if filter.temporal is not None:
            tests.append(self._time(filter.temporal))
        if filter.spatial is not None:
            tests.append(self._place(filter.spatial))
        table = "facts INDEXED BY facts_by_document" if self._probe else "facts"
        return self._has(table, "document", "document", " AND ".join(tests))

    def _time(self, filter: TemporalFilter) -> str:
        start, end = map(self._value, span(filter.start, filter.end))
        return {
            "overlaps": f"starts < {end} AND ends > {start}",
            "within": f"starts >= {start} AND starts < {end} AND ends <= {end}",
            "contains": f"starts <= {start} AND ends >= {end}",
            "before": f"starts < {start} AND ends <= {start}",
            "after": f"starts >= {end}",
        }[filter.relation]

    def _place(self, box: SpatialFilter) -> str:
        west, south, east, north = map(self._value, (box.min_x, box.min_y, box.max_x, box.max_y))
        wraps = box.min_x > box.max_x
        either = "OR" if wraps else "AND"
        # Each pair is the test of x for a fact that does not wrap, and for one that does.
        if box.relation == "within":
            whole = (box.min_x, box.max_x) == (-180, 180)
            y = f"min_y >= {south} AND max_y <= {north}"
            plain = f"min_x >= {west} {either} max_x <= {east}"
            wrapped = f"min_x >= {west} AND max_x <= {east}" if wraps else str(int(whole))
        elif box.relation == "contains":
            y = f"min_y <= {south} AND max_y >= {north}"
            plain = f"min_x <= {west} AND max_x >= {east}"
            wrapped = plain if wraps else f"min_x <= {west} OR max_x >= {east}"
            plain = "min_x = -180 AND max_x = 180" if wraps else plain
        else:
            y = f"min_y <= {north} AND max_y >= {south}"
            plain = f"min_x <= {east} {either} max_x >= {west}"
            wrapped = "1" if wraps else f"min_x <= {east} OR max_x >= {west}"
        test = f"{y} AND CASE WHEN min_x <= max_x THEN {plain} ELSE {wrapped} END"
        if box.relation == "disjoint":
            return f"min_x IS NOT NULL AND NOT ({test})"
        if self._probe:
            return test
        near = f"min_y <= {north} AND max_y >= {south}"
        near += "" if wraps else f" AND min_x <= {east} AND max_x >= {west}"
        return f"key IN (SELECT fact FROM places WHERE {near}) AND {test}"

    def _tree(self, filter: TreeFilter) -> str:
        tests = []
        if filter.tree_id is not None:
            tests.append(f"b.tree_id = {self._value(filter.tree_id)}")
        if filter.path is not None:
            path = join_path(filter.path)
            below = f"b.path >= {self._value(path)} AND b.path < {self._value(path[:-1] + '0')}"
            tests.append(below if filter.prefix else f"b.path = {self._value(path)}")
        place = " AND ".join(tests) or "1"
        if filter.node_id is None:
            return self._has("branches b", "b.key", "parent", place)
        node_id = self._value(filter.node_id)
        if filter.prefix:
            # "0" is the character after "/".
            within = "b.trail >= top.trail AND b.trail < rtrim(top.trail, '/') || '0'"
            test = f"top.node_id = {node_id} AND {within} AND {place}"
            under = self._has("branches top CROSS JOIN branches b", "b.key", "parent", test)
        else:
            under = self._has("branches b", "b.key", "parent", f"b.node_id = {node_id} AND {place}")
        if (parts := split_node_id(filter.node_id)) is None:
            return under
        doc_id, position = map(self._value, parts)
        itself = (
            f"SELECT q.key FROM documents d JOIN passages q ON q.key = d.key + {position}"
            " AND q.document = d.key JOIN branches b ON b.key = q.parent"
            f" WHERE d.doc_id = {doc_id} AND {place}"
        )
        return f"({under} OR p.key IN ({itself}))"


def can_look_up(where: Where) -> bool:
    """Whether indexes list the passages that match. None lists those that a `not` leaves."""
    if isinstance(where, AllOf):
        return any(map(can_look_up, where.parts))
    if isinstance(where, AnyOf):
        return all(map(can_look_up, where.parts))
    return not isinstance(where, Not)


def _depth(where: Where) -> int:
    if isinstance(where, AllOf | AnyOf):
        return 1 + max(map(_depth, where.parts), default=0)
    return 1 + _depth(where.part) if isinstance(where, Not) else 0
