"""Converts between `ToolResult` and MCP's `CallToolResult`."""

from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any

import msgspec
from mcp import types
from mcp.types import CallToolResult, ContentBlock, TextContent

from frameweave.frames import CallError, EncodeError, ErrorInfo, Media, ToolResult
from frameweave.frames.media import describe

from ..export import extract_media, replace_surrogates, result_content, result_text, to_json

ERROR_KEY = "frameweave/error"
"""The `_meta` key that carries an error's code and `retryable`. MCP itself has only a flag."""

_ANY_BYTES = "application/octet-stream"


def to_mcp(result: ToolResult) -> CallToolResult:
    """Convert a result. Never raises: a value with no JSON form becomes a `tool_error`."""
    if result.error is not None:
        error = msgspec.structs.replace(
            result.error, message=replace_surrogates(result.error.message)
        )
        meta = {ERROR_KEY: msgspec.to_builtins(error)}
        return CallToolResult(content=[_text(result_text(result))], is_error=True, _meta=meta)
    text, media = result_content(result)
    content = _content(text, media)
    # A mounted tool's value may be its content blocks, which `shown` has already given.
    if isinstance(result.value, str | Media) or (result.shown and _is_blocks(result.value)):
        return CallToolResult(content=content)
    try:
        # Bytes stay base64 here, where a program reads them. `Media` has its own blocks.
        encoded = to_json(result.value)
        if b'"type":"MEDIA"' in encoded:
            encoded = to_json(extract_media(result.value, []))
    except EncodeError as reason:
        return to_mcp(ToolResult(result.call_id, error=ErrorInfo("tool_error", str(reason))))
    value = msgspec.json.decode(encoded)
    # Before 2026, structured content had to be an object. The SDK wraps other values this way too.
    structured = value if isinstance(value, dict) else {"result": value}
    return CallToolResult(content=content, structured_content=structured)


def _content(text: str, media: tuple[Media, ...]) -> list[ContentBlock]:
    """The text and then the media. A line that only labels one of those blocks is left out."""
    if not media:
        return [_text(text)]
    labels = {f"[{describe(each)}]" for each in media}
    text = "\n".join(line for line in text.split("\n") if line not in labels)
    blocks = [_block(each, number) for number, each in enumerate(media, 1)]
    return [_text(text), *blocks] if text else blocks


def _is_blocks(value: Any) -> bool:
    try:
        return bool(CallToolResult(content=value).content)
    except ValueError:
        return False


def _text(text: str) -> ContentBlock:
    return TextContent(type="text", text=text)


def _block(media: Media, number: int) -> ContentBlock:
    kind, name = media.mime_type, f"attachment-{number}"
    if media.data is None:
        url = replace_surrogates(str(media.url))
        return types.ResourceLink(type="resource_link", name=name, uri=url, mime_type=kind)
    data = b64encode(media.data).decode()
    if kind.startswith("image/"):
        return types.ImageContent(type="image", data=data, mime_type=kind)
    if kind.startswith("audio/"):
        return types.AudioContent(type="audio", data=data, mime_type=kind)
    blob = types.BlobResourceContents(uri=f"frameweave:{name}", blob=data, mime_type=kind)
    return types.EmbeddedResource(type="resource", resource=blob)


def from_mcp(result: CallToolResult, call_id: str) -> ToolResult:
    """Convert a result, or raise `CallError` if it is a failure.

    The value is the structured content, or else the text, or else the content blocks as dicts.
    Where that would hide text from a model, or show it base64, `shown` is set.
    """
    texts = [block.text for block in result.content if isinstance(block, TextContent)]
    text = "\n".join(texts)
    if result.is_error:
        try:
            error = msgspec.convert((result.meta or {}).get(ERROR_KEY), ErrorInfo)
        except msgspec.ValidationError:
            error = ErrorInfo("tool_error", text or "the tool failed, and gave no reason")
        raise CallError(error.code, error.message, error.retryable)
    only_text = len(texts) == len(result.content)
    if result.structured_content is None and only_text:
        return ToolResult(call_id, text)
    shown = [_part(block) for block in result.content]
    if (structured := result.structured_content) is None:
        value = _as_dicts(result.content)
    else:
        value = _unwrap_result(structured, text)
        repeated = _repeats(texts, value, structured)
        if only_text and (repeated or not text):
            return ToolResult(call_id, value)
        repeated = repeated or any(_repeats([t], value, structured) for t in texts)
        if value != {} and not (repeated or _wraps(value, text, result.content)):
            shown.append(result_text(ToolResult(call_id, value)))
    payloads = [payload for block in result.content if (payload := _base64_of(block))]
    return ToolResult(call_id, value, shown=tuple(_without(payloads, part) for part in shown))


def _part(block: ContentBlock) -> str | Media:
    if isinstance(block, TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        # Not a `Media`: the address may mean something only to the server.
        about = ", ".join(filter(None, (block.name, block.mime_type, block.description)))
        address = "a data: URL" if block.uri.lower().startswith("data:") else block.uri
        return f"[link to {address}: {about}]"
    source = block.resource if isinstance(block, types.EmbeddedResource) else block
    if isinstance(source, types.TextResourceContents):
        return f"[{source.uri}]\n{source.text}"
    try:
        return _binary(source.mime_type or _ANY_BYTES, b64decode(_base64_of(block)))
    except ValueError:
        return f"[{block.type} content that could not be read]"


def _binary(kind: str, data: bytes) -> str | Media:
    """A blob in the form in which a model can read it, if it has one."""
    if kind.startswith("text/"):
        with suppress(UnicodeDecodeError):
            return data.decode()
    # The filesystem server names the type only of images and audio.
    is_pdf = kind == _ANY_BYTES and data.startswith(b"%PDF-")
    return Media("application/pdf" if is_pdf else kind, data)


def _base64_of(block: ContentBlock) -> str:
    return getattr(block, "data", "") or getattr(getattr(block, "resource", None), "blob", "")


def _without(payloads: list[str], part: str | Media) -> str | Media:
    """Some servers repeat a block's base64 in their JSON."""
    if isinstance(part, str):
        for payload in payloads:
            part = part.replace(f'"{payload}"', '"[binary data]"')
    return part


def _repeats(texts: list[str], value: Any, structured: Any) -> bool:
    """Whether the text is only the structured content written out, as the protocol advises."""
    if len(texts) == 1 and (texts[0] == value or _loaded(texts[0]) in (value, structured)):
        return True
    # The SDK sends a list as one block for each item.
    items = value if isinstance(value, list) and len(value) == len(texts) else None
    return items is not None and all(
        item in (text, _loaded(text)) for item, text in zip(items, texts, strict=True)
    )


def _wraps(value: Any, text: str, blocks: list[ContentBlock]) -> bool:
    """Whether `value` is only the content again, under one key, as the filesystem server sends."""
    if not isinstance(value, dict) or len(value) != 1 or not blocks:
        return False
    (inner,) = value.values()
    return bool(inner == text or inner == _as_dicts(blocks))


def _as_dicts(blocks: list[ContentBlock]) -> list[dict[str, Any]]:
    return [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in blocks]


def _loaded(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(text)
    return text


def _unwrap_result(structured: Any, text: str) -> Any:
    if not isinstance(structured, dict) or structured.keys() != {"result"}:
        return structured
    # The text distinguishes a wrapper from an object that really has this one key.
    return structured if _loaded(text) == structured else structured["result"]
