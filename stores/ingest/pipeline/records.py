"""Converts a file in which each row is a document: JSON Lines or CSV."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

import msgspec

from frameweave.frames import InputError

from ...model.documents import Document, Passage
from ..decoding import find_encoding
from ..discovery.catalog import File
from ..readers import load_reader
from ..report import ReportBuilder
from ..structure.fields import RECORD_DATES, Warn, as_id, take, take_facts, with_known_names
from ..structure.rows import ID_NAMES, KNOWN_NAMES, TEXT_NAMES, RecordRow, RowProblem
from ..structure.sections import TITLE_LIMIT
from ..structure.splitting import split_text
from .files import digest

_NUMERAL = re.compile(r"-?\d+(\.\d+)?")
_FIELDS_WATCHED = 1000


def read_records(
    file: File, stream: BinaryIO, tally: ReportBuilder, encoding: str | None
) -> Iterator[Document]:
    """Yield each row's document, one row in memory at a time. Bad rows are reported to `tally`.

    Raises:
        InputError: the file as a whole is not valid in its format.
    """
    converter = _RecordConverter(file, tally)
    if file.format in ("jsonl", "table"):
        encoding = find_encoding(stream, encoding, partial(tally.warnings.add, file.source))
    for row in load_reader(file.format).rows(stream, encoding):
        if isinstance(row, RowProblem):
            notes = tally.skipped if row.fatal else tally.warnings
            notes.add(file.source, row.reason, row.line)
            continue
        try:
            yield converter.document(row)
        except InputError as error:
            tally.skipped.add(file.source, str(error), row.start_line)


class _RecordConverter:
    """Turns the rows of one file into documents, and numbers those that have no id."""

    def __init__(self, file: File, tally: ReportBuilder) -> None:
        self._file = file
        self._tally = tally
        self._folders = tuple(filter(None, file.name.split("/")))
        self._count = 0
        self._has_ids = False
        self._warned: set[str] = set()
        self._numeric: dict[str, bool] = {}

    def document(self, row: RecordRow) -> Document:
        warn = partial(self._tally.warnings.add, self._file.source, line=row.start_line)
        self._count += 1
        fields = with_known_names(row.fields, KNOWN_NAMES)
        doc_id = self._id(fields, warn)
        title, text = self._title_and_text(fields, warn)
        if isinstance(nested := fields.get("metadata"), dict):
            del fields["metadata"]
            present = {name: value for name, value in fields.items() if value is not None}
            fields |= with_known_names(nested, KNOWN_NAMES) | present
        facts = take_facts(fields, RECORD_DATES, warn, row.date_order)
        self._check_types(fields, warn)
        passages = tuple(Passage(part, row.start_line, row.end_line) for part in split_text(text))
        return Document(
            doc_id,
            passages,
            title=title,
            facts=tuple(facts),
            metadata=fields,
            source=self._file.source,
            path=(*self._folders, title[:TITLE_LIMIT] or doc_id),
            origin=self._file.origin,
            fingerprint=digest(msgspec.json.encode((row, fields, self._folders))),
        )

    def _id(self, fields: dict[str, Any], warn: Warn) -> str:
        given = take(fields, *ID_NAMES)
        if isinstance(given, dict) and given.keys() == {"$oid"}:
            given = given["$oid"]
        if given is None:
            name = self._file.name
            if self._has_ids or not fields.keys().isdisjoint(ID_NAMES):
                warn(f"it has no id; indexed as {name}:{self._count}")
            else:
                self._once(warn, f"rows with no _id or id are numbered, as in {name}:1")
            return f"{name}:{self._count}"
        self._has_ids = True
        if (doc_id := as_id(given)) is None:
            raise InputError(f"the id must be text or a number, not {str(given)[:40]}")
        return doc_id

    def _title_and_text(self, fields: dict[str, Any], warn: Warn) -> tuple[str, str]:
        if fields.keys().isdisjoint(TEXT_NAMES):
            self._once(warn, "rows with no text, title or name are searched by their other fields")
            return "", "\n".join(f"{k}: {v}" for k, v in fields.items() if isinstance(v, str))
        title = " ".join(_as_text("title", take(fields, "title", "name")).split())
        text = _as_text("text", take(fields, "text"))
        for name in TEXT_NAMES:
            if fields.get(name, 0) in (None, ""):
                del fields[name]
        return title, text

    def _check_types(self, fields: dict[str, Any], warn: Warn) -> None:
        """Warn of a field that mixes `12` and `"12"`, which filters treat as different."""
        for name, value in fields.items():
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


def _as_text(name: str, value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n\n".join(value)
    if isinstance(value, list | dict):
        raise InputError(f"{name} must be text, not {str(value)[:40]}")
    return "" if value is None else str(value).replace("\r\n", "\n")
