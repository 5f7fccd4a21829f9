"""The leaves of a filter. Their docstrings are the rules that every backend must follow.

Each class raises `UsageError` when it is built with an invalid argument.
"""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Literal, get_args

from msgspec.structs import asdict, force_setattr

from . import arguments
from .algebra import Filter
from .arguments import ArgumentError, Scalar, brief
from .printer import format_call, plain_path

TimeRelation = Literal["overlaps", "within", "contains", "before", "after"]
SpaceRelation = Literal["intersects", "within", "contains", "disjoint"]
Comparison = Literal["eq", "in", "lt", "lte", "gt", "gte", "contains", "exists"]


def _normalise(filter: Filter, read: Callable[[str, object], object], *names: str) -> None:
    """Put these fields in their normal form. Those that are None stay so."""
    for name in names:
        if (value := getattr(filter, name)) is not None:
            force_setattr(filter, name, read(name, value))


class TextFilter(Filter, frozen=True):
    """Passages that contain every word of `query`, stemmed as in a search.

    A word in the document's title, or in a heading above the passage, counts too.

    The query is plain text with no operators, and one with no searchable word selects nothing. With
    `limit`, only the top `limit` of those passages are selected. They are ranked by text score
    among all passages in the host's scope, regardless of the filter's other conditions.
    """

    query: str
    limit: int | None = None

    def __post_init__(self) -> None:
        arguments.as_text("query", self.query)
        _normalise(self, arguments.as_limit, "limit")

    def __str__(self) -> str:
        return format_call("text", self.query, limit=self.limit)


class HeadingFilter(Filter, frozen=True):
    """Passages at any depth below a section whose title has every word of `query`.

    Any document will do. The names of folders and files, and a document's own title, are not
    headings. Words are compared as for `TextFilter`, and a query with none selects nothing.
    """

    query: str

    def __post_init__(self) -> None:
        arguments.as_text("query", self.query)

    def __str__(self) -> str:
        return format_call("heading", self.query)


class TemporalFilter(Filter, frozen=True):
    """Passages of documents with a fact whose time stands in `relation` to `[start, end)`.

    Times are aware and in UTC; None is an open end, read as minus or plus infinity. A fact lasts
    `[a, b)`, and an instant lasts one microsecond. A fact without a time never matches.

        overlaps  a < end and b > start
        within    a >= start and b <= end
        contains  a <= start and b >= end
        before    b <= start
        after     a >= end

    `before` always has a `start`, and `after` an `end`: a lone bound is moved to that place.
    """

    start: datetime | None = None
    end: datetime | None = None
    relation: TimeRelation = "overlaps"

    def __post_init__(self) -> None:
        arguments.as_choice("relation", self.relation, get_args(TimeRelation))
        _normalise(self, arguments.as_time, "start", "end")
        if self.start and self.end:
            if self.start > self.end:
                raise ArgumentError("end", "end must not be earlier than start", "Swap them.")
        elif self.relation in ("before", "after"):
            if (bound := self.start or self.end) is None:
                raise ArgumentError("relation", f"{self.relation} needs a start or an end")
            force_setattr(self, "start", bound if self.relation == "before" else None)
            force_setattr(self, "end", bound if self.relation == "after" else None)

    def __str__(self) -> str:
        return _format_range("temporal", self)


class SpatialFilter(Filter, frozen=True):
    """Passages of documents with a fact whose place stands in `relation` to this box.

    x is longitude and y is latitude. Edges are inclusive and compared exactly. `min_x > max_x`
    wraps the antimeridian: the box is then `[min_x, 180]` and `[-180, max_x]`, and a fact's box
    may wrap too. 180 and -180 are different numbers. A point is a box without size. A fact
    without a place never matches, not even `disjoint`.

        intersects  the two share a point
        within      every point of the fact's box is in this one
        contains    every point of this box is in the fact's
        disjoint    the two share no point
    """

    min_x: float = -180.0
    min_y: float = -90.0
    max_x: float = 180.0
    max_y: float = 90.0
    relation: SpaceRelation = "intersects"

    def __post_init__(self) -> None:
        arguments.as_choice("relation", self.relation, get_args(SpaceRelation))
        for name, most in (("min_x", 180), ("min_y", 90), ("max_x", 180), ("max_y", 90)):
            force_setattr(self, name, arguments.as_degrees(name, getattr(self, name), most))
        if self.min_y > self.max_y:
            raise ArgumentError("max_y", "max_y must not be less than min_y", "Swap them.")

    def __str__(self) -> str:
        return _format_range("spatial", self)


def _format_range(form: str, filter: TemporalFilter | SpatialFilter) -> str:
    """Print a time or a place as a call of `form`, leaving out the default relation."""
    relation = None if filter.relation in ("overlaps", "intersects") else filter.relation
    return format_call(form, **asdict(filter) | {"relation": relation})


class GraphFilter(Filter, frozen=True):
    """Passages of documents with one fact that meets all the conditions that are not None.

    `entity` is what the fact points at, so `entity="doc:1", relation="cites"` selects the
    documents that cite `doc:1`, and not `doc:1` itself. Both are compared exactly.
    """

    entity: str | None = None
    relation: str | None = None
    temporal: TemporalFilter | None = None
    spatial: SpatialFilter | None = None

    def __post_init__(self) -> None:
        _normalise(self, arguments.as_name, "entity", "relation")
        for name, kind in (("temporal", TemporalFilter), ("spatial", SpatialFilter)):
            if not isinstance(value := getattr(self, name), kind | None):
                raise ArgumentError(name, f"{name} must be a {name} filter, not {brief(value)}")
        if not (self.entity or self.relation or self.temporal or self.spatial):
            raise ArgumentError(None, "graph needs an entity, a relation, a time or a place")

    def __str__(self) -> str:
        match self:
            case GraphFilter(str(doc_id), "cites", None, None):
                return format_call("cites", doc_id)
            case GraphFilter(None, "written_at", TemporalFilter(relation="overlaps") as time, None):
                return _format_range("written_between", time)
            case GraphFilter(None, "located_in", None, SpatialFilter() as box):
                return _format_range("located_in", box)
        return format_call("graph", **asdict(self))


class TreeFilter(Filter, frozen=True):
    """Passages at a place in a tree. All the conditions that are not None must hold.

    `node_id` names a node. So does `path`: the titles of the folders, file and headings that lead
    to it, without the root's, compared exactly and as whole segments. `()` is the root. A passage
    is at a node if it is that node or a direct child of it; with `prefix`, at any depth below it.
    `tree_id` alone selects the whole tree. Without `tree_id`, any tree will do.
    """

    tree_id: str | None = None
    path: tuple[str, ...] | None = None
    prefix: bool = False
    node_id: str | None = None

    def __post_init__(self) -> None:
        _normalise(self, arguments.as_name, "tree_id", "node_id")
        _normalise(self, arguments.as_path, "path")
        arguments.as_flag("prefix", self.prefix)
        if self.tree_id is None and self.path is None and self.node_id is None:
            raise ArgumentError(None, "tree needs a tree_id, a path or a node_id")

    def __str__(self) -> str:
        form, path = "leaf_scope" if self.prefix else "tree", plain_path(self.path)
        return format_call(form, tree_id=self.tree_id, path=path, node_id=self.node_id)


class FieldFilter(Filter, frozen=True):
    """Passages of documents whose metadata has the top-level key `name`, with a value that passes.

    A missing or null value never passes. Numbers compare with numbers (true and false are 1 and
    0, as in Python) and text with text, by code point; any other pair fails. A list passes if one
    of its items does; objects, and lists inside lists, pass only `exists`.

        eq, lt, lte, gt, gte  the stored value on the left, `value` on the right
        in                    equal to an item of the tuple `value`, which may be empty
        contains              stored text has the text `value` in it, with the same case
        exists                any value but null, an empty list too; `value` is True

    There is no `ne`: builders make it `not(eq)`, so it matches documents that lack the field.
    """

    name: str
    op: Comparison
    value: Scalar | tuple[Scalar, ...]

    def __post_init__(self) -> None:
        arguments.as_name("name", self.name)
        op = arguments.as_choice("op", self.op, get_args(Comparison))
        value: object
        if op == "in":
            value = tuple(arguments.as_scalar(op, v) for v in arguments.as_list(op, self.value))
        elif op == "contains":
            value = arguments.as_name(op, self.value)
        elif op == "exists" and self.value is not True:
            raise ArgumentError(op, f"exists must be true or false, not {brief(self.value)}")
        else:
            value = arguments.as_scalar(op, self.value)
        force_setattr(self, "value", value)

    def __str__(self) -> str:
        return format_call("field", self.name, **{self.op: self.value})

    def _format_negated(self) -> str:
        if self.op == "eq":
            return format_call("field", self.name, ne=self.value)
        if self.op == "exists":
            return format_call("field", self.name, exists=False)
        return format_call("not", self)


class PredicateFilter(Filter, frozen=True):
    """Passages that pass the function which the host registered with the store as `name`.

    Only the name and `args`, which are JSON data, are in the filter: nothing is evaluated from
    text. A name that is not registered is an error when searching, never an empty result.
    """

    name: str
    args: Mapping[str, Any] | tuple[Any, ...] | None = None

    def __post_init__(self) -> None:
        arguments.as_name("name", self.name)
        if not isinstance(self.args, Mapping | list | tuple | None):
            raise ArgumentError("args", f"args must be an object or a list, not {brief(self.args)}")
        force_setattr(self, "args", arguments.as_json("args", self.args) or None)

    def __str__(self) -> str:
        return format_call("predicate", name=self.name, args=self.args)

    def passes(self, function: Callable[..., object], passage: object) -> bool:
        """Call `function(passage, **args)`, or `function(passage, *args)` if `args` is a list."""
        if isinstance(self.args, Mapping):
            return bool(function(passage, **self.args))
        return bool(function(passage, *(self.args or ())))
