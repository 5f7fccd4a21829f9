"""AG-UI: its `RunAgentInput`, its events and its messages."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal

import msgspec
from ag_ui import core
from ag_ui.encoder import EventEncoder
from msgspec import Raw, Struct

from frameweave.frames import ErrorInfo, InputError, Media, Message, Step, ToolCall

from ..conversations import Turn
from .encoder import Encoder, Part
from .feed import Feed, Rewind
from .public import base64_of
from .submission import Submission, UserMessage, answers_of, decode, inline_media

_ANSWER_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}},
    "required": ["approved"],
}


# A client posts its whole copy each time, so these read only the little of it that counts.
class _PostedMessage(Struct):
    id: str
    role: str
    content: Raw = Raw(b"null")


class _PostedSource(Struct, rename="camel"):
    type: str
    value: str
    mime_type: str = ""


class _PostedPart(Struct):
    type: str
    text: str = ""
    source: _PostedSource | None = None


class _ResumeEntry(Struct, rename="camel"):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class _RunInput(Struct, rename="camel"):
    thread_id: str
    run_id: str
    messages: list[_PostedMessage]
    resume: list[_ResumeEntry] | None = None
    forwarded_props: Any = None


class AgUiEncoder(Encoder[core.BaseEvent]):
    """`reasoning_ids` name the reasoning messages that the client has."""

    def __init__(self, feed: Feed, run_id: str = "", reasoning_ids: Iterable[str] = ()) -> None:
        super().__init__(feed)
        self._thread_id, self._run_id = feed.chat.id, run_id or feed.start.turn.id
        self._reasoning_ids = set(reasoning_ids)

    def serialize(self, events: Iterable[core.BaseEvent]) -> bytes:
        return "".join(map(EventEncoder().encode, events)).encode()

    def begin(self) -> Iterator[core.BaseEvent]:
        yield core.RunStartedEvent(thread_id=self._thread_id, run_id=self._run_id)

    async def rewind(self, frame: Rewind) -> list[core.BaseEvent]:
        messages = _messages(await self.feed.history(frame.before))
        snapshots = [messages]
        if self._reasoning_ids and all(message.role != "reasoning" for message in messages):
            # Given a snapshot with no reasoning, a client keeps its own, which the replay would
            # double. So that first becomes blank messages, which the real snapshot removes.
            blanks = [core.AssistantMessage(id=id) for id in self._reasoning_ids]
            snapshots.insert(0, [*messages, *blanks])
        return [core.MessagesSnapshotEvent(messages=each) for each in snapshots]

    def open(self, part: Part) -> Iterator[core.BaseEvent]:
        if part.kind == "text":
            yield core.TextMessageStartEvent(message_id=part.message_id, role="assistant")
        else:
            message_id = _reasoning_id(part.message_id)
            self._reasoning_ids.add(message_id)
            yield core.ReasoningStartEvent(message_id=message_id)
            yield core.ReasoningMessageStartEvent(message_id=message_id, role="reasoning")

    def delta(self, part: Part, text: str) -> core.BaseEvent:
        if part.kind == "text":
            return core.TextMessageContentEvent(message_id=part.message_id, delta=text)
        message_id = _reasoning_id(part.message_id)
        return core.ReasoningMessageContentEvent(message_id=message_id, delta=text)

    def close(self, part: Part) -> Iterator[core.BaseEvent]:
        if part.kind == "text":
            yield core.TextMessageEndEvent(message_id=part.message_id)
        else:
            yield core.ReasoningMessageEndEvent(message_id=_reasoning_id(part.message_id))
            yield core.ReasoningEndEvent(message_id=_reasoning_id(part.message_id))

    def calls(self, step: Step) -> Iterator[core.BaseEvent]:
        for call in step.message.tool_calls:
            yield core.ToolCallStartEvent(
                tool_call_id=call.call_id, tool_call_name=call.name, parent_message_id=step.id
            )
            yield core.ToolCallArgsEvent(tool_call_id=call.call_id, delta=_arguments(call))
            yield core.ToolCallEndEvent(tool_call_id=call.call_id)

    def progress(self, report: dict[str, object]) -> core.BaseEvent:
        return core.CustomEvent(name="progress", value=report)

    def result(self, step: Step) -> Iterator[core.BaseEvent]:
        yield core.ToolCallResultEvent(
            message_id=step.id, tool_call_id=step.id, content=_content(step.message), role="tool"
        )

    def end(self, turn: Turn) -> Iterator[core.BaseEvent]:
        if turn.error is not None:
            yield from self.fail(turn.error)
            return
        outcome: core.RunFinishedOutcome = core.RunFinishedSuccessOutcome()
        if turn.status == "paused":
            outcome = core.RunFinishedInterruptOutcome(interrupts=_interrupts(turn))
        elif turn.status == "interrupted":
            outcome = core.RunFinishedCancelledOutcome()
        yield core.RunFinishedEvent(
            thread_id=self._thread_id, run_id=self._run_id, outcome=outcome, result=turn.output
        )

    def fail(self, error: ErrorInfo) -> Iterator[core.BaseEvent]:
        yield core.RunErrorEvent(code=error.code, message=error.message)


def read(body: bytes) -> tuple[Submission, Callable[[Feed], AgUiEncoder]]:
    """What a `RunAgentInput` asks, and the encoder of its answer. Raises `InputError`."""
    run = decode(body, _RunInput)
    # A client that has lost its stream has part of the answer after its own message.
    last = next((message for message in reversed(run.messages) if message.role == "user"), None)
    message = None if last is None else UserMessage(last.id, _parts(last.content))
    answers = answers_of((entry.interrupt_id, _answer(entry)) for entry in run.resume or ())
    props = run.forwarded_props
    replaces = props.get("replaces") if isinstance(props, dict) else None
    if not isinstance(replaces, str | None):
        raise InputError("forwardedProps.replaces must be the id of a message")
    reasoning_ids = [each.id for each in run.messages if each.role == "reasoning"]
    encoder = partial(AgUiEncoder, run_id=run.run_id, reasoning_ids=reasoning_ids)
    return Submission(run.thread_id, message, answers, replaces), encoder


def history(steps: list[Step], turn: Turn | None) -> dict[str, object]:
    """`messages` for a client's `initialMessages`, and the `interrupts` that `turn` waits for."""
    interrupts = _interrupts(turn) if turn else []
    return {
        "messages": [each.model_dump(by_alias=True) for each in _messages(steps)],
        "interrupts": [each.model_dump(by_alias=True) for each in interrupts],
    }


def _parts(content: Raw) -> tuple[str | Media, ...]:
    shape: Any = str | list[_PostedPart]
    parts = decode(content, shape, "the content of the user's message")
    return (parts,) if isinstance(parts, str) else tuple(map(_part, parts))


def _part(part: _PostedPart) -> str | Media:
    if part.type == "text":
        return part.text
    if (source := part.source) is None:
        raise InputError(f"a part of type {part.type[:40]!r} needs a source")
    url = f"data:;base64,{source.value}" if source.type == "data" else source.value
    return inline_media(source.mime_type, url)


def _answer(entry: _ResumeEntry) -> bool:
    if entry.status == "cancelled":
        return False
    answer = entry.payload.get("approved") if isinstance(entry.payload, dict) else entry.payload
    if not isinstance(answer, bool):
        raise InputError('a resolved interrupt needs the payload {"approved": true or false}')
    return answer


def _interrupts(turn: Turn) -> list[core.Interrupt]:
    """Each names its call in `metadata`, since a sub-agent's calls are not among the messages."""
    return [
        core.Interrupt(
            id=call.call_id,
            reason="tool_call",
            message=f"Approve {call.name}?",
            tool_call_id=call.metadata["tool_call_id"],
            response_schema=_ANSWER_SCHEMA,
            expires_at=_expiry(call),
            metadata={"name": call.name, "arguments": call.arguments},
        )
        for call in turn.approvals
    ]


def _expiry(approval: ToolCall) -> str | None:
    seconds = approval.metadata.get("expires_at")
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()


def _messages(steps: list[Step]) -> list[core.Message]:
    return [message for step in steps for message in _messages_of(step)]


def _messages_of(step: Step) -> Iterator[core.Message]:
    message = step.message
    if message.role == "user":
        yield core.UserMessage(id=step.id, content=_content(message))
    elif message.role == "tool":
        error = message.content if message.is_error else None
        yield core.ToolMessage(
            id=step.id, tool_call_id=step.id, content=_content(message), error=error
        )
    else:
        if message.reasoning:
            yield core.ReasoningMessage(id=_reasoning_id(step.id), content=message.reasoning)
        if message.content or message.tool_calls:
            calls = [_tool_call(call) for call in message.tool_calls]
            yield core.AssistantMessage(
                id=step.id, content=message.content or None, tool_calls=calls or None
            )


def _tool_call(call: ToolCall) -> core.ToolCall:
    function = core.FunctionCall(name=call.name, arguments=_arguments(call))
    return core.ToolCall(id=call.call_id, function=function)


def _content(message: Message) -> str | list[core.ContentPart]:
    if not message.media:
        return message.content
    text = [core.TextPart(text=message.content)] if message.content else []
    return [*text, *map(_media_part, message.media)]


def _media_part(media: Media) -> core.ContentPart:
    source: core.PartSource
    if media.url is None:
        source = core.DataSource(value=base64_of(media), mime_type=media.mime_type)
    else:
        source = core.UrlSource(value=media.url, mime_type=media.mime_type)
    match media.mime_type.partition("/")[0]:
        case "image":
            return core.ImagePart(source=source)
        case "audio":
            return core.AudioPart(source=source)
        case "video":
            return core.VideoPart(source=source)
    return core.DocumentPart(source=source)


def _arguments(call: ToolCall) -> str:
    return msgspec.json.encode(call.arguments).decode()


def _reasoning_id(message_id: str) -> str:
    return f"{message_id}.reasoning"
