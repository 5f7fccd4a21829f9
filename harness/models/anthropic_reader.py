"""Reads the events of Anthropic's Messages API."""

from collections import defaultdict
from typing import Any

import msgspec
from msgspec import Struct, field

from frameweave.combinators.conversation.chat_format import read_arguments
from frameweave.frames import CallError, Usage
from frameweave.stores.http.errors import ServerError

from .draft import CUT_OFF, Draft
from .prompts import plain_name

MAX_BLOCKS = 1024

_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}
_TEXTS = ("text", "thinking", "signature", "partial_json")


class _MessageUsage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _BlockDelta(Struct):
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    partial_json: str | None = None
    citation: Any = None
    stop_reason: str | None = None


class _MessageEvent(Struct):
    """Any event, or a whole message."""

    type: str | None = None
    index: int | None = None
    message: "_MessageEvent | str | None" = None
    content_block: dict[str, Any] | None = None
    delta: _BlockDelta | None = None
    usage: _MessageUsage | None = None
    error: Any = None
    model: str | None = None
    content: list[dict[str, Any]] | None = None
    stop_reason: str | None = None


class _ContentBlock(Struct):
    fields: dict[str, Any]
    pieces: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


_decode = msgspec.json.Decoder(_MessageEvent).decode


class MessageReader:
    """A `ReplyReader` that also rebuilds the blocks, as signed thinking must be resent intact."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._blocks: dict[int | None, _ContentBlock] = {}
        self._usage: dict[str, int] = {}
        self.complete = False

    async def read(self, data: str | bytes) -> bool:
        """Take one event or a whole message. Returns and raises as `ReplyReader.read` does."""
        event = _decode(data)
        if event.type == "content_block_delta" and event.delta and event.index in self._blocks:
            await self._extend(self._blocks[event.index], event.delta)
            if not (event.usage or event.error or event.delta.stop_reason):
                return False  # Nearly every event is one of these.
        if event.error or event.type == "error":
            raise ServerError(event.error or event.message)
        if isinstance(data, bytes) and event.content is None:
            raise msgspec.DecodeError("the reply has no content")
        if isinstance(event.message, _MessageEvent):
            event = event.message
        self._draft.model = event.model or self._draft.model
        if event.usage is not None:
            # The counts are totals so far, and one that is left out has not changed.
            self._usage |= {k: n for k, n in msgspec.structs.asdict(event.usage).items() if n}
            self._draft.usage = _total(self._usage)
        await self._read_blocks(event)
        reason = event.stop_reason or (event.delta and event.delta.stop_reason)
        if reason or isinstance(data, bytes):
            self._stop(reason or "end_turn")
        self.complete |= event.type == "message_stop"
        return event.type == "message_stop"

    async def _read_blocks(self, event: _MessageEvent) -> None:
        for index, fields in enumerate(event.content or ()):
            await self._start(index, fields)
        if event.content_block is not None:
            await self._start(event.index, event.content_block)
        if (delta := event.delta) and event.index not in self._blocks:
            if delta.partial_json:
                raise msgspec.DecodeError("a tool's arguments came before its block")
            if delta.text or delta.thinking:  # Unlike arguments, words need nothing from a start.
                await self._start(event.index, {"type": "text" if delta.text else "thinking"})
                await self._extend(self._blocks[event.index], delta)

    def _stop(self, reason: str) -> None:
        if reason == "schema_enforcement_failed":
            raise CallError("model_error", "the answer could not be made to fit the schema", True)
        self._draft.finish_reason = _REASONS.get(reason, reason)
        self.complete = True

    async def _start(self, index: int | None, fields: dict[str, Any]) -> None:
        if len(self._blocks) == MAX_BLOCKS:
            raise CallError("model_error", f"the answer has more than {MAX_BLOCKS} blocks")
        block = self._blocks[index] = _ContentBlock(fields)
        self._draft.count(str({key: fields[key] for key in fields if key not in _TEXTS}))
        await self._extend(block, msgspec.convert(fields, _BlockDelta))

    async def _extend(self, block: _ContentBlock, delta: _BlockDelta) -> None:
        pieces, draft = block.pieces, self._draft
        if delta.citation:
            draft.count(str(delta.citation))
            block.fields["citations"] = block.fields.get("citations") or []
            block.fields["citations"].append(delta.citation)
        if delta.signature:
            draft.count(delta.signature)
            pieces["signature"].append(delta.signature)
        if delta.partial_json:
            draft.count(delta.partial_json)
            pieces["partial_json"].append(delta.partial_json)
        if delta.thinking:
            pieces["thinking"].append(delta.thinking)
            await draft.write(delta.thinking, "reasoning")
        if delta.text:
            pieces["text"].append(delta.text)
            await draft.write(delta.text)

    def finish(self) -> None:
        """Give the draft its tool calls, and the blocks that must be resent."""
        draft = self._draft
        blocks = [self._finish_block(block) for block in self._blocks.values()]
        blocks = [block for block in blocks if _can_be_resent(block)]
        if any(block.get("type") not in ("text", "tool_use") for block in blocks):
            draft.state = {"anthropic": {"blocks": blocks}}

    def _finish_block(self, block: _ContentBlock) -> dict[str, Any]:
        fields = block.fields | {key: "".join(pieces) for key, pieces in block.pieces.items()}
        if text := fields.pop("partial_json", ""):
            fields["input"] = read_arguments(text)
        if fields.get("type") == "tool_use":
            arguments = fields.get("input") or {}
            last = block is next(reversed(self._blocks.values()))
            if last and not (text.strip() or arguments) and self._draft.ended_early:
                arguments = CUT_OFF
            call = self._draft.add_tool_call(
                fields.get("name") or "", arguments, fields.get("id", "")
            )
            fields |= {"id": plain_name(call.call_id), "input": call.arguments}
        return fields


def _can_be_resent(block: dict[str, Any]) -> bool:
    """The API refuses blank text, and thinking that was cut off before its signature."""
    if block.get("type") == "text":
        return bool((block.get("text") or "").strip())
    return block.get("type") != "thinking" or bool(block.get("signature"))


def _total(counts: dict[str, int]) -> Usage:
    """The API counts cached tokens apart from `input_tokens`."""
    output = counts.get("output_tokens", 0)
    read, written = (counts.get(f"cache_{kind}_input_tokens", 0) for kind in ("read", "creation"))
    return Usage(sum(counts.values()) - output, output, read, written)
