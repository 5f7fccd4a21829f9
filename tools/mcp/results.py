"""Converts between `ToolResult` and MCP's `CallToolResult`."""

from contextlib import suppress
from typing import Any

import msgspec
from mcp.types import CallToolResult, ContentBlock, TextContent

from frameweave.frames import CallError, EncodeError, ErrorInfo, ToolResult

from ..export import replace_surrogates, result_text, to_json

ERROR_KEY = "frameweave/error"
"""The `_meta` key that carries an error's code and `retryable`. MCP itself has only a flag."""


def to_mcp(result: ToolResult) -> CallToolResult:
    """Convert a result. Never raises: a value with no JSON form becomes a `tool_error`."""
    if result.error is not None:
        error = msgspec.structs.replace(
            result.error, message=replace_surrogates(result.error.message)
        )
        meta = {ERROR_KEY: msgspec.to_builtins(error)}
        return CallToolResult(content=_text_content(result_text(result)), is_error=True, _meta=meta)
    if isinstance(result.value, str):
        return CallToolResult(content=_text_content(result_text(result)))
    try:
        encoded = to_json(result.value)
    except EncodeError as reason:
        return to_mcp(ToolResult(result.call_id, error=ErrorInfo("tool_error", str(reason))))
    value = msgspec.json.decode(encoded)
    # Before 2026, structured content had to be an object. The SDK wraps other values this way too.
    structured = value if isinstance(value, dict) else {"result": value}
    return CallToolResult(content=_text_content(encoded.decode()), structured_content=structured)


def from_mcp(result: CallToolResult) -> Any:
    """Return the structured content, or else the text, or else the content blocks as dicts.

    Raises `CallError` if the result is a failure.
    """
    texts = [block.text for block in result.content if isinstance(block, TextContent)]
    text = "\n".join(texts)
    if result.is_error:
        try:
            error = msgspec.convert((result.meta or {}).get(ERROR_KEY), ErrorInfo)
        except msgspec.ValidationError:
            error = ErrorInfo("tool_error", text or "the tool failed, and gave no reason")
        raise CallError(error.code, error.message, error.retryable)
    if result.structured_content is not None:
        return _unwrap_result(result.structured_content, text)
    if len(texts) == len(result.content):
        return text
    return [b.model_dump(mode="json", by_alias=True, exclude_none=True) for b in result.content]


def _unwrap_result(structured: Any, text: str) -> Any:
    if not isinstance(structured, dict) or structured.keys() != {"result"}:
        return structured
    # The text distinguishes a wrapper from an object that really has this one key.
    with suppress(msgspec.DecodeError):
        if msgspec.json.decode(text) == structured:
            return structured
    return structured["result"]


def _text_content(text: str) -> list[ContentBlock]:
    return [TextContent(type="text", text=text)]
