"""Terminal output that the commands share. Results go to stdout, all else to stderr."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from frameweave.stores.ingest import IndexProgress, IndexReport

WARNINGS_SHOWN = 20
SECONDS_BETWEEN_LINES = 10

# Control characters but tab and newline, overrides of text direction, and lone surrogates.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    """`text` with control characters, and characters that stdout cannot encode, escaped."""
    shown = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def one_line(text: str) -> str:
    """`safe`, with line breaks escaped too."""
    return safe(text).replace("\n", "\\n")


def ascii_only() -> bool:
    """Whether stdout cannot encode the symbols that a topology is drawn with."""
    return safe("●█╮") != "●█╮"


def print_json(value: object) -> None:
    """Print one line of JSON. It is all ASCII, so no terminal or locale can change it."""
    print(json.dumps(msgspec.to_builtins(value)))


def warn(message: str) -> None:
    """Print an escaped message to stderr, after the program's name."""
    print(f"frameweave: {safe(message)}", file=sys.stderr)


def warn_skipped(report: "IndexReport") -> None:
    """Print `WARNINGS_SHOWN` skipped items and warnings of a report to stderr."""
    from frameweave.stores.ingest.report import sample_notes

    for label, notes, count in (
        ("skipped", report.reasons, report.skipped),
        ("warning:", report.warnings, report.warned),
    ):
        for note in sample_notes(notes, WARNINGS_SHOWN):
            warn(f"{label} {note}")
        if count > WARNINGS_SHOWN:
            warn(f"{label} {count - WARNINGS_SHOWN:,} more; `frameweave index --json` lists more")


@contextmanager
def progress_bar() -> Iterator[Callable[["IndexProgress"], None] | None]:
    """Yield an `on_progress` function that draws a bar, or None if stderr is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    with _bar("Indexing") as draw:
        yield lambda progress: draw(progress.done, progress.total, progress.source)


@contextmanager
def counter(label: str, unit: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function of `done` and `total`, for work that may take minutes.

    In a terminal it draws a bar. Elsewhere it prints a line now and then, and none for quick work.
    """
    if sys.stderr.isatty():
        with _bar(label) as draw:
            yield lambda done, total: draw(done, total, f"{done:,} of {total:,} {unit}")
        return
    last = time.monotonic()

    def report(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= SECONDS_BETWEEN_LINES:
            warn(f"{label.lower()}: {done:,} of {total:,} {unit}")
            last = time.monotonic()

    yield report


@contextmanager
def _bar(label: str) -> Iterator[Callable[[int, int, str], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
    from rich.table import Column

    with Progress(
        TextColumn("{task.description}"),
        BarColumn(bar_width=24),
        TaskProgressColumn(),
        TextColumn("{task.fields[note]}", markup=False, table_column=Column(no_wrap=True)),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(label, total=None, note="")

        def draw(done: int, total: int, note: str) -> None:
            bar.update(task, completed=done, total=total, note=safe(note).replace("\n", " ")[-40:])

        yield draw
