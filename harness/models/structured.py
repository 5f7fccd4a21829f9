"""Asking a model for a value of a given type: extract, validate, and retry if need be."""

import ast
import json
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from frameweave.frames import CallError, InputError, Message, ModelCall, ModelResult
from frameweave.frames.checks import check_count
from frameweave.tools.shapes import Shape

T = TypeVar("T")

MAX_REPLY = 200_000
"""Characters of a reply that are searched for JSON."""

_MAX_QUOTED = 2_000
_CANNOT_BE_USED, _REPLY_AGAIN = "That cannot be used: ", ". Reply again, with only the JSON."
_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)|\A.*?</think>(?=\s*\n)", re.DOTALL)
_FENCE = re.compile(r"\A```\w*\s|```\Z")
_STRING = r'"(?:[^"\\]|\\.)*+"'
_WHOLE_STRING = re.compile(rf"\s*{_STRING}\s*", re.DOTALL)
_FENCED_SCALAR = re.compile(r"```\w*+\s([^`\[{]++)```")
_OPENING = re.compile(r"[\[{]")
_SCALAR = rf"{_STRING}|'[^'\n]*+'|[-+.\deE]|(?i:true|false|null|none|nan|infinity)"
_LOOKS_LIKE_DATA = re.compile(
    rf"""\{{\s*+(?:{_STRING}|'[^'\n]*+'|\w++)\s*+:|.(?:[\s,]|{_SCALAR})*+(?:[\[\]{{}}("]|\Z)""",
    re.DOTALL,
)
"""An opening bracket that is followed by a key, or by nothing but values up to the next bracket."""
_DATA_TOKEN = re.compile(rf'{_STRING}|```|["\[\]{{}}]', re.DOTALL)
_PROSE_TOKEN = re.compile(r"```|[\[\]{}()]")
_MAX_STRAY_BRACKETS = 16
"""Each costs one more pass over the reply."""
_TRAILING_COMMA = re.compile(rf"({_STRING})|,\s*+(?=[\]}}])", re.DOTALL)


async def ask_json(
    send: Callable[[ModelCall], Awaitable[ModelResult]],
    messages: Sequence[Message],
    shape: type[T],
    *,
    check: Callable[[T], object] | None = None,
    attempts: int = 3,
    params: Mapping[str, Any] | None = None,
    schema: dict[str, Any] | None = None,
) -> T:
    """Return the model's answer as a `shape`. The prompt must say what JSON is wanted.

    Prose, code fences and `<think>` blocks around the JSON are ignored. Trailing commas, single
    quotes and quoted numbers are repaired.

    A reply that is cut off, holds two different answers or fails `check` goes back to the model
    with the reason. It is never guessed at. An agent is then shown the results of the tools that it
    ran, and may run no more.

    Args:
        send: makes one model call, such as `conn.call` or `partial(run.call, model)`.
        shape: any type that a tool's argument may have.
        check: raises `ValueError` for a value that has the right shape and is still wrong.
        attempts: how many calls may be made in all.
        params: settings for each call, such as `temperature`.
        schema: for servers that can enforce one. The default is that of a `shape` with fields.

    Raises:
        CallError: the model's own error, or `model_error` when no attempt could be used.
        UsageError: JSON cannot carry `shape`. No call is made.
    """
    check_count("attempts", attempts)
    wanted = Shape[T](shape, "the answer")
    schema = schema or object_schema(wanted)
    steps: tuple[Message, ...] = ()
    mistake: tuple[Message, ...] = ()
    for _ in range(attempts):
        request = ModelCall(
            (*messages, *steps, *mistake),
            params=dict(params or {}),
            schema=schema,
            tool_choice="none" if any(step.tool_calls for step in steps) else "auto",
            with_steps=True,
        )
        answer = (await send(request)).unwrap()
        content = answer.content
        try:
            value = parse_json(content, wanted)
            if check is not None:
                check(value)
        except ValueError as error:
            fault = str(error)[:_MAX_QUOTED]
            steps += answer.steps
            # Only the latest mistake goes back, so that the prompt does not grow.
            quoted = Message("assistant", content[:_MAX_QUOTED].strip() or "(nothing)")
            mistake = (quoted, correction(fault))
        else:
            return value
    raise CallError("model_error", f"no usable reply in {attempts} attempts; the last: {fault}")


def correction(fault: str) -> Message:
    """The message that tells a model why its reply cannot be used, and asks for another."""
    return Message("user", f"{_CANNOT_BE_USED}{fault[:_MAX_QUOTED]}{_REPLY_AGAIN}")


def is_correction(message: Message) -> bool:
    """Whether `correction` wrote this message, rather than a person."""
    return message.content.startswith(_CANNOT_BE_USED) and message.content.endswith(_REPLY_AGAIN)


def object_schema(shape: Shape[Any]) -> dict[str, Any] | None:
    """The schema to send with a call, or None, since servers want an object with fields on top."""
    return shape.schema if shape.schema.get("properties") else None


def parse_json(reply: str, shape: type[T] | Shape[T]) -> T:
    """Read the one value of `shape` in a model's reply, or raise `InputError`.

    Prose, a code fence, a `<think>` block, trailing commas, Python's quotes and constants, and
    numbers in quotes are tolerated. Two different values, or one that is cut off, are refused.
    """
    if len(reply) > MAX_REPLY:
        raise InputError(f"the reply is longer than {MAX_REPLY} characters")
    text = _THINKING.sub("", reply, count=1).strip()
    wanted = shape if isinstance(shape, Shape) else Shape[T](shape, "the answer")
    found: list[T] = []
    fault = "it holds no complete JSON value"
    for data in _json_values(text):
        try:
            value = wanted.parse(data, strict=False)
        except InputError as error:
            fault = str(error)
            continue
        if found and value != found[0]:
            raise InputError("it holds more than one answer")
        found = [value]
    if not found:
        raise InputError(fault)
    return found[0]


def _json_values(text: str) -> Iterator[object]:
    bare = _FENCE.sub("", text)
    sources = [] if _WHOLE_STRING.fullmatch(bare) else list(_bracketed(text))
    for source in (*_FENCED_SCALAR.findall(text), *(sources or [bare])):
        try:
            yield _load(source)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue


def _load(source: str) -> object:
    try:
        return json.loads(
            _TRAILING_COMMA.sub(r"\1", source), strict=False, parse_constant=_refuse_constant
        )
    except ValueError:
        if "\\" in source:  # Python would read, or warn of, escapes that JSON does not have.
            raise
        return ast.literal_eval(source.strip())


def _refuse_constant(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def _bracketed(text: str) -> Iterator[str]:
    """Each outermost pair of brackets.

    A bracket that prose leaves open is passed over. What is inside data that was cut off is not
    used, as it would be a part taken for the whole.
    """
    position, strays = 0, 0
    while opening := _OPENING.search(text, position):
        is_data = _LOOKS_LIKE_DATA.match(text, opening.start())
        closed, position = _find_end(
            text, opening.start(), _DATA_TOKEN if is_data else _PROSE_TOKEN
        )
        if closed:
            yield text[opening.start() : position]
        elif not is_data and strays < _MAX_STRAY_BRACKETS:
            position, strays = opening.end(), strays + 1


def _find_end(text: str, start: int, tokens: re.Pattern[str]) -> tuple[bool, int]:
    """Whether the bracket at `start` is closed, and where it, its code fence or the text ends."""
    depth = 0
    for token in tokens.finditer(text, start):
        if token[0] == '"':
            break
        if token[0] == "```":
            return False, token.end()
        depth += (token[0] in "[{(") - (token[0] in "]})")
        if depth == 0:
            return True, token.end()
    return False, len(text)
