"""Recording an edge to JSON Lines, and replaying it.

The first line names the format and its version. Each later one is `{"at": seconds, "frame": ...}`.
"""

import codecs
import io
import os
import warnings
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import anyio
import msgspec
from anyio.to_thread import run_sync

from frameweave.frames import DecodeError, Frame, InputError, UsageError, decode, encode
from frameweave.frames.checks import check_plain_function
from frameweave.frames.codec import MAX_BYTES

from ..core.flow import Flow, Passing, source
from ..engine.inheritance import inherit
from ..engine.worker import Ports, TaskSpec

FORMAT, VERSION = "frameweave-recording", 1

_MAX_LINE = MAX_BYTES + 1024
_CHUNK = 1 << 16

Redact = Callable[[Any], Frame | None]


class _Header(msgspec.Struct):
    format: str
    version: int


class _RecordedLine(msgspec.Struct):
    at: float
    frame: msgspec.Raw


def record(
    path: str | os.PathLike[str],
    *,
    redact: Redact | None = None,
    overwrite: bool = False,
    name: str | None = None,
) -> Passing[Frame]:
    """Write every frame to a file that only its owner can read, and then pass it on unchanged.

    Args:
        redact: gives what to write in a data frame's place, or None to leave it out. What it gives
            inherits the frame's `stream_id`, if it has none.
        overwrite: whether a file that already holds something may be replaced.

    Raises:
        UsageError: from the flow, if the file is not empty and `overwrite` is false.
        OSError: from the flow, if the file cannot be written, or made private.
    """
    if redact is not None:
        check_plain_function("redact", redact, "it runs once for each frame")
    return Passing(TaskSpec("record", name, partial(_record, Path(path), redact, overwrite)))


async def _record(path: Path, redact: Redact | None, overwrite: bool, ports: Ports) -> None:
    # Opened here, not in a thread, so that a cancellation cannot leave it open with no owner.
    file = ports.cleanup.enter_context(_create(path, overwrite))
    began, buffer = ports.tasks.now(), ports.buffer
    frames: list[Frame] = []
    ports.node.on_interrupt = lambda interruption: interruption.purge(frames)
    while await buffer.wait():
        at = round(ports.tasks.now() - began, 6)
        frames.clear()
        lines: list[bytes] = []
        try:
            for frame in buffer.drain():
                shown = frame if redact is None or frame.is_control else redact(frame)
                if shown is not None:
                    shown = inherit(shown, frame.stream_id)
                    lines.append(msgspec.json.encode(_RecordedLine(at, msgspec.Raw(encode(shown)))))
                frames.append(frame)
        except Exception:
            await _write_and_pass(ports, file, lines, frames)
            raise
        await _write_and_pass(ports, file, lines, frames)
    ports.raise_input_error()


def _create(path: Path, overwrite: bool) -> BinaryIO:
    if path.is_file():
        if not overwrite and path.stat().st_size:
            raise UsageError(f"{path} already exists: choose another file, or pass overwrite=True")
        path.chmod(0o600)  # The mode that `open` is given applies only to a new file.
    file = open(path, "wb", opener=partial(os.open, mode=0o600))  # noqa: SIM115 - the caller's
    _write(file, [msgspec.json.encode(_Header(FORMAT, VERSION))])
    return file


def _write(file: BinaryIO, lines: list[bytes]) -> None:
    file.write(b"".join(line + b"\n" for line in lines))
    file.flush()


async def _write_and_pass(
    ports: Ports, file: BinaryIO, lines: list[bytes], frames: list[Frame]
) -> None:
    ports.node.work[None] = ports.tasks.now()
    try:
        await run_sync(_write, file, lines)
    finally:
        del ports.node.work[None]
    await ports.feed(frames)


def replay(
    path: str | os.PathLike[str],
    *,
    paced: bool = False,
    types: Iterable[type[Frame]] = (),
    name: str | None = None,
) -> Flow:
    """A flow of the frames in a recording: at once or, if `paced`, at the times they first came.

    `types` adds frame classes of your own. A recording that was cut off in its last line is
    replayed up to the cut, with a warning. Any other bad line is a `DecodeError` that names it.

    The flow fails with `InputError` if the file cannot be opened.
    """
    return source(partial(_replay, Path(path), paced, tuple(types)), name=name or "replay")


async def _replay(path: Path, paced: bool, types: tuple[type[Frame], ...]) -> AsyncIterator[Frame]:
    began = anyio.current_time()
    with _open(path) as file:
        lines = _numbered_lines(path, file)
        header_read = False
        while chunk := await run_sync(_read_chunk, lines):
            for number, line in chunk:
                try:
                    if not header_read:
                        header_read = _check_header(line)
                        continue
                    entry = msgspec.json.decode(line, type=_RecordedLine)
                    frame = decode(bytes(entry.frame), types=types)
                except (ValueError, msgspec.DecodeError, RecursionError) as error:
                    if not _is_cut(line, first=not header_read):
                        raise DecodeError(f"{path}, line {number}: {error}") from error
                    warnings.warn(f"{path} is cut off in line {number}", stacklevel=1)
                    return
                if paced:
                    await anyio.sleep_until(began + entry.at)
                yield frame
    if not header_read:
        warnings.warn(f"{path} is empty: it was cut off before its first line", stacklevel=1)


def _open(path: Path) -> io.TextIOWrapper:
    """Editors and shells add a byte-order mark, or save as UTF-16."""
    try:
        raw = path.open("rb")
    except OSError as error:
        raise InputError(f"cannot read the recording {path}: {error.strerror}") from error
    if raw.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return io.TextIOWrapper(raw, encoding="utf-16", errors="replace")
    # Escaped bytes fail in their own line, instead of failing the lines read with them.
    return io.TextIOWrapper(raw, encoding="utf-8-sig", errors="surrogateescape")


def _numbered_lines(path: Path, file: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(partial(file.readline, _MAX_LINE), ""), 1):
        if len(line) == _MAX_LINE:
            raise DecodeError(f"{path}, line {number}: longer than {MAX_BYTES:,} bytes")
        if line.strip():
            yield number, line


def _read_chunk(lines: Iterator[tuple[int, str]]) -> list[tuple[int, str]]:
    chunk, size = [], 0
    for number, line in lines:
        chunk.append((number, line))
        size += len(line)
        if size >= _CHUNK:
            break
    return chunk


def _check_header(line: str) -> bool:
    try:
        header = msgspec.json.decode(line, type=_Header)
    except msgspec.DecodeError:
        header = None
    if header is None or header.format != FORMAT:
        raise ValueError("this is not a frameweave recording")
    if header.version > VERSION:
        raise ValueError(f"recording format {header.version} needs a newer frameweave")
    return True


def _is_cut(line: str, *, first: bool) -> bool:
    """Only the last line can lack its line break, and a cut one is not whole JSON."""
    if line.endswith("\n"):
        return False
    if first:
        return msgspec.json.encode(_Header(FORMAT, VERSION)).decode().startswith(line)
    try:
        msgspec.json.decode(line)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return True
    return False
