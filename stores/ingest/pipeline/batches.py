"""The blocking half of indexing: parses files into batches of documents."""

import sqlite3
import threading
import time
from collections.abc import Generator, Iterator
from functools import partial

from frameweave.frames import Frame, InputError

from ...backends.rows import check_document
from ...model.documents import Document, Passage, place_passages
from ..discovery.catalog import Catalog, File
from ..discovery.links import Links
from ..formats import RECORD_FORMATS
from ..report import IndexProgress, ReportBuilder, reason_for
from .files import read_file
from .records import read_records

# A batch is one transaction. It ends early when it exceeds either of these.
BATCH_BYTES = 4 << 20
BATCH_SECONDS = 0.5


class ParsedBatch(Frame, frozen=True):
    """Documents to write in one transaction, and the progress made in reading them."""

    documents: tuple[Document, ...]
    progress: IndexProgress


class BatchReader:
    """Reads a catalog's files. Its methods block, and may be called from any thread.

    A file or record that cannot be read is reported to `tally`, and raises nothing.
    """

    def __init__(self, catalog: Catalog, tally: ReportBuilder, encoding: str | None) -> None:
        self._encoding = encoding
        self._catalog = catalog
        self._tally = tally
        self._links = Links(catalog)
        # Ids go in a temporary file, so that memory use does not grow with the number of records.
        self._seen = sqlite3.connect("", check_same_thread=False)
        self._seen.execute("CREATE TABLE seen (id TEXT PRIMARY KEY, place TEXT) WITHOUT ROWID")
        self._total = sum(file.size for file in catalog.files)
        self._steps = self._read_all()
        self._done = 0
        # A cancelled task leaves its thread reading, and `close` has to wait for that.
        self._lock = threading.Lock()

    def next_batch(self, size: int) -> ParsedBatch | None:
        """Documents with about `size` passages in all, or None when every file has been read."""
        documents: list[Document] = []
        progress, passages = None, 0
        with self._lock:
            byte_limit, deadline = self._done + BATCH_BYTES, time.monotonic() + BATCH_SECONDS
            for file, document in self._steps:
                progress = IndexProgress(min(self._done, self._total), self._total, file.source)
                if document is not None:
                    documents.append(document)
                    passages += _count_passages(document)
                full = passages >= size or self._done >= byte_limit
                if full or time.monotonic() >= deadline:
                    break
        return None if progress is None else ParsedBatch(tuple(documents), progress)

    def unseen(self, doc_ids: list[str]) -> list[str]:
        """The ids in `doc_ids` that no file read so far has produced."""
        with self._lock:
            return [doc_id for doc_id in doc_ids if self._seen_at(doc_id) is None]

    def close(self) -> None:
        """Wait for any read in progress, then close the open file and the table of seen ids."""
        with self._lock:
            self._steps.close()
            self._seen.close()

    def _read_all(self) -> Generator[tuple[File, Document | None], None, None]:
        for file in self._catalog.files:
            end = self._done + file.size
            try:
                if file.format in RECORD_FORMATS:
                    yield from self._records(file)
                else:
                    yield file, self._file(file)
            except Exception as error:
                # A parser may raise anything on odd input. One file must not stop the rest.
                kept = "; its last version stays indexed" * (file.origin in self._catalog.known)
                self._skip(file, reason_for(error) + kept)
                self._catalog.keep_indexed(file)
            self._done = end
            yield file, None

    def _records(self, file: File) -> Iterator[tuple[File, Document | None]]:
        start, skipped, found = self._done, self._tally.skipped.count, False
        with open(file.path, "rb") as stream:
            for document in read_records(file, stream, self._tally, self._encoding):
                self._done, found = start + stream.tell(), True
                yield file, document and self._accept(file, document, record_line(document))
        if not found and skipped == self._tally.skipped.count:
            self._skip(file, "it holds no records")

    def _file(self, file: File) -> Document | None:
        warn = partial(self._tally.warnings.add, file.source)
        document = read_file(
            file, self._links, self._catalog.known.get(file.origin), warn, self._encoding
        )
        if document is None:
            self._tally.documents["unchanged"] += self._claim(file, file.name, None)
        elif document.children or document.title:
            return self._accept(file, document, None)
        else:
            self._skip(file, "it holds no text")
        return None

    def _accept(self, file: File, document: Document, line: int | None) -> Document | None:
        try:
            check_document(document)
        except InputError as error:
            self._skip(file, str(error), line)
            return None
        return document if self._claim(file, document.doc_id, line) else None

    def _claim(self, file: File, doc_id: str, line: int | None) -> bool:
        """Reserve `doc_id`. If an earlier document has it, report that and return False."""
        place = f"{file.name}, line {line}" if line else file.name
        if self._seen.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", (doc_id, place)).rowcount:
            return True
        self._skip(file, f"the id {doc_id!r} is taken by {self._seen_at(doc_id)}", line)
        return False

    def _seen_at(self, doc_id: str) -> str | None:
        row = self._seen.execute("SELECT place FROM seen WHERE id = ?", (doc_id,)).fetchone()
        return None if row is None else str(row[0])

    def _skip(self, file: File, reason: str, line: int | None = None) -> None:
        self._tally.skipped.add(file.source, reason, line)


def record_line(record: Document) -> int | None:
    """The line of its file on which a record starts."""
    return getattr(record.children[0], "start_line", None)


def _count_passages(document: Document) -> int:
    if all(type(child) is Passage for child in document.children):
        return len(document.children) or 1
    return sum(1 for _ in place_passages(document))
