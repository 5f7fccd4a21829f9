"""Reads the events of OpenAI's Responses API."""

from typing import Any

import msgspec
from msgspec import Struct

from frameweave.frames import CallError, Usage
from frameweave.stores.http.errors import ServerError

from .draft import CUT_OFF, MAX_CHARACTERS, Draft, check_tool_calls

MAX_ITEMS = 1024

_REASONS = {"max_output_tokens": "length", "content_filter": "refusal"}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_TEXT_DELTAS = ("response.output_text.delta", "response.refusal.delta")
_REASONING_DELTAS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")


class _InputDetails(Struct):
    cached_tokens: int | None = None


class _ResponseUsage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _InputDetails | None = None


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    status: str | None = None
    model: str | None = None
    output: list[dict[str, Any]] | None = None
    usage: _ResponseUsage | None = None
    incomplete_details: _Incomplete | None = None
    error: Any = None


class _ResponseEvent(Struct):
    type: str = ""
    delta: Any = None
    item_id: str | None = None
    summary_index: int | None = None
    item: dict[str, Any] | None = None
    response: _Response | None = None
    error: Any = None


class _ItemPart(Struct):
    text: str | None = None
    refusal: str | None = None


class _Item(Struct):
    """The fields that are read of a message, a function call or reasoning."""

    type: str
    id: str | None = None
    status: str | None = None
    content: list[_ItemPart] | None = None
    summary: list[_ItemPart] | None = None
    name: str | None = None
    call_id: str | None = None
    arguments: str | dict[str, Any] | None = None


_decode_event = msgspec.json.Decoder(_ResponseEvent).decode
_decode_response = msgspec.json.Decoder(_Response).decode


class ResponseReader:
    """A `ReplyReader` that streams text and reasoning, and takes calls from finished items."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._items: list[dict[str, Any]] = []
        self._size = 0
        self._arguments: dict[str | None, list[str]] = {}
        self._streamed: set[str] = set()
        self._refused = False
        self.complete = False

    async def read(self, data: str | bytes) -> bool:
        """Take one event or a whole response. Returns and raises as `ReplyReader.read` does."""
        if isinstance(data, bytes):
            response = _decode_response(data)
            if response.output is None and not response.error:
                raise msgspec.DecodeError("the reply has no output")
            await self._end(response)
        elif data != "[DONE]":
            await self._read_event(_decode_event(data), data)
        return self.complete

    async def _read_event(self, event: _ResponseEvent, data: str) -> None:
        if event.type in _TEXT_DELTAS:
            self._streamed.add("text")
            self._refused |= event.type == "response.refusal.delta"
            await self._draft.write(msgspec.convert(event.delta, str))
        elif event.type in _REASONING_DELTAS:
            self._streamed.add("reasoning")
            await self._draft.write(msgspec.convert(event.delta, str), "reasoning")
        elif event.type == "response.reasoning_summary_part.added" and event.summary_index:
            await self._draft.write("\n\n", "reasoning")
        elif event.type == "response.function_call_arguments.delta" and event.delta:
            self._draft.count(text := msgspec.convert(event.delta, str))
            if event.item_id not in self._arguments:
                check_tool_calls(len(self._arguments) + 1)
            self._arguments.setdefault(event.item_id, []).append(text)
        elif event.type == "response.output_item.done" and event.item:
            self._add(event.item)
        elif event.type in _ENDINGS and event.response:
            await self._end(event.response)
        elif event.error or event.type == "error":
            raise ServerError(data)

    def _add(self, item: dict[str, Any]) -> None:
        if len(self._items) == MAX_ITEMS:
            raise CallError("model_error", f"the answer has more than {MAX_ITEMS} items")
        # Counted apart from the draft, which has had the same text as deltas.
        self._size += len(str(item))
        if self._size > MAX_CHARACTERS:
            raise CallError(
                "model_error", f"the answer is longer than {MAX_CHARACTERS:,} characters"
            )
        self._items.append(item)

    async def _end(self, response: _Response) -> None:
        draft = self._draft
        if response.error or response.status not in (None, "completed", "incomplete"):
            raise ServerError(response.error or f"the response is {response.status}")
        # An item that was cut off has had no event of its own.
        for item in (response.output or [])[len(self._items) :]:
            self._add(item)
        for item in self._items:
            await self._write_unstreamed(item)
        draft.model = response.model or draft.model
        if usage := response.usage:
            cached = (usage.input_tokens_details or _InputDetails()).cached_tokens
            draft.usage = Usage(usage.input_tokens or 0, usage.output_tokens or 0, cached or 0)
        reason = "stop"
        if response.status == "incomplete":
            reason = (response.incomplete_details or _Incomplete()).reason or "length"
        draft.finish_reason = "refusal" if self._refused else _REASONS.get(reason, reason)
        self.complete = True

    async def _write_unstreamed(self, fields: dict[str, Any]) -> None:
        if fields.get("type") not in ("message", "reasoning", "function_call"):
            return
        item = msgspec.convert(fields, _Item)
        parts = item.summary or item.content or ()
        self._refused |= any(part.refusal for part in parts)
        texts = [part.text or part.refusal or "" for part in parts]
        if item.type == "message" and "text" not in self._streamed:
            await self._draft.write("".join(texts))
        elif item.type == "reasoning" and "reasoning" not in self._streamed:
            await self._draft.write("\n\n".join(texts), "reasoning")

    def finish(self) -> None:
        """Give the draft its tool calls, and the items that must be resent."""
        items = [self._finish_item(item) for item in self._items]
        while items and items[-1].get("type") == "reasoning":
            items.pop()  # The API refuses reasoning that led to nothing.
        if not all(map(_stands_alone, items)):
            items = [_without_id(item) for item in items if item.get("type") != "reasoning"]
        if any(i.get("phase") or i.get("type") not in ("message", "function_call") for i in items):
            self._draft.state = {"openai": {"items": items}}

    def _finish_item(self, fields: dict[str, Any]) -> dict[str, Any]:
        if fields.get("type") != "function_call":
            return fields
        item = msgspec.convert(fields, _Item)
        arguments = item.arguments or "".join(self._arguments.get(item.id, ()))
        cut = item.status not in (None, "completed") or self._draft.ended_early
        if cut and isinstance(arguments, str) and not arguments.strip():
            arguments = CUT_OFF
        call = self._draft.add_tool_call(item.name or "", arguments, item.call_id or "")
        return fields | {
            "call_id": call.call_id,
            "arguments": msgspec.json.encode(call.arguments).decode(),
        }


def _stands_alone(item: dict[str, Any]) -> bool:
    """Reasoning that has only an id refers to what the server was told not to store."""
    return item.get("type") != "reasoning" or bool(
        item.get("encrypted_content") or item.get("content")
    )


def _without_id(item: dict[str, Any]) -> dict[str, Any]:
    """An id ties an item to the reasoning before it, which the API would then demand."""
    return {key: value for key, value in item.items() if key != "id"}
