"""Converts a file in which each row is a document: JSON, JSON Lines, a table or a workbook."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, BinaryIO

import msgspec
from msgspec.structs import replace

from frameweave.frames import InputError

from ...model.documents import Document, Passage
from ..decoding import find_encoding
from ..discovery.catalog import File, record_fingerprint
from ..readers import load_reader
from ..report import NoteList, ReportBuilder, reason_for
from ..structure.fields import (
    LATITUDES,
    LONGITUDES,
    RECORD_DATES,
    Warn,
    as_id,
    take,
    take_facts,
    with_known_names,
)
from ..structure.rows import ID_NAMES, KNOWN_NAMES, TEXT_NAMES, RecordRow, RowProblem
from ..structure.sections import TITLE_LIMIT
from ..structure.selection import leaves
from ..structure.splitting import split_text
from .files import digest
from .front_matter import file_names
from .options import ReadOptions

_NUMERAL = re.compile(r"-?\d+(\.\d+)?")
_FIELDS_WATCHED = 1000
_NUMBER_LIST_LIMIT = 64
"""A longer list of numbers is a vector or a shape, which nobody reads."""
_IDS = frozenset((*ID_NAMES, "cites"))


def read_records(
    file: File, stream: BinaryIO, tally: ReportBuilder, options: ReadOptions
) -> Iterator[Document]:
    """Yield each row's document, one row in memory at a time. Bad rows are reported to `tally`.

    Raises:
        InputError: the file as a whole is not valid in its format.
    """
    table_of: dict[str, str] = {}
    for table, rows in _tables(file, stream, tally, options):
        for record in _RecordConverter(file, tally, options, table).convert(rows):
            # Two tables of one file may have the same id.
            if table and table_of.setdefault(record.doc_id, table) != table:
                record = replace(record, doc_id=f"{file.name}/{table}#{record.doc_id}")
            yield record


def _tables(
    file: File, stream: BinaryIO, tally: ReportBuilder, options: ReadOptions
) -> Iterator[tuple[str, Iterable[RecordRow | RowProblem]]]:
    """The rows of each sheet or array, by its name. The name is empty if it tells nothing."""
    reader = load_reader(file.format)
    if file.format == "workbook":
        yield from reader.sheets(stream)
        return
    encoding = find_encoding(stream, options.encoding, partial(tally.warnings.add, file.source))
    if file.format == "json_array":
        yield from reader.tables(stream, encoding)
    else:
        yield "", reader.rows(stream, encoding)


class _RecordConverter:
    """Turns the rows of one table into documents, and numbers those that have no id."""

    def __init__(self, file: File, tally: ReportBuilder, options: ReadOptions, table: str) -> None:
        in_table = [table] if table else []
        self._file = file
        self._name = "/".join((file.name, *in_table))
        self._label = f"sheet {table}: " if table and file.format == "workbook" else ""
        self._options = options
        self._selection = selection = options.fields
        self._names = () if selection.is_narrowed else (*file_names(file.source), *in_table)
        self._tally = tally
        self._folders = (*filter(None, file.name.split("/")), *in_table)
        self._count = 0
        self._has_ids = False
        self._warned: set[str] = set()
        self._numeric: dict[str, bool] = {}

    def convert(self, rows: Iterable[RecordRow | RowProblem]) -> Iterator[Document]:
        for row in rows:
            if isinstance(row, RowProblem):
                notes = self._tally.skipped if row.fatal else self._tally.warnings
                self._note(notes, row.line, row.reason)
                continue
            try:
                yield self.document(row)
            except (InputError, RecursionError) as error:
                self._note(self._tally.skipped, row.start_line, reason_for(error))

    def _note(self, notes: NoteList, line: int, reason: str) -> None:
        notes.add(self._file.source, self._label + reason, line)

    def document(self, row: RecordRow) -> Document:
        warn = partial(self._note, self._tally.warnings, row.start_line)
        self._count += 1
        fields = with_known_names(self._selection.without_excluded(row.fields), KNOWN_NAMES)
        fields = _composed(fields)
        given_id = self._id(fields, warn)
        doc_id = given_id or f"{self._name}:{self._count}"
        title = " ".join(self._take_text(fields, "title", "name").split())
        text = self._take_text(fields, "text")
        for name in TEXT_NAMES:
            if fields.get(name, 0) in (None, ""):
                del fields[name]
        lines, keywords = self._other_fields(fields, row, warn)
        if given_id and any(map(self._selection.is_searched, ID_NAMES)):
            keywords.append(given_id)
        if isinstance(nested := fields.get("metadata"), dict):
            del fields["metadata"]
            present = {name: value for name, value in fields.items() if value is not None}
            fields |= with_known_names(nested, KNOWN_NAMES) | present
        facts = take_facts(fields, RECORD_DATES, warn, row.date_order)
        self._check_types(fields, warn)
        parts = split_text("\n".join((text, *lines)))
        content = msgspec.json.encode((row, fields, self._folders))
        return Document(
            doc_id,
            tuple(Passage(part, row.start_line, row.end_line) for part in parts),
            title=title,
            facts=tuple(facts),
            metadata=fields,
            source=self._file.source,
            path=(*self._folders, title[:TITLE_LIMIT] or doc_id),
            origin=self._file.origin,
            fingerprint=record_fingerprint(digest(content, self._options.fingerprint), self._file),
            keywords=tuple(keywords),
        )

    def _id(self, fields: dict[str, Any], warn: Warn) -> str | None:
        given = take(fields, *ID_NAMES)
        if isinstance(given, dict) and given.keys() == {"$oid"}:
            given = given["$oid"]
        if given is None:
            name = self._name
            if self._has_ids or not fields.keys().isdisjoint(ID_NAMES):
                warn(f"it has no id; indexed as {name}:{self._count}")
            else:
                self._once(warn, f"rows with no _id or id are numbered, as in {name}:1")
            return None
        self._has_ids = True
        if (doc_id := as_id(given)) is None:
            raise InputError(f"the id must be text or a number, not {str(given)[:40]}")
        return doc_id

    def _take_text(self, fields: dict[str, Any], *names: str) -> str:
        """Remove and return the first of these that is searched and is plain text, or else ""."""
        for name in names:
            if (text := _as_text(fields.get(name))) and self._selection.is_searched(name):
                del fields[name]
                return text
        return ""

    def _other_fields(
        self, fields: dict[str, Any], row: RecordRow, warn: Warn
    ) -> tuple[list[str], list[str]]:
        """A `name: value` line for each searched field, and keywords for those in metadata."""
        lines, keywords = [], list(self._names)
        for name, values in leaves(fields):
            own_name = name.removeprefix("metadata.")
            if own_name == "cites" or not self._selection.is_searched(name):
                continue
            if len(values) > _NUMBER_LIST_LIMIT and not any(isinstance(v, str) for v in values):
                self._once(warn, f"{name} is a long list of numbers, which is not searched")
                continue
            value = ", ".join(map(str, values)).replace("\r\n", "\n")
            if own_name != name:
                keywords.append(value)
                continue
            written = row.written.get(name, value)
            lines.append(f"{name}: {written}")
            # `1,200` is found by `1200` too.
            if (whole := value.partition(".")[0]).lower() not in written.lower():
                keywords.append(whole)
        if row.caption and not self._selection.is_narrowed:
            lines.append(f"caption: {row.caption}")
        return lines, keywords

    def _check_types(self, fields: dict[str, Any], warn: Warn) -> None:
        """Warn of a field that mixes `12` and `"12"`, which filters treat as different."""
        for name, value in fields.items():
            if name in LATITUDES + LONGITUDES:
                continue  # Those that cannot be read stay text, and have had their warning.
            numeric = type(value) in (int, float)
            if numeric or (type(value) is str and _NUMERAL.fullmatch(value)):
                if len(self._numeric) < _FIELDS_WATCHED:
                    self._numeric.setdefault(name, numeric)
                if self._numeric.get(name, numeric) != numeric:
                    self._once(warn, f"{name} holds numbers, and in some rows numbers in quotes")

    def _once(self, warn: Warn, reason: str) -> None:
        if reason not in self._warned:
            self._warned.add(reason)
            warn(reason)


def _as_text(value: object) -> str:
    """Text, a number or a list of paragraphs as text. Anything else gives ""."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n\n".join(value)
    return "" if isinstance(value, list | dict | None) else str(value).replace("\r\n", "\n")


def _composed(value: Any) -> Any:
    """Join the accents that macOS splits off, except in ids, which must stay as written."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    if isinstance(value, list):
        return list(map(_composed, value))
    if isinstance(value, dict):
        return {_composed(k): v if k in _IDS else _composed(v) for k, v in value.items()}
    return value
