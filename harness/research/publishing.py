"""Writes a report to a folder. `report.json` is written last, so it marks a complete report."""

import os
import re
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from frameweave.frames import CallError, new_id

from .markdown import render
from .report import Report
from .verifying import MARKDOWN, REPORT, SNAPSHOTS, find_problems

LOCK_WAIT = 30
"""Seconds to wait for another process that is publishing to the same folder."""

_TEMPORARY = ".frameweave-"
_SNAPSHOT = re.compile(r"[0-9a-f]{64}\.txt")


def publish(report: Report, snapshots: Mapping[str, str], folder: Path) -> None:
    """Write the report and its snapshots to `folder`. Files that are up to date are not touched.

    Raises `CallError` if the report fails verification, or the folder cannot be written, stays
    locked, or has unrelated files that would be overwritten.
    """
    if found := next(find_problems(report, snapshots), None):
        raise CallError("tool_error", f"the archived report is damaged: {found}")
    files = {folder / SNAPSHOTS / f"{h}.txt": text.encode() for h, text in snapshots.items()}
    files[folder / MARKDOWN] = render(report).encode()
    files[folder / REPORT] = msgspec.json.format(msgspec.json.encode(report)) + b"\n"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder) as locked:
            _write_all(folder, files)
            if locked:
                _remove_leftovers(folder, files)
    except OSError as error:
        reason = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise _publish_error(folder, reason or str(error)) from error


def _publish_error(folder: Path, reason: str) -> CallError:
    message = f"cannot publish in {folder}: {reason}. The report is kept: mend that and run again"
    return CallError("unavailable", message, True)


def _write_all(folder: Path, files: Mapping[Path, bytes]) -> None:
    stale = [path for path, data in files.items() if not _has_content(path, data)]
    others = [path for path in stale if path.exists()]
    if others and not (folder / SNAPSHOTS).is_dir():
        raise _publish_error(folder, f"its {others[0].name} is not part of a published report")
    (folder / SNAPSHOTS).mkdir(exist_ok=True)
    if folder / REPORT in others:
        # An earlier report must not be seen beside this one's Markdown.
        (folder / REPORT).unlink(missing_ok=True)
    for path in stale:
        _write(path, files[path])


def _has_content(path: Path, data: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data


def _write(path: Path, data: bytes) -> None:
    temporary = path.with_name(_TEMPORARY + new_id())
    try:
        with temporary.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
    # Sync the folder so that renames reach the disk in order. Not every system supports it.
    with suppress(OSError), _opened(path.parent) as descriptor:
        os.fsync(descriptor)


def _remove_leftovers(folder: Path, files: Mapping[Path, bytes]) -> None:
    """Remove what killed runs left, and the snapshots of a report that this one replaced."""
    old = [path for path in (folder / SNAPSHOTS).iterdir() if _SNAPSHOT.fullmatch(path.name)]
    for path in (*folder.glob(f"{_TEMPORARY}*"), *folder.glob(f"{SNAPSHOTS}/{_TEMPORARY}*"), *old):
        if path not in files:
            path.unlink(missing_ok=True)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    """Yield whether the folder could be locked. The lock is released if its process dies."""
    if sys.platform == "win32":
        yield False
        return
    with _opened(folder) as descriptor:
        yield _lock(descriptor, folder)


def _lock(descriptor: int, folder: Path) -> bool:
    import fcntl

    deadline = time.monotonic() + LOCK_WAIT
    while time.monotonic() < deadline:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.01)
        except OSError:
            return False  # Some network file systems have no such locks.
        else:
            return True
    raise _publish_error(folder, "another process is publishing there")
