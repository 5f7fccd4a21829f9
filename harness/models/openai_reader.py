"""Reads chat completions, in all the ways that compatible servers send them."""

from typing import Any

import msgspec
from msgspec import Struct, field

from frameweave.frames import CallError, Usage

from .draft import Draft, check_tool_calls
from .failures import ServerError

_REASONS = {"function_call": "tool_calls", "content_filter": "refusal"}
_GAVE_UP = ("insufficient_system_resource", "aborted", "abort", "error")


class _Function(Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _Fragment(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Piece(Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Fragment] | None = None


class _Choice(Struct):
    index: int | None = None
    delta: _Piece | None = None
    message: _Piece | None = None
    finish_reason: str | None = None


class _Details(Struct):
    cached_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_cache_hit_tokens: int | None = None
    prompt_tokens_details: _Details | None = None


class _Chunk(Struct):
    model: str | None = None
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


class _Pending(Struct):
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)


_decode = msgspec.json.Decoder(_Chunk).decode


class ChatReader:
    """A `Reader` of chunks, and of whole replies from a server that does not stream."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._calls: list[_Pending] = []
        self._by_id: dict[str, _Pending] = {}
        self._by_index: dict[int | None, _Pending] = {}
        self._refused = False
        self._answered = False
        self.complete = False

    async def read(self, data: str | bytes) -> bool:
        if data == "[DONE]":
            self.complete = self._answered
            return True
        chunk, draft = _decode(data), self._draft
        if chunk.error:
            raise ServerError(chunk.error)
        if isinstance(data, bytes) and not chunk.choices:
            raise msgspec.DecodeError("the reply has no choices")
        draft.model = chunk.model or draft.model
        if usage := chunk.usage:
            details = usage.prompt_tokens_details or _Details()
            cached = usage.prompt_cache_hit_tokens or details.cached_tokens or 0
            draft.usage = Usage(usage.prompt_tokens or 0, usage.completion_tokens or 0, cached)
        for choice in chunk.choices or ():
            if not choice.index:
                await self._read_choice(choice)
        return False

    async def _read_choice(self, choice: _Choice) -> None:
        draft, self._answered = self._draft, True
        if piece := choice.delta or choice.message:
            if piece.reasoning and not piece.reasoning_content:
                draft.state = {"openai": {"reasoning_field": "reasoning"}}
            await draft.write(piece.reasoning_content or piece.reasoning, "reasoning")
            await draft.write(piece.content or piece.refusal)
            self._refused |= bool(piece.refusal)
            for fragment in piece.tool_calls or ():
                self._add(fragment)
        reason = choice.finish_reason
        if reason in _GAVE_UP:
            raise CallError("model_error", f"the server gave up ({reason})", retryable=True)
        if reason:
            draft.finish_reason = _REASONS.get(reason, reason)
        self.complete |= bool(reason or (choice.message and not choice.delta))

    def _add(self, fragment: _Fragment) -> None:
        function = fragment.function or _Function()
        arguments = function.arguments or ""
        if isinstance(arguments, dict):
            arguments = msgspec.json.encode(arguments).decode()
        if not (fragment.id or function.name or arguments):
            return
        call = self._continued(fragment, function.name, arguments)
        if call is None:
            check_tool_calls(len(self._calls) + 1)
            call = _Pending(fragment.id or "")
            self._calls.append(call)
            self._draft.count(call.id)
        if fragment.id:
            self._by_id[fragment.id] = call
        if fragment.index is not None and 0 <= fragment.index < 4096:
            self._by_index[fragment.index] = call
        self._by_index[None] = call
        if function.name and not call.name:
            self._draft.count(function.name)
            call.name = function.name
        if arguments:
            self._draft.count(arguments)
            call.arguments.append(arguments)

    def _continued(self, fragment: _Fragment, name: str | None, text: str) -> _Pending | None:
        """The call that a fragment belongs to. Its id decides, and its index only without one."""
        call = self._by_id.get(fragment.id) if fragment.id else self._by_index.get(fragment.index)
        if call is None or not (name and call.name):
            return call
        # Some servers repeat the name in every fragment, and some send whole calls that share an
        # index and have no ids. A name starts a call only if the last one cannot go on.
        opens = text.lstrip().startswith("{") or not (text or fragment.id)
        return None if name != call.name or (opens and _is_whole(call)) else call

    def finish(self) -> None:
        for call in self._calls:
            text = "".join(call.arguments)
            if not text and self._draft.finish_reason == "length":
                text = "{"  # It was cut off, which is not the same as having no arguments.
            self._draft.add_tool_call(call.name, text, call.id)
        if self._refused:
            self._draft.finish_reason = "refusal"


def _is_whole(call: _Pending) -> bool:
    if not call.arguments or not call.arguments[-1].rstrip().endswith("}"):
        return False
    try:
        msgspec.json.decode("".join(call.arguments), type=msgspec.Raw)
    except ValueError:
        return False
    return True
