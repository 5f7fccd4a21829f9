"""Reads chat completions, in all the ways that compatible servers send them."""

from typing import Any

import msgspec
from msgspec import Struct, field

from frameweave.frames import CallError, Usage
from frameweave.stores.http.errors import ServerError

from .draft import Draft, check_tool_calls

_REASONS = {"function_call": "tool_calls", "content_filter": "refusal"}
_GAVE_UP = ("insufficient_system_resource", "aborted", "abort", "error")


class _FunctionFragment(Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _CallFragment(Struct):
    index: int | None = None
    id: str | None = None
    function: _FunctionFragment | None = None


class _ChoiceDelta(Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_CallFragment] | None = None


class _ChunkChoice(Struct):
    index: int | None = None
    delta: _ChoiceDelta | None = None
    message: _ChoiceDelta | None = None
    finish_reason: str | None = None


class _TokenDetails(Struct):
    cached_tokens: int | None = None


class _ChunkUsage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_cache_hit_tokens: int | None = None
    prompt_tokens_details: _TokenDetails | None = None


class _ChatChunk(Struct):
    model: str | None = None
    choices: list[_ChunkChoice] | None = None
    usage: _ChunkUsage | None = None
    error: Any = None


class _PartialCall(Struct):
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)


_decode = msgspec.json.Decoder(_ChatChunk).decode


class ChatReader:
    """A `ReplyReader` of chunks, and of whole replies from a server that does not stream."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._calls: list[_PartialCall] = []
        self._by_id: dict[str, _PartialCall] = {}
        self._by_index: dict[int | None, _PartialCall] = {}
        self._refused = False
        self._answered = False
        self.complete = False

    async def read(self, data: str | bytes) -> bool:
        """Take one chunk or a whole reply. Returns and raises as `ReplyReader.read` does."""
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
            details = usage.prompt_tokens_details or _TokenDetails()
            cached = usage.prompt_cache_hit_tokens or details.cached_tokens or 0
            draft.usage = Usage(usage.prompt_tokens or 0, usage.completion_tokens or 0, cached)
        for choice in chunk.choices or ():
            if not choice.index:
                await self._read_choice(choice)
        return False

    async def _read_choice(self, choice: _ChunkChoice) -> None:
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

    def _add(self, fragment: _CallFragment) -> None:
        function = fragment.function or _FunctionFragment()
        arguments = function.arguments or ""
        if isinstance(arguments, dict):
            arguments = msgspec.json.encode(arguments).decode()
        if not (fragment.id or function.name or arguments):
            return
        call = self._call_for(fragment, function.name, arguments)
        if call is None:
            check_tool_calls(len(self._calls) + 1)
            call = _PartialCall(fragment.id or "")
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

    def _call_for(
        self, fragment: _CallFragment, name: str | None, text: str
    ) -> _PartialCall | None:
        """The call that a fragment belongs to. Its id decides, and its index only without one."""
        call = self._by_id.get(fragment.id) if fragment.id else self._by_index.get(fragment.index)
        if call is None or not (name and call.name):
            return call
        # Some servers repeat the name in every fragment, and some send whole calls that share an
        # index and have no ids. A name starts a call only if the last one cannot go on.
        opens = text.lstrip().startswith("{") or not (text or fragment.id)
        return None if name != call.name or (opens and _has_whole_arguments(call)) else call

    def finish(self) -> None:
        """Give the draft its tool calls, in the order in which they started."""
        for call in self._calls:
            text = "".join(call.arguments)
            if not text and self._draft.finish_reason == "length":
                text = "{"  # It was cut off, which is not the same as having no arguments.
            self._draft.add_tool_call(call.name, text, call.id)
        if self._refused:
            self._draft.finish_reason = "refusal"


def _has_whole_arguments(call: _PartialCall) -> bool:
    if not call.arguments or not call.arguments[-1].rstrip().endswith("}"):
        return False
    try:
        msgspec.json.decode("".join(call.arguments), type=msgspec.Raw)
    except ValueError:
        return False
    return True
