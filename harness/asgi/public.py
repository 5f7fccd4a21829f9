"""What a client sees of stored messages and turns. Streams and histories both pass through here."""

import logging
import re
from base64 import b64encode
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from frameweave.frames import CallError, ErrorInfo, Media, Message, Step, ToolCall
from frameweave.stores import StoreFormatError
from frameweave.tools.export import replace_surrogates

from ..conversations import Turn
from ..conversations.entries import to_json

_ERROR_CODE = re.compile(r"Error \(([\w.-]{1,64})\)")

STATUSES = {
    "unauthorized": 401,
    "not_found": 404,
    "too_large": 413,
    "unsupported_media_type": 415,
    **dict.fromkeys(("busy", "paused", "conflict", "restarted"), 409),
}
"""The errors whose text is meant for clients, each with its HTTP status."""

log = logging.getLogger("frameweave")


@dataclass(frozen=True)
class Redactor:
    """Hides the text of errors, unless `show_errors`, and gives tool calls ids of ours.

    Model servers repeat their ids, and clients need them unique. A call's id is that of the `Step`
    with its result.
    """

    show_errors: bool

    def steps(self, steps: Iterable[Step]) -> list[Step]:
        """Those of `steps` that a client may see, as it sees them."""
        return [public for step in steps if (public := self.step(step))]

    def step(self, step: Step) -> Step | None:
        """None for what the agent itself told the model, such as a request to correct an output."""
        message = step.message
        if message.role not in ("assistant", "tool") and step.id != step.call_id:
            return None
        content = message.content
        if message.is_error and not self.show_errors:
            content = f"Error ({error_code(message)}): the tool gave no result"
        calls = tuple(
            ToolCall(replace_surrogates(call.name), plain_json(call.arguments), call_id=call_id)
            for call_id, call in _numbered_calls(step)
        )
        public = Message(
            message.role,
            replace_surrogates(content),
            replace_surrogates(message.reasoning),
            calls,
            is_error=message.is_error,
            media=message.media,
        )
        return replace(step, message=public, usage=None)

    def turn(self, turn: Turn) -> Turn:
        """The turn without its usage. An approval's `tool_call_id` is one that the client knows."""
        approvals = tuple(
            replace(call, arguments=plain_json(call.arguments)).with_metadata(
                tool_call_id=f"{turn.id}#{_outermost_path(call)}"
            )
            for call in turn.approvals
        )
        error = turn.error
        if error is not None:
            text = replace_surrogates(error.message) if self.show_errors else "the turn failed"
            error = ErrorInfo(error.code, text, error.retryable)
        return Turn(
            turn.id, turn.status, "", plain_json(turn.output), approvals=approvals, error=error
        )


def public_error(error: CallError | StoreFormatError) -> ErrorInfo:
    """Any error that is not in `STATUSES` goes to the log instead, as it may name a database."""
    if isinstance(error, CallError) and error.code in STATUSES:
        return ErrorInfo(error.code, error.message)
    log.warning("a chat request failed: %s", error)
    return ErrorInfo("unavailable", "the conversation cannot be reached now")


def our_call_ids(step: Step) -> dict[str, str]:
    """Our id for each tool call of a stored step, by the model's id."""
    return {call.call_id: call_id for call_id, call in _numbered_calls(step)}


def _numbered_calls(step: Step) -> list[tuple[str, ToolCall]]:
    return [(f"{step.id}.{n}", call) for n, call in enumerate(step.message.tool_calls)]


def _outermost_path(approval: ToolCall) -> str:
    """An approval's id is its turn's key and its call's path, and then perhaps `~` and a number."""
    return ".".join(approval.call_id.partition("~")[0].split(".")[1:3])


def error_code(result: Message) -> str:
    """The code with which the text of a failed tool's result begins."""
    found = _ERROR_CODE.match(result.content)
    return found.group(1) if found else "tool_error"


def plain_json(value: object) -> Any:
    """A value as the store would give it back, so that a live stream and a replay agree."""
    return msgspec.json.decode(to_json(value))


def base64_of(media: Media) -> str:
    """The content of a `Media` that has some."""
    return b64encode(media.data or b"").decode()
