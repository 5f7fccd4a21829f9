"""What indexing tells its caller."""

from collections import Counter

from msgspec import Struct, field

NOTES_KEPT = 1000
"""The most notes of each kind in a report. Further ones are only counted."""


class IndexNote(Struct, frozen=True):
    """Why a file, or the record on one of its lines, was skipped or only partly understood."""

    source: str
    reason: str
    line: int | None = None

    def __str__(self) -> str:
        place = self.source if self.line is None else f"{self.source}, line {self.line}"
        return f"{place}: {self.reason}"


class IndexProgress(Struct, frozen=True):
    """`done` of `total` bytes have been dealt with, most recently those of `source`."""

    done: int
    total: int
    source: str


class IndexReport(Struct, frozen=True):
    """Counts of documents, and what was left out.

    `skipped` counts the files and records that could not be read, and `reasons` names them.
    `warned` and `warnings` do the same for doubts about what was indexed, such as a date that
    could not be read. `ignored` counts the files and folders passed over by rule.
    """

    added: int = 0
    changed: int = 0
    removed: int = 0
    unchanged: int = 0
    skipped: int = 0
    warned: int = 0
    reasons: tuple[IndexNote, ...] = ()
    warnings: tuple[IndexNote, ...] = ()
    ignored: dict[str, int] = field(default_factory=dict)


class ReportBuilder:
    """A report in the making."""

    def __init__(self) -> None:
        self.documents: Counter[str] = Counter()
        self.ignored: Counter[str] = Counter()
        self.skipped = NoteList()
        self.warnings = NoteList()

    def report(self) -> IndexReport:
        return IndexReport(
            **self.documents,
            skipped=self.skipped.count,
            warned=self.warnings.count,
            reasons=self.skipped.in_order(),
            warnings=self.warnings.in_order(),
            ignored=dict(sorted(self.ignored.items())),
        )


class NoteList:
    def __init__(self) -> None:
        self.count = 0
        self._kept: list[IndexNote] = []

    def add(self, source: str, reason: str, line: int | None = None) -> None:
        self.count += 1
        if self.count <= NOTES_KEPT:
            self._kept.append(IndexNote(source, reason, line))

    def in_order(self) -> tuple[IndexNote, ...]:
        return tuple(sorted(self._kept, key=lambda note: (note.source, note.line or 0)))


def reason_for(error: Exception) -> str:
    """An error in a few words, without the path that the note gives already."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    return str(error) or type(error).__name__
