"""Reads chat completions, in all the ways that compatible servers send them."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from frameweave.frames import CallError, Usage
from frameweave.stores.http.errors import ServerError

from .call_fragments import CallFragment, CallJoiner
from .draft import Draft

_REASONS = {"function_call": "tool_calls", "model_length": "length"}
_FILTERED = ("content_filter", "refusal", "safety", "prohibited_content", "recitation")
_DETAIL_TEXTS = {"reasoning.text": "text", "reasoning.summary": "summary"}
_GAVE_UP = ("insufficient_system_resource", "aborted", "abort", "error")


class _ContentPart(Struct):
    text: str | None = None
    thinking: "str | list[_ContentPart] | None" = None
    refusal: str | None = None


class _ChoiceDelta(Struct):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    extra_content: Any = None
    tool_calls: list[CallFragment] | None = None


class _ChunkChoice(Struct):
    index: int | None = None
    delta: _ChoiceDelta | None = None
    message: _ChoiceDelta | None = None
    finish_reason: str | None = None
    error: Any = None


class _TokenDetails(Struct):
    cached_tokens: int | None = None


class _ChunkUsage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_cache_hit_tokens: int | None = None
    prompt_tokens_details: _TokenDetails | None = None


class _ChatChunk(Struct):
    model: str | None = None
    choices: list[_ChunkChoice] | None = None
    usage: _ChunkUsage | None = None
    error: Any = None
    x_groq: "_ChatChunk | None" = None


class _Detail(Struct):
    """One of `reasoning_details`. Its text, if it has any, belongs under `key`."""

    fields: dict[str, Any]
    key: str
    pieces: list[str]


_decode = msgspec.json.Decoder(_ChatChunk).decode


class ChatReader:
    """A `ReplyReader` of chunks, and of whole replies from a server that does not stream."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._calls = CallJoiner(draft)
        self._state: dict[str, Any] = {}
        self._details: list[_Detail] = []
        self._refused = False
        self._answered = False
        self.complete = False

    async def read(self, data: str | bytes) -> bool:
        """Take one chunk or a whole reply. Returns and raises as `ReplyReader.read` does."""
        if data == "[DONE]":
            self.complete = self._answered
            return True
        chunk, draft = _decode(data), self._draft
        groq = chunk.x_groq or chunk
        if error := chunk.error or groq.error:
            raise ServerError(error)
        if isinstance(data, bytes) and not chunk.choices:
            raise msgspec.DecodeError("the reply has no choices")
        draft.model = chunk.model or draft.model
        if usage := chunk.usage or groq.usage:
            draft.usage = _usage(usage)
        for choice in chunk.choices or ():
            if not choice.index:
                await self._read_choice(choice)
        return False

    async def _read_choice(self, choice: _ChunkChoice) -> None:
        self._answered = True
        if choice.error:
            raise ServerError(choice.error)
        if choice.message and not choice.delta:
            for index, call in enumerate(choice.message.tool_calls or ()):
                call.index = index  # These are whole calls, whatever else they share.
        if piece := choice.delta or choice.message:
            await self._read_piece(piece)
        reason = choice.finish_reason or ("stop" if choice.message and not choice.delta else "")
        if reason in _GAVE_UP:
            raise CallError("model_error", f"the server gave up ({reason})", retryable=True)
        if reason:
            # Gemini adds the cause, as in "content_filter: OTHER".
            self._refused |= reason.lower().startswith(_FILTERED)
            self._draft.finish_reason = _REASONS.get(reason, reason)
            self.complete = True

    async def _read_piece(self, piece: _ChoiceDelta) -> None:
        draft = self._draft
        if reasoning := piece.reasoning_content or piece.reasoning:
            if not piece.reasoning_content:
                self._state["reasoning_field"] = "reasoning"
            await draft.write(reasoning, "reasoning")
        if isinstance(piece.content, list):
            await self._read_parts(piece.content, "text")
        else:
            await draft.write(piece.content)
        if piece.refusal:
            self._refused = True
            await draft.write(piece.refusal)
        for detail in piece.reasoning_details or ():
            self._add_detail(detail)
        if piece.extra_content:
            self._state["extra_content"] = piece.extra_content
        for fragment in piece.tool_calls or ():
            self._calls.add(fragment)

    async def _read_parts(
        self, parts: list[_ContentPart], kind: Literal["text", "reasoning"]
    ) -> None:
        for part in parts:
            if thinking := part.thinking:
                self._state["reasoning_field"] = "content"
                inner = [_ContentPart(thinking)] if isinstance(thinking, str) else thinking
                await self._read_parts(inner, "reasoning")
            self._refused |= bool(part.refusal)
            await self._draft.write(part.text or part.refusal, kind)

    def _add_detail(self, piece: dict[str, Any]) -> None:
        """OpenRouter streams a signed text in pieces, and wants it back as one."""
        key = _DETAIL_TEXTS.get(str(piece.get("type")), "")
        text = str(piece.pop(key, None) or "")
        last = self._details[-1].fields if self._details else {}
        same = all(piece.get(name) == last.get(name) for name in ("type", "index"))
        if not (key and same) or (text and last.get("signature")):
            self._details.append(_Detail({}, key, []))
        detail = self._details[-1]
        known = detail.fields
        news = {k: v for k, v in piece.items() if k not in known or (v and v != known[k])}
        self._draft.count(text + (str(news) if news else " "))
        detail.fields |= news
        detail.pieces.append(text)

    def finish(self) -> None:
        """Give the draft its tool calls, and what the server wants back with them."""
        if self._refused:
            self._draft.finish_reason = "refusal"
        details = [d.fields | ({d.key: "".join(d.pieces)} if d.key else {}) for d in self._details]
        state = self._state | {"calls": self._calls.finish(), "reasoning_details": details}
        if state := {key: value for key, value in state.items() if value}:
            self._draft.state = {"openai": state}


def _usage(usage: _ChunkUsage) -> Usage:
    details = usage.prompt_tokens_details or _TokenDetails()
    prompt, output = usage.prompt_tokens or 0, usage.completion_tokens or 0
    if prompt:  # Gemini counts thinking in the total only.
        output = max(output, (usage.total_tokens or 0) - prompt)
    return Usage(prompt, output, usage.prompt_cache_hit_tokens or details.cached_tokens or 0)
