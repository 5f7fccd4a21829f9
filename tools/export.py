"""Tools and their results in the forms that model APIs take."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any, Literal

import msgspec

from frameweave.frames import EncodeError, ToolResult, ToolSpec, WrongTypeError
from frameweave.frames.checks import check_choice
from frameweave.frames.codec import plain

from .definition import Tool

Specs = Iterable[ToolSpec | Tool[..., Any]]


def openai_tools(tools: Specs, *, api: Literal["chat", "responses"] = "chat") -> list[Any]:
    """The `tools=` of an OpenAI chat completion, or with `api="responses"` of a response.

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
        # A copy, because SDKs rewrite schemas in place.
        schema = deepcopy(spec.parameters)
        exported.append({"name": spec.name, "description": spec.description, schema_key: schema})
    return exported


def result_text(result: ToolResult) -> str:
    """What to show a model: text as it is, other values as JSON, a failure with its code.

    It never raises, so a history built with it has an answer for every call.
    """
    if result.error is not None:
        return replace_surrogates(f"Error ({result.error.code}): {result.error.message}")
    if isinstance(result.value, str):
        return replace_surrogates(result.value)
    try:
        return to_json(result.value).decode()
    except EncodeError as error:
        return f"Error (tool_error): {error}"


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
