"""Changes to a request that make it mean the same on every server."""

import re
from collections.abc import Iterable
from zlib import crc32

import msgspec
from msgspec.structs import replace

from frameweave.frames import Message, ModelCall, ToolSpec
from frameweave.frames.models import SYSTEM_ROLES
from frameweave.tools.definition import NAME
from frameweave.tools.schemas import inline_root

OPENING = Message("user", "(The conversation begins.)")


def plain_name(name: str) -> str:
    """A tool's name or a call's id in only the characters that the major APIs accept.

    A valid name is unchanged. Any other gets a checksum, so that similar names stay distinct.
    """
    if NAME.fullmatch(name):
        return name
    checksum = crc32(name.encode(errors="replace"))
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:55]}_{checksum:08x}"


def plain_tools(tools: Iterable[ToolSpec]) -> list[ToolSpec]:
    return [replace(tool, name=plain_name(tool.name)) for tool in tools]


def callable_tools(request: ModelCall) -> tuple[ToolSpec, ...]:
    """The tools that `tool_choice` allows."""
    if request.tool_choice in ("auto", "required"):
        return request.tools
    return tuple(tool for tool in request.tools if tool.name == request.tool_choice != "none")


def valid_dialog(messages: Iterable[Message]) -> list[Message]:
    """Leave out empty answers, and let the user speak first. Many servers insist on both."""
    kept = [m for m in messages if m.role != "assistant" or m.tool_calls or m.content.strip()]
    first = next((n for n, message in enumerate(kept) if message.role not in SYSTEM_ROLES), 0)
    if not kept or kept[first].role == "assistant":
        kept.insert(first, OPENING)
    return kept


def instruct(request: ModelCall, instruction: str) -> ModelCall:
    """Append to the system prompt, or add one. Many chat templates allow only one, first."""
    first, *rest = request.messages
    if first.role in SYSTEM_ROLES:
        messages = (replace(first, content=f"{first.content}\n\n{instruction}"), *rest)
    else:
        messages = (Message("system", instruction), first, *rest)
    return replace(request, messages=messages)


def show_schema(request: ModelCall) -> ModelCall:
    """Put the schema in the prompt: some servers ignore it, and some hide it from the model."""
    if request.schema is None:
        return request
    schema = inline_root(request.schema)
    text = msgspec.json.encode(schema).decode()
    return instruct(
        replace(request, schema=schema), f"Answer in JSON that fits this schema: {text}"
    )
