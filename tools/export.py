"""Tools and their results in the forms that model APIs take."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal

import msgspec

from frameweave.frames import EncodeError, Media, ToolResult, ToolSpec, WrongTypeError
from frameweave.frames.checks import check_choice
from frameweave.frames.codec import plain
from frameweave.frames.media import MAX_MEDIA_BYTES, describe

from .definition import Tool
from .schemas import complete

Specs = Iterable[ToolSpec | Tool[..., Any]]

_BINARY = (bytes, bytearray, memoryview)


def openai_tools(tools: Specs, *, api: Literal["chat", "responses"] = "chat") -> list[Any]:
    """The `tools=` of an OpenAI chat completion, or with `api="responses"` of a response.

    Every array has `items` and every object `properties`, since some APIs demand them. Strict mode
    is off, because it forbids optional arguments; the router checks them instead.

    Schemas are copies, safe to change. Raises `WrongTypeError` for anything but tools and specs,
    and `UsageError` for an unknown `api`.
    """
    check_choice("api", api, ("chat", "responses"))
    functions = _export(tools, "parameters")
    if api == "chat":
        return [{"type": "function", "function": function} for function in functions]
    # This API is strict unless told otherwise, and then demands every optional argument.
    return [{"type": "function", **function, "strict": False} for function in functions]


def anthropic_tools(tools: Specs) -> list[Any]:
    """The `tools=` of an Anthropic message.

    Schemas are copies, safe to change. Raises `WrongTypeError` for anything but tools and specs.
    """
    return _export(tools, "input_schema")


def _export(tools: Specs, schema_key: str) -> list[dict[str, Any]]:
    hint = "pass tools or their specs, such as router.describe().tools"
    if not isinstance(tools, Iterable):
        raise WrongTypeError(f"cannot export a {type(tools).__name__}: {hint}")
    exported = []
    for item in tools:
        spec = item.spec if isinstance(item, Tool) else item
        if not isinstance(spec, ToolSpec):
            raise WrongTypeError(f"cannot export a {type(item).__name__}: {hint}")
        # Also a copy, because SDKs rewrite schemas in place.
        schema = complete({"type": "object"} | spec.parameters)
        exported.append({"name": spec.name, "description": spec.description, schema_key: schema})
    return exported


def result_text(result: ToolResult) -> str:
    """What to show a model: text as it is, other values as JSON, a failure with its code.

    `Media` and bytes become short labels. It never raises, so a history built with it has an
    answer for every call.
    """
    return result_content(result)[0]


def result_content(result: ToolResult) -> tuple[str, tuple[Media, ...]]:
    """The `content` and `media` of the tool's `Message`: `result_text`, and what it labels.

    A `Media` of more than 20 MiB is left out, and its label says so. It never raises.
    """
    if result.error is not None:
        return replace_surrogates(f"Error ({result.error.code}): {result.error.message}"), ()
    media: list[Media] = []
    try:
        if result.shown:
            value = "\n".join(extract_media(part, media) for part in result.shown)
        else:
            value = extract_media(result.value, media)
        # Only text stands as it is: a date or a path is JSON, and keeps its quotes.
        is_text = result.shown or isinstance(result.value, (str, Media, *_BINARY))
        return replace_surrogates(value) if is_text else to_json(value).decode(), tuple(media)
    except EncodeError as error:
        return f"Error (tool_error): {error}", ()


def extract_media(value: Any, found: list[Media]) -> Any:
    """`value` as plain data, with labels in place of bytes and `Media`. Those go into `found`.

    Raises `EncodeError` if the value has no JSON form.
    """
    if isinstance(value, str | int | float | None):
        return value
    try:
        data = msgspec.to_builtins(value, builtin_types=_BINARY, enc_hook=_plain)
        # Most results hold neither, and this shows it faster than a walk: bytes would become text.
        if msgspec.to_builtins(data) == data and b'"MEDIA"' not in _ENCODER.encode(data):
            return data
        return _label(data, found)
    except (TypeError, ValueError, RecursionError) as error:
        raise EncodeError(f"the tool ran, but its result has no JSON form: {error}") from None


def _plain(value: Any) -> Any:
    return msgspec.json.decode(value) if isinstance(value, msgspec.Raw) else plain(value)


def _label(value: Any, found: list[Media]) -> Any:
    if isinstance(value, dict):
        # Known by its tag, because a `Media` in a result that crossed a wire is a dict too.
        if value.get("type") == "MEDIA":
            with suppress(msgspec.ValidationError):
                return _take(msgspec.convert(value, Media), found)
        return {key: _label(item, found) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_label(item, found) for item in value]
    return f"[binary data, {len(value):,} bytes]" if isinstance(value, _BINARY) else value


def _take(media: Media, found: list[Media]) -> str:
    if len(media.data or b"") > MAX_MEDIA_BYTES:
        return f"[{describe(media)}: left out, as the limit is {MAX_MEDIA_BYTES:,} bytes]"
    found.append(media)
    return f"[{describe(media)}]"


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates with `?`. File names can contain them, and no SDK can encode them."""
    return text.encode(errors="replace").decode()


def to_json(value: Any, what: str = "the tool ran, but its result") -> bytes:
    """Encode `value` as JSON, or raise an `EncodeError` whose message starts with `what`."""
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise EncodeError(f"{what} has no JSON form: {error}") from None


_ENCODER = msgspec.json.Encoder(enc_hook=plain)
