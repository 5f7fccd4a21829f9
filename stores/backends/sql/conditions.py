"""Conditions as SQL about the passage `p`. Every value is bound, and none is ever NULL."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from ...filters import FieldFilter, GraphFilter, SpatialFilter, TemporalFilter, TreeFilter
from ..where import EVERYTHING, AllOf, AnyOf, Keys, Not, Terms, Where
from .encoding import join_path, span, split_node_id

OPERATORS = {"eq": "=", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}


class SqlBuilder(ABC):
    """Builds one statement's condition (`str(self)`) and bound values. Subclasses are dialects.

    `probe` is a hint that the condition will be tried on passages that are already known.
    """

    def __init__(self, where: Where = EVERYTHING, *, probe: bool = False) -> None:
        self.values: dict[str, object] = {}
        self._probe = probe
        self._text = self._whole(where)

    def __str__(self) -> str:
        return self._text

    def value(self, value: object) -> str:
        """Bind a value and return its placeholder. SQLite reads `$1` as a name, not a position."""
        name = str(len(self.values) + 1)
        self.values[name] = value
        return f"${name}"

    @abstractmethod
    def among(self, column: str, keys: Collection[int]) -> str:
        """Return SQL that tests whether `column` is one of these keys."""

    def listed(self, keys: Collection[int]) -> str:
        """Return a `FROM` clause for these passages, as `p`. No key may come twice."""
        return f"(SELECT * FROM passages WHERE {self.among('key', keys)}) p"

    @abstractmethod
    def one_of(self, column: str, texts: Collection[str]) -> str:
        """Return SQL that tests whether `column` equals one of these texts."""

    def compare(self, column: str, operator: str, text: str) -> str:
        """Compare by code point, in a way that the column's index can serve."""
        return f"{column} {operator} {self.value(text)}"

    def order(self, column: str) -> str:
        """Order by code point, in a way that the column's index can serve."""
        return column

    @abstractmethod
    def _has(self, table: str, column: str, equals: str, test: str) -> str:
        """Whether a row of `table`, whose `column` is the passage's `equals`, passes `test`."""

    @abstractmethod
    def _terms(self, terms: tuple[str, ...]) -> str: ...

    @abstractmethod
    def _field(self, filter: FieldFilter) -> str:
        """The test of the value in a row of `fields`."""

    def _whole(self, where: Where) -> str:
        return self._condition(where)

    def _keys(self, keys: frozenset[int]) -> str:
        return self.among("p.key", keys)

    def _chain(self, operator: str, parts: Sequence[Where]) -> str:
        return f"({f' {operator} '.join(map(self._condition, parts))})"

    def _condition(self, where: Where) -> str:
        match where:
            case AllOf(parts):
                return self._chain("AND", parts) if parts else "TRUE"
            case AnyOf(parts):
                return self._chain("OR", parts) if parts else "FALSE"
            case Not(part):
                return f"NOT {self._condition(part)}"
            case Keys(keys):
                return self._keys(keys)
            case Terms(terms):
                return self._terms(terms)
            case FieldFilter():
                test = f"{self.compare('name', '=', where.name)} AND {self._field(where)}"
                return self._has("fields", "document", "document", test)
            case GraphFilter():
                return self._graph(where)
            case TreeFilter():
                return self._tree(where)

    def _graph(self, filter: GraphFilter, table: str = "facts", relation: str = "relation") -> str:
        tests = []
        if filter.entity is not None:
            tests.append(self.compare("entity", "=", filter.entity))
        if filter.relation is not None:
            tests.append(self.compare(relation, "=", filter.relation))
        if filter.temporal is not None:
            tests.append(self._time(filter.temporal))
        if filter.spatial is not None:
            tests.append(self._place(filter.spatial))
        return self._has(table, "document", "document", " AND ".join(tests))

    def _time(self, filter: TemporalFilter) -> str:
        start, end = map(self.value, span(filter.start, filter.end))
        return {
            "overlaps": f"starts < {end} AND ends > {start}",
            "within": f"starts >= {start} AND starts < {end} AND ends <= {end}",
            "contains": f"starts <= {start} AND ends >= {end}",
            "before": f"starts < {start} AND ends <= {start}",
            "after": f"starts >= {end}",
        }[filter.relation]

    def _place(self, box: SpatialFilter) -> str:
        west, south, east, north = map(self.value, (box.min_x, box.min_y, box.max_x, box.max_y))
        wraps = box.min_x > box.max_x
        either = "OR" if wraps else "AND"
        # Each pair is the test of x for a fact that does not wrap, and for one that does.
        if box.relation == "within":
            whole = (box.min_x, box.max_x) == (-180, 180)
            y = f"min_y >= {south} AND max_y <= {north}"
            plain = f"min_x >= {west} {either} max_x <= {east}"
            wrapped = f"min_x >= {west} AND max_x <= {east}" if wraps else str(whole).upper()
        elif box.relation == "contains":
            y = f"min_y <= {south} AND max_y >= {north}"
            plain = f"min_x <= {west} AND max_x >= {east}"
            wrapped = plain if wraps else f"min_x <= {west} OR max_x >= {east}"
            plain = "min_x = -180 AND max_x = 180" if wraps else plain
        else:
            y = f"min_y <= {north} AND max_y >= {south}"
            plain = f"min_x <= {east} {either} max_x >= {west}"
            wrapped = "TRUE" if wraps else f"min_x <= {east} OR max_x >= {west}"
        test = f"{y} AND CASE WHEN min_x <= max_x THEN {plain} ELSE {wrapped} END"
        if box.relation == "disjoint":
            return f"min_x IS NOT NULL AND NOT ({test})"
        return test

    def _tree(self, filter: TreeFilter) -> str:
        tests = []
        if filter.tree_id is not None:
            tests.append(f"b.tree_id = {self.value(filter.tree_id)}")
        if filter.path is not None:
            path = join_path(filter.path)
            tests.append(self.compare("b.path", ">=" if filter.prefix else "=", path))
            if filter.prefix:
                tests.append(self.compare("b.path", "<", path[:-1] + "0"))
        place = " AND ".join(tests) or "TRUE"
        if filter.node_id is None:
            return self._has("branches b", "b.key", "parent", place)
        if filter.prefix:
            test = f"{self.compare('top.node_id', '=', filter.node_id)} AND {below('b', 'top')}"
            table = "branches top CROSS JOIN branches b"
        else:
            test, table = self.compare("b.node_id", "=", filter.node_id), "branches b"
        under = self._has(table, "b.key", "parent", f"{test} AND {place}")
        if (parts := split_node_id(filter.node_id)) is None:
            return under
        return f"({under} OR p.key IN ({self.passage_at(*parts)} AND {place}))"

    def passage_at(self, doc_id: str, position: int) -> str:
        """A query for a passage's key. More tests may follow, about its parent `b`."""
        return (
            "SELECT q.key FROM documents d JOIN passages q ON q.document = d.key"
            f" JOIN branches b ON b.key = q.parent WHERE q.key = d.key + {self.value(position)}"
            f" AND {self.compare('d.doc_id', '=', doc_id)}"
        )


def below(branch: str, top: str) -> str:
    """Return SQL that tests whether `branch` is `top` or lies below it. "0" follows "/"."""
    return f"{branch}.trail >= {top}.trail AND {branch}.trail < rtrim({top}.trail, '/') || '0'"
