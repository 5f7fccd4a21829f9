"""Asking a model for a value of a given type: extract, validate, and retry if need be."""

import ast
import json
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from frameweave.frames import CallError, InputError, Message, ModelCall, ModelResult
from frameweave.frames.checks import check_count
from frameweave.tools.schemas import inline_root

T = TypeVar("T")

MAX_REPLY = 200_000
"""Characters of a reply that are searched for JSON."""

_MAX_QUOTED = 2_000
_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)|\A.*?</think>(?=\s*\n)", re.DOTALL)
_FENCE = re.compile(r"\A```\w*\s|```\Z")
_STRING = r'"(?:[^"\\]|\\.)*+"'
_OPENING = re.compile(r"[\[{]")
_TOKEN = re.compile(rf'{_STRING}|["\[\]{{}}]', re.DOTALL)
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

    A reply that cannot be used goes back to the model with the reason. It is never guessed at.

    Args:
        send: makes one model call, such as `conn.call` or `partial(run.call, model)`.
        shape: any type that msgspec can decode.
        check: raises `ValueError` for a value that has the right shape and is still wrong.
        attempts: how many calls may be made in all.
        params: settings for each call, such as `temperature`.
        schema: for servers that can enforce one. The default is that of a struct `shape`.

    Raises:
        CallError: the model's own error, or `model_error` when no attempt could be used.
    """
    check_count("attempts", attempts)
    schema = schema or _object_schema(shape)
    correction: tuple[Message, ...] = ()
    for _ in range(attempts):
        request = ModelCall((*messages, *correction), params=dict(params or {}), schema=schema)
        content = (await send(request)).unwrap().content
        try:
            value = parse_json(content, shape)
            if check is not None:
                check(value)
        except ValueError as error:
            fault = str(error)[:_MAX_QUOTED]
            # Only the latest mistake goes back, so that the prompt does not grow.
            correction = (
                Message("assistant", content[:_MAX_QUOTED].strip() or "(nothing)"),
                Message("user", f"That cannot be used: {fault}. Reply again, with only the JSON."),
            )
        else:
            return value
    raise CallError("model_error", f"no usable reply in {attempts} attempts; the last: {fault}")


def _object_schema(shape: type) -> dict[str, Any] | None:
    """Servers want an object at the top of a schema, where msgspec puts a reference."""
    schema = inline_root(msgspec.json.schema(shape))
    return schema if "properties" in schema else None


def parse_json(reply: str, shape: type[T]) -> T:
    """Read the one value of `shape` in a model's reply, or raise `InputError`.

    Prose, a code fence, a `<think>` block, trailing commas, Python's quotes and constants, and
    numbers in quotes are tolerated. Two different values, or one that is cut off, are refused.
    """
    if len(reply) > MAX_REPLY:
        raise InputError(f"the reply is longer than {MAX_REPLY} characters")
    text = _THINKING.sub("", reply, count=1).strip()
    found: list[T] = []
    fault = "it holds no complete JSON value"
    for data in _json_values(text):
        try:
            value = _convert(data, shape)
        except msgspec.ValidationError as error:
            fault = str(error)
            continue
        if found and value != found[0]:
            raise InputError("it holds more than one answer")
        found = [value]
    if not found:
        raise InputError(fault)
    return found[0]


def _convert(data: object, shape: type[T]) -> T:
    try:
        return msgspec.convert(data, shape)
    except msgspec.ValidationError:
        return msgspec.convert(data, shape, strict=False)


def _json_values(text: str) -> Iterator[object]:
    for source in list(_bracketed(text)) or [_FENCE.sub("", text)]:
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
    """Each outermost pair of brackets, in one pass. What is inside an unclosed one is not used."""
    position = 0
    while opening := _OPENING.search(text, position):
        depth = 0
        for token in _TOKEN.finditer(text, opening.start()):
            if token[0] == '"':
                return
            depth += (token[0] in "[{") - (token[0] in "]}")
            if depth == 0:
                position = token.end()
                yield text[opening.start() : position]
                break
        else:
            return
