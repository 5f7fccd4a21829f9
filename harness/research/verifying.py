"""Checking a report against its snapshots. It needs no database, source or model."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from frameweave.frames import InputError
from frameweave.stores.ingest.decoding import read_bytes

from .markdown import render
from .report import Report, bad_quotes, digest, status_of

REPORT, MARKDOWN, SNAPSHOTS = "report.json", "report.md", "snapshots"
MAX_FILE = 64 << 20


def verify_report(folder: str | os.PathLike[str]) -> list[str]:
    """Return the problems with the report published in `folder`: an empty list if it is intact.

    It checks each snapshot's hash, each passage against its snapshot, each quote against its
    passage, and the Markdown against the JSON.

    Raises `InputError` if there is no report there.
    """
    folder = Path(folder)
    if not (folder / REPORT).is_file():
        raise InputError(f"{folder} holds no published report: it has no {REPORT}")
    try:
        report = msgspec.json.decode(read_bytes(folder / REPORT, MAX_FILE), type=Report)
    except (ValueError, RecursionError) as error:
        return [f"{REPORT} is not a report: {error}"]
    cited = dict.fromkeys(item.snapshot for item in report.evidence)
    snapshots = {hashed: _read(folder / SNAPSHOTS / f"{hashed}.txt") for hashed in cited}
    found = list(find_problems(report, snapshots))
    if not found and _read(folder / MARKDOWN) != render(report):
        found.append(f"{MARKDOWN} is missing, or does not say what {REPORT} says")
    return found


def find_problems(report: Report, snapshots: Mapping[str, str | None]) -> Iterator[str]:
    """Yield each inconsistency in a report and its snapshots. A missing snapshot is None."""
    intact = {h: text for h, text in snapshots.items() if text is not None and digest(text) == h}
    for hashed, text in snapshots.items():
        if hashed not in intact:
            fault = "is missing or unreadable" if text is None else "has been changed"
            yield f"the snapshot {hashed} {fault}"
    for item in report.evidence:
        at = item.location
        if item.snapshot in intact and intact[item.snapshot][at.start : at.end] != item.text:
            yield f"the text of {item.id!r} is not what its snapshot has at that place"
    if len({item.id for item in report.evidence}) < len(report.evidence):
        yield "two pieces of evidence have the same id"
    yield from bad_quotes(report.findings, report.evidence)
    fits = report.status == status_of(report.findings, report.failures)
    if not fits or (report.failures and not report.evidence):
        yield f"the status {report.status!r} does not fit the findings and failures"


def _read(path: Path) -> str | None:
    try:
        return read_bytes(path, MAX_FILE).decode() if path.is_file() else None
    except (OSError, ValueError):
        return None
