"""The named forms of a condition, and their arguments. The DSL and JSON readers share them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from msgspec import Struct

from . import builders
from .algebra import Filter
from .arguments import ArgumentError, brief, did_you_mean


class Form(Struct, frozen=True):
    """A named condition and its builder.

    The first `positional` of `arguments` may be given without names. The first `required` must be
    given.
    """

    build: Callable[..., Filter]
    arguments: tuple[str, ...]
    positional: int = 0
    required: int = 0


OPERATORS = ("and", "or", "not")
_BOX = ("min_x", "min_y", "max_x", "max_y", "relation")
_COMPARISONS = ("eq", "ne", "lt", "lte", "gt", "gte", "in", "contains", "exists")
FORMS = {
    "text": Form(builders.text_filter, ("query", "limit"), 1, 1),
    "heading": Form(builders.heading_filter, ("query",), 1, 1),
    "field": Form(builders.field_filter, ("name", *_COMPARISONS), 1, 1),
    "graph": Form(builders.graph_filter, ("entity", "relation", "temporal", "spatial")),
    "tree": Form(builders.tree_filter, ("tree_id", "path", "prefix", "node_id"), 1),
    "predicate": Form(builders.predicate_filter, ("name", "args"), 1, 1),
    "temporal": Form(builders.temporal_filter, ("start", "end", "relation"), 2),
    "spatial": Form(builders.spatial_filter, _BOX, 4),
    "leaf_scope": Form(builders.leaf_scope, ("tree_id", "path", "node_id"), 1),
    "cites": Form(builders.cites_doc, ("doc_id",), 1, 1),
    "written_between": Form(builders.written_between, ("start", "end"), 2),
    "located_in": Form(builders.located_in, _BOX, 4),
}
_SYNONYMS = {"citesdoc": "cites", "le": "lte", "ge": "gte", "predicate": "name"}
# The builders' names in code, which whoever has read some code may write in the DSL.
_SYNONYMS |= {f"{name}filter": name for name in (*FORMS, "not")}
_SYNONYMS |= {"andfilters": "and", "orfilters": "or"}


def find_name(word: object, choices: Collection[str], what: str) -> str:
    """Return the choice that `word` means, or raise `ArgumentError`.

    Case and underscores are ignored, so `treeId` is `tree_id`.
    """
    if not isinstance(word, str):
        raise ArgumentError(None, f"{brief(word)} is not {what}", expected=tuple(choices))
    folded = word.replace("_", "").lower()
    for spelling in (folded, _SYNONYMS.get(folded)):
        for choice in choices:
            if choice.replace("_", "") == spelling:
                return choice
    fix = did_you_mean(word, choices)
    raise ArgumentError(word, f"{brief(word)} is not {what}", fix, expected=tuple(choices))


def build(name: str, entries: Iterable[tuple[Any, Any]]) -> Filter:
    """Build the form `name` from `(argument, value)` pairs, skipping values that are None.

    Raises `ArgumentError`, whose `argument` is spelled as it was in `entries`.
    """
    form = FORMS[name]
    given: dict[str, Any] = {}
    spellings: dict[str | None, str] = {}
    for word, value in entries:
        argument = find_name(word, form.arguments, f"an argument of {name}")
        if value is None:
            continue
        if argument in given:
            raise ArgumentError(word, f"{argument} is given twice", "Remove one.")
        given[argument], spellings[argument] = value, word
    for argument in form.arguments[: form.required]:
        if argument not in given:
            raise ArgumentError(None, f"{name} needs a {argument}", f'Write {name}("...").')
    try:
        return form.build(**{"in_" if k == "in" else k: _nested(k, v) for k, v in given.items()})
    except ArgumentError as error:
        error.argument = spellings.get(error.argument)
        raise


def _nested(argument: str, value: Any) -> Any:
    """A graph's time or place may be an object: bare, or wrapped as it is when it stands alone."""
    if argument not in ("temporal", "spatial") or not isinstance(value, Mapping):
        return value
    if list(value) == [argument] and isinstance(value[argument], Mapping):
        value = value[argument]
    try:
        return build(argument, value.items())
    except ArgumentError as error:
        error.argument = argument
        raise
