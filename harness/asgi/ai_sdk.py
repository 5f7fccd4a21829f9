"""The Vercel AI SDK: its chat request, its UI message stream and its `UIMessage`s.

All that the agent does in a turn is one message there, with a step for each model call.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from frameweave.frames import CallError, ErrorInfo, InputError, Media, Message, Step, ToolCall

from ..conversations import Turn
from .encoder import Encoder, Part
from .feed import Feed, Rewind
from .public import base64_of, error_code
from .submission import Submission, UserMessage, answers_of, decode, inline_media

Json = dict[str, Any]

_DONE: Json = {}
"""Stands for the line that ends a stream, which is not JSON."""


class _Approval(Struct):
    id: str
    approved: bool | None = None


class _UiPart(Struct, rename="camel"):
    type: str
    text: str = ""
    media_type: str = ""
    url: str = ""
    state: str = ""
    approval: _Approval | None = None


class _UiMessage(Struct):
    id: str
    role: str
    parts: list[_UiPart]


class _ChatRequest(Struct, rename="camel"):
    id: str
    messages: list[Raw]
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = None


class AiSdkEncoder(Encoder[Json]):
    """After an approval the client extends its message. Otherwise it builds the message anew."""

    headers = (("x-vercel-ai-ui-message-stream", "v1"),)

    def __init__(self, feed: Feed) -> None:
        super().__init__(feed)
        self._step_id: str | None = None

    def serialize(self, events: Iterable[Json]) -> bytes:
        lines = (b"[DONE]" if event is _DONE else msgspec.json.encode(event) for event in events)
        return b"".join(b"data: %s\n\n" % line for line in lines)

    def begin(self) -> Iterator[Json]:
        message_id = _answer_id(self.feed.start.turn.id)
        yield {"type": "start", "messageId": message_id, "messageMetadata": {"status": "running"}}

    async def rewind(self, frame: Rewind) -> list[Json]:
        # No event takes text back. A resumed stream replaces the message, and leaves that text out.
        if frame.withdrawn:
            raise CallError("restarted", "the answer has been begun again: resume the stream")
        return []

    def open(self, part: Part) -> Iterator[Json]:
        yield from self._enter_step(part.message_id)
        yield {"type": f"{part.kind}-start", "id": part.message_id}

    def delta(self, part: Part, text: str) -> Json:
        return {"type": f"{part.kind}-delta", "id": part.message_id, "delta": text}

    def close(self, part: Part) -> Iterator[Json]:
        yield {"type": f"{part.kind}-end", "id": part.message_id}

    def calls(self, step: Step) -> Iterator[Json]:
        yield from self._enter_step(step.id)
        for call in step.message.tool_calls:
            yield {"type": "tool-input-available", "toolName": call.name, **_call(call)}

    def progress(self, report: dict[str, object]) -> Json:
        return {"type": "data-progress", "data": report, "transient": True}

    def result(self, step: Step) -> Iterator[Json]:
        state, fields = _outcome(step.message)
        if state == "output-denied" and not self.feed.start.answered:
            # Pages read a denied part's `approval`, which only a request gives it.
            yield {"type": "tool-approval-request", "toolCallId": step.id, "approvalId": step.id}
        yield {"type": f"tool-{state}", "toolCallId": step.id, **fields}
        yield from map(_file, step.message.media)

    def end(self, turn: Turn) -> Iterator[Json]:
        for call_id, approval in _approvals(turn).items():
            yield {
                "type": "tool-approval-request",
                "toolCallId": call_id,
                "approvalId": approval["id"],
                "approvalDescriptor": approval["descriptor"],
            }
        yield from self._enter_step(None)
        yield {"type": "message-metadata", "messageMetadata": _metadata(turn)}
        if turn.error is not None:
            yield from self.fail(turn.error)
        elif turn.status == "interrupted":
            yield from ({"type": "abort"}, _DONE)
        else:
            reason = "tool-calls" if turn.status == "paused" else "stop"
            yield from ({"type": "finish", "finishReason": reason}, _DONE)

    def fail(self, error: ErrorInfo) -> Iterator[Json]:
        yield from ({"type": "error", "errorText": f"{error.code}: {error.message}"}, _DONE)

    def _enter_step(self, step_id: str | None) -> Iterator[Json]:
        if step_id != self._step_id:
            if self._step_id is not None:
                yield {"type": "finish-step"}
            if step_id is not None:
                yield {"type": "start-step"}
            self._step_id = step_id


def read(body: bytes) -> tuple[Submission, Callable[[Feed], AiSdkEncoder]]:
    """What a chat request asks, and the encoder of its answer. Raises `InputError`."""
    request = decode(body, _ChatRequest)
    if not request.messages:
        raise InputError("messages is empty")
    last = decode(request.messages[-1], _UiMessage, "the last message")
    if last.role == "user":
        again = request.trigger == "regenerate-message" or request.message_id == last.id
        message = UserMessage(last.id, tuple(_user_parts(last)))
        return Submission(request.id, message, replaces=last.id if again else None), AiSdkEncoder
    answers = answers_of(
        (part.approval.id, part.approval.approved)
        for part in last.parts
        if part.state == "approval-responded" and part.approval
        if part.approval.approved is not None
    )
    if not answers:
        raise InputError("the last message must be the user's, or answer an approval")
    return Submission(request.id, answers=answers), AiSdkEncoder


def history(steps: list[Step], turn: Turn | None) -> dict[str, object]:
    """`messages` for a client to start from. `turn` is the last turn, if these end with it."""
    messages: list[Json] = []
    calls: dict[str, Json] = {}
    for step in steps:
        message = step.message
        if message.role == "user":
            parts = [*map(_file, message.media), *_text("text", message.content)]
            messages.append({"id": step.id, "role": "user", "parts": parts})
            continue
        if messages[-1]["role"] == "user":
            messages.append({"id": _answer_id(step.call_id), "role": "assistant", "parts": []})
        parts = messages[-1]["parts"]
        if message.role == "tool":
            state, fields = _outcome(message)
            calls[step.id].update(fields, state=state)
            if state == "output-denied":
                calls[step.id]["approval"] = {"id": step.id, "approved": False}
            parts += map(_file, message.media)
        else:
            parts.append({"type": "step-start"})
            parts += [*_text("reasoning", message.reasoning), *_text("text", message.content)]
            for call in message.tool_calls:
                part = {"type": f"tool-{call.name}", "state": "input-available", **_call(call)}
                calls[call.call_id] = part
                parts.append(part)
    if turn is not None and messages[-1]["role"] == "assistant":
        messages[-1]["metadata"] = _metadata(turn)
        for call_id, approval in _approvals(turn).items():
            if call_id in calls:  # The turn may have gone on since its steps were read.
                calls[call_id].update(state="approval-requested", approval=approval)
    return {"messages": messages}


def _user_parts(message: _UiMessage) -> Iterator[str | Media]:
    for part in message.parts:
        if part.type == "text":
            yield part.text
        elif part.type == "file":
            yield inline_media(part.media_type, part.url)


def _approvals(turn: Turn) -> dict[str, Json]:
    """By tool call. A part holds one approval, so those of one sub-agent are asked one by one."""
    return {
        call.metadata["tool_call_id"]: {
            "id": call.call_id,
            "descriptor": {"toolName": call.name, "input": call.arguments},
        }
        for call in reversed(turn.approvals)
    }


def _outcome(result: Message) -> tuple[str, Json]:
    """The state of a tool's part once it has this result, and the fields that go with it."""
    if result.is_error:
        denied = error_code(result) == "denied"
        return ("output-denied", {}) if denied else ("output-error", {"errorText": result.content})
    output: object = result.content
    if result.content.startswith(("{", "[")):
        with suppress(msgspec.DecodeError, RecursionError):
            output = msgspec.json.decode(result.content)
    return "output-available", {"output": output}


def _call(call: ToolCall) -> Json:
    return {"toolCallId": call.call_id, "input": call.arguments}


def _text(kind: str, text: str) -> list[Json]:
    return [{"type": kind, "text": text, "state": "done"}] if text else []


def _file(media: Media) -> Json:
    url = media.url or f"data:{media.mime_type};base64,{base64_of(media)}"
    return {"type": "file", "mediaType": media.mime_type, "url": url}


def _metadata(turn: Turn) -> Json:
    return {"status": turn.status} | ({} if turn.output is None else {"output": turn.output})


def _answer_id(turn_id: str) -> str:
    return f"{turn_id}#answer"
