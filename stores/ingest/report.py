"""The progress and the report that indexing gives its caller."""

import shlex
from collections import Counter
from collections.abc import Sequence
from itertools import chain, groupby

from msgspec import Struct, field

NOTES_KEPT = 1000
"""The most notes of each kind in a report. Further ones are only counted."""

OTHER_FORMAT = "other format"
_EXTENSIONS_SHOWN = 12


class IndexNote(Struct, frozen=True):
    """Why a file, or the record on one of its lines, was skipped or only partly understood.

    A note about the whole run has an empty `source`.
    """

    source: str
    reason: str
    line: int | None = None

    def __str__(self) -> str:
        place = self.source if self.line is None else f"{self.source}, line {self.line}"
        return f"{place}: {self.reason}" if place else self.reason


class IndexProgress(Struct, frozen=True):
    """`done` of `total` bytes have been read. `source` is the file that was read last."""

    done: int
    total: int
    source: str


class IndexReport(Struct, frozen=True):
    """Counts of documents, and what was left out.

    `skipped` counts the files and records that could not be read, and `reasons` names up to
    1,000. `warned` and `warnings` do the same for problems in what was indexed, such as an
    unreadable date. `ignored` counts files and folders by the rule that excluded them, and
    `other_formats` counts by extension those that no reader takes, commonest first. `remembered`
    has the options of earlier runs that held in this one, with their values.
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
    other_formats: dict[str, int] = field(default_factory=dict)
    remembered: dict[str, tuple[str, ...]] = field(default_factory=dict)


class ReportBuilder:
    """Collects the counts and notes of one indexing run."""

    def __init__(self) -> None:
        self.documents: Counter[str] = Counter()
        self.ignored: Counter[str] = Counter()
        self.other_formats: Counter[str] = Counter()
        self.remembered: dict[str, tuple[str, ...]] = {}
        self.skipped = NoteList()
        self.warnings = NoteList()

    def report(self) -> IndexReport:
        """The totals so far, with notes sorted by file and line."""
        return IndexReport(
            **self.documents,
            skipped=self.skipped.count,
            warned=self.warnings.count,
            reasons=self.skipped.in_order(),
            warnings=self.warnings.in_order(),
            ignored=dict(sorted(self.ignored.items())),
            other_formats=dict(self.other_formats.most_common()),
            remembered=self.remembered,
        )


class NoteList:
    """Counts every note, and keeps `NOTES_KEPT`. One file's many notes do not hide another's."""

    def __init__(self) -> None:
        self.count = 0
        self._kept: dict[str, list[IndexNote]] = {}

    def add(self, source: str, reason: str, line: int | None = None) -> None:
        """Record a note about a file, or about one line of it."""
        self.count += 1
        if self.count <= NOTES_KEPT or self._make_room(source):
            self._kept.setdefault(source, []).append(IndexNote(source, reason, line))

    def in_order(self) -> tuple[IndexNote, ...]:
        """The notes that were kept, sorted by file and line."""
        notes = chain.from_iterable(self._kept.values())
        return tuple(sorted(notes, key=lambda note: (note.source, note.line or 0)))

    def _make_room(self, source: str) -> bool:
        """For a file's first note, drop the last of the file that has the most."""
        if source in self._kept or len(self._kept) == NOTES_KEPT:
            return False
        max(self._kept.values(), key=len).pop()
        return True


def sample_notes(notes: Sequence[IndexNote], limit: int) -> list[IndexNote]:
    """Up to `limit` of a report's notes, in order, taken from each file in turn."""
    files = (enumerate(group) for _, group in groupby(notes, lambda note: note.source))
    turns = [turn for turn, _ in chain.from_iterable(files)]
    return [notes[n] for n in sorted(sorted(range(len(notes)), key=turns.__getitem__)[:limit])]


def passed_over(report: IndexReport) -> str:
    """What was ignored, as in `2 hidden, 3 other format [2 .png, 1 .doc]`. Empty if nothing was."""
    kinds = [f"{count:,} {extension}" for extension, count in report.other_formats.items()]
    if len(kinds) > _EXTENSIONS_SHOWN:
        kinds[_EXTENSIONS_SHOWN:] = ["..."]
    return ", ".join(
        f"{count:,} {reason}" + f" [{', '.join(kinds)}]" * (reason == OTHER_FORMAT)
        for reason, count in report.ignored.items()
    )


def remembered_options(report: IndexReport) -> str:
    """A sentence that names the remembered options as the command line spells them."""
    words = []
    for name, values in report.remembered.items():
        flag = "--" + name.removesuffix("s").replace("_", "-")
        words += [f"{flag} {shlex.quote(value)}" for value in values] or [flag]
    return f"the index remembers {' '.join(words)} (`index --reset` forgets a path's options)"


def reason_for(error: Exception) -> str:
    """A short description of `error`. It omits an `OSError`'s path, which the note has."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    return str(error) or type(error).__name__
