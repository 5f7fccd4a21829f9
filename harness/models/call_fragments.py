"""Joins the fragments in which chat completions stream their tool calls.

Servers repeat, omit or change a fragment's id, index and name. Where that leaves doubt, the
outcome must never be a call without its arguments, which would run a tool on its defaults.
"""

from typing import Any

import msgspec
from msgspec import Struct, field

from .draft import CUT_OFF, Draft, check_tool_calls

_INDEXES = range(4096)


class _Function(Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class CallFragment(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None


class _PartialCall(Struct):
    id: str
    index: int | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra_content: Any = None


class CallJoiner:
    """The tool calls of one answer, while their fragments arrive."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._calls: list[_PartialCall] = []
        self._by_id: dict[str | None, _PartialCall] = {}
        self._by_index: dict[int | None, _PartialCall] = {}

    def add(self, fragment: CallFragment) -> None:
        """Take the next fragment. Raises `CallError` past the draft's limits."""
        function = fragment.function or _Function()
        name, text = function.name or "", function.arguments or ""
        if isinstance(function.arguments, dict):
            text = msgspec.json.encode(function.arguments).decode()
        assert isinstance(text, str)
        if not (fragment.id or name or text or fragment.extra_content):
            return
        call = self._find(fragment)
        if call is None or _starts_another(call, fragment, name, text):
            check_tool_calls(len(self._calls) + 1)
            call = _PartialCall(fragment.id or "", fragment.index)
            self._calls.append(call)
        self._remember(call, fragment)
        if name and name != call.name:
            self._draft.count(name)
            call.name += name
        if text.strip() or (text and call.arguments):
            self._draft.count(text)
            call.arguments.append(text)
        if fragment.extra_content:
            self._draft.count(str(fragment.extra_content))
            call.extra_content = fragment.extra_content

    def _find(self, fragment: CallFragment) -> _PartialCall | None:
        """A known id decides. The index does if the id is new, missing or shared."""
        by_id, by_index = self._by_id.get(fragment.id), self._by_index.get(fragment.index)
        return by_index if by_id is None or (by_index and by_index.id == by_id.id) else by_id

    def _remember(self, call: _PartialCall, fragment: CallFragment) -> None:
        if fragment.id:
            if fragment.id not in self._by_id:
                self._draft.count(fragment.id)
            self._by_id[fragment.id] = call
        if fragment.index is not None and fragment.index in _INDEXES:
            self._by_index[fragment.index] = call
        self._by_index[None] = call

    def finish(self) -> dict[str, Any]:
        """Give the draft its calls in order, and return their `extra_content` by call id."""
        # Arguments that found no name belong to some other call, and it is not known to which.
        in_doubt = self._draft.ended_early or any(not call.name for call in self._calls)
        extras = {}
        for call in self._calls:
            if not call.arguments and any(_is_echo(call, other) for other in self._calls):
                continue
            text = "".join(call.arguments) or (CUT_OFF if in_doubt else "")
            added = self._draft.add_tool_call(call.name, text, call.id)
            if call.extra_content:
                extras[added.call_id] = call.extra_content
        return extras


def _starts_another(call: _PartialCall, fragment: CallFragment, name: str, text: str) -> bool:
    if not (name and call.name):
        return False
    moved = fragment.index not in (None, call.index)
    if name != call.name:
        # The rest of a name comes before any arguments, and has no id of its own.
        return bool(moved or call.arguments or fragment.id or not call.id)
    # Some servers repeat the name in every fragment, and some send whole calls at one index.
    return text.lstrip()[:1] in ("{", "") and (moved or _has_whole_arguments(call))


def _is_echo(empty: _PartialCall, other: _PartialCall) -> bool:
    """Whether a call without arguments only repeats the heading of one that has them."""
    same_place = (empty.id and empty.id == other.id) or empty.index == other.index
    return bool(same_place and other.arguments and empty.name == other.name)


def _has_whole_arguments(call: _PartialCall) -> bool:
    last = next((piece for piece in reversed(call.arguments) if piece.strip()), "")
    if not last.rstrip().endswith("}"):
        return False
    try:
        msgspec.json.decode("".join(call.arguments), type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True
