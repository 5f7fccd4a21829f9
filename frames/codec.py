"""Frames as JSON or MessagePack."""

from collections.abc import Iterable
from functools import lru_cache, reduce
from operator import or_
from pathlib import PurePath
from typing import Any, Literal

import msgspec

from .base import Batch, Frame, Value, Window
from .calls import Describe, Description, Progress, ToolCall, ToolResult, Transition
from .checks import check_choice
from .control import Abort, Cancel, Tick, TopologyScan
from .conversation import End, Meta, Param, Start, Text
from .errors import DecodeError, EncodeError, UsageError, WrongTypeError
from .media import Media
from .models import Delta, ModelCall, ModelResult, Step
from .trees import TreeQuery, TreeResult

Format = Literal["json", "msgpack"]
Decoder = msgspec.json.Decoder[Any] | msgspec.msgpack.Decoder[Any]

MAX_BYTES = 64 * 1024 * 1024
MAX_BATCH_DEPTH = 8

_FORMATS = ("json", "msgpack")
_BUILT_IN: tuple[type[Frame], ...] = (
    Start, End, Text, Param, Meta,
    ToolCall, ToolResult, TreeQuery, TreeResult, ModelCall, ModelResult,
    Describe, Description, Progress, Transition, Delta, Step,
    Tick, Cancel, Abort, TopologyScan,
)  # fmt: skip


class _RawBatch(Frame, frozen=True, tag="BATCH"):
    """A batch with its members still encoded: their types depend on the caller's `types`."""

    frames: tuple[msgspec.Raw, ...]


class _RawWindow(_RawBatch, frozen=True, tag="WINDOW"):
    key: Any
    start: float
    end: float


# A host may have used one of these tags before we did, so its class in `types` takes precedence.
_ADDED_LATER: tuple[type[Frame], ...] = (Media, Value, _RawWindow)


def plain(value: Any) -> Any:
    """A msgspec `enc_hook` for paths, pydantic models and numpy values. Else raises `TypeError`."""
    if isinstance(value, PurePath):
        return str(value)
    if hasattr(value, "model_dump"):  # pydantic
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):  # numpy
        return value.tolist()
    raise TypeError(f"it holds a value of type {type(value).__name__}")


def encode(frame: Frame, *, format: Format = "json") -> bytes:
    """Serialize a frame as one object: its fields, and a `type` that names its class.

    The type is the class's name in upper snake case, such as `TOOL_CALL`.

    Raises `EncodeError` if a value cannot be serialized or the result exceeds 64 MiB,
    `WrongTypeError` for anything but a frame, and `UsageError` for an unknown format.
    """
    if not isinstance(frame, Frame):
        raise WrongTypeError(f"encode() takes a frame, not {type(frame).__name__}")
    check_choice("format", format, _FORMATS)
    try:
        data: bytes = (msgspec.json if format == "json" else msgspec.msgpack).encode(
            _framed(frame) if isinstance(frame, Batch) else frame, enc_hook=plain
        )
    except (TypeError, ValueError, OverflowError, RecursionError, msgspec.EncodeError) as error:
        raise EncodeError(f"cannot encode this {frame.type} frame: {error}") from error
    if len(data) > MAX_BYTES:
        raise EncodeError(f"a frame may take {MAX_BYTES:,} bytes, and this takes {len(data):,}")
    return data


def _framed(member: object) -> Frame:
    """A batch can hold plain values, as from aiostream's `enumerate`. They travel as `Value`s."""
    if isinstance(member, Batch):
        return msgspec.structs.replace(member, frames=tuple(map(_framed, member.frames)))
    return member if isinstance(member, Frame) else Value(member)


def decode(
    data: bytes | str, *, types: Iterable[type[Frame]] = (), format: Format = "json"
) -> Frame:
    """Read one frame, checking the type of each field. `types` adds frame classes of your own.

    Unknown fields are ignored, so that an older reader can take a newer writer's frames.

    Raises `DecodeError` if the data is not a valid frame or exceeds 64 MiB, `WrongTypeError`
    for an argument of the wrong type, and `UsageError` for an unknown format or two classes with
    the same tag.
    """
    if not isinstance(data, bytes | bytearray | memoryview | str):
        raise WrongTypeError(f"decode() takes bytes, not {type(data).__name__}")
    if len(data) > MAX_BYTES:
        raise DecodeError(f"a frame may take {MAX_BYTES:,} bytes, and this takes {len(data):,}")
    decoder = _decoder(tuple(types), format)
    try:
        return _read(decoder, data, depth=0)
    except RecursionError:
        raise DecodeError("not a valid frame: its values are nested too deeply") from None
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError) as error:
        unknown = str(error).startswith("Invalid value") and "`$.type`" in str(error)
        hint = ". Pass frame classes of your own as types=[...]" if unknown else ""
        raise DecodeError(f"not a valid frame: {error}{hint}") from error


def _read(decoder: Decoder, data: Any, depth: int) -> Frame:
    frame: Frame = decoder.decode(data)
    if not isinstance(frame, _RawBatch):
        return frame
    if depth == MAX_BATCH_DEPTH:
        raise ValueError(f"batches are nested more than {MAX_BATCH_DEPTH} deep")
    members = tuple(_read(decoder, member, depth + 1) for member in frame.frames)
    kind = Window if isinstance(frame, _RawWindow) else Batch
    fields: dict[str, Any] = msgspec.structs.asdict(frame) | {"frames": members}
    return kind(**fields)


@lru_cache(maxsize=64)
def _decoder(types: tuple[type[Frame], ...], format: Format) -> Decoder:
    check_choice("format", format, _FORMATS)
    by_tag: dict[object, type[Frame]] = {}
    for kind in (*_BUILT_IN, _RawBatch, *types):
        if not (isinstance(kind, type) and issubclass(kind, Frame)):
            raise WrongTypeError(f"types takes subclasses of Frame, not {kind!r}")
        tag = kind.__struct_config__.tag
        if kind not in (Batch, Window) and by_tag.setdefault(tag, kind) is not kind:
            raise UsageError(f"two frame classes have the tag {tag!r}: give yours another tag=")
    by_tag = {kind.__struct_config__.tag: kind for kind in _ADDED_LATER} | by_tag
    union: Any = reduce(or_, by_tag.values())
    return msgspec.json.Decoder(union) if format == "json" else msgspec.msgpack.Decoder(union)
