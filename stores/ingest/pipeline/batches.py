"""The blocking half of indexing: parses files into batches of documents."""

import threading
import time
from collections.abc import Generator, Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from frameweave.frames import InputError

from ...backends.rows import check_document
from ...model.documents import Document, Section
from ..discovery.catalog import Catalog, File
from ..discovery.links import Links
from ..formats import RECORD_FORMATS
from ..report import IndexProgress, ReportBuilder, reason_for
from ..structure.rows import NoRecordsError
from .files import read_file
from .ids import record_line
from .options import OptionsByFile, ReadOptions
from .records import read_records

# A batch is one transaction. It ends early when it exceeds either of these.
BATCH_BYTES = 4 << 20
BATCH_SECONDS = 0.5
"""Of processor time. Small batches cost more in all, which a busy machine can least afford."""


class ParsedBatch(NamedTuple):
    """Documents to write in one transaction, and the progress made in reading them."""

    documents: tuple[Document, ...]
    progress: IndexProgress


class BatchReader:
    """Reads a catalog's files. Its methods block, and may be called from any thread.

    A file or record that cannot be read is reported to `tally`, and raises nothing.
    """

    def __init__(self, catalog: Catalog, tally: ReportBuilder, options: OptionsByFile) -> None:
        self.present: set[str] = set()
        """The ids of the files so far that are one document each, changed or not."""
        self.parsed_all = True
        self._options = options
        self._catalog = catalog
        self._tally = tally
        self._links = Links(catalog)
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
            byte_limit, deadline = self._done + BATCH_BYTES, time.thread_time() + BATCH_SECONDS
            for file, document in self._steps:
                progress = IndexProgress(min(self._done, self._total), self._total, file.source)
                if document is not None:
                    documents.append(document)
                    passages += _count_passages(document)
                full = passages >= size or self._done >= byte_limit
                if full or time.thread_time() >= deadline:
                    break
        return None if progress is None else ParsedBatch(tuple(documents), progress)

    def close(self) -> None:
        """Wait for any read in progress, then close the open file."""
        with self._lock:
            self._steps.close()

    def _read_all(self) -> Generator[tuple[File, Document | None], None, None]:
        for file in self._catalog.files:
            end, options = self._done + file.size, self._options.of(file.origin)
            try:
                if file.format in RECORD_FORMATS:
                    yield from self._records(file, options)
                else:
                    yield file, self._file(file, options)
            except NoRecordsError as error:
                self._skip(file, str(error))
            except Exception as error:
                # A parser may raise anything on odd input. One file must not stop the rest.
                kept = "; its last version stays indexed" * (file.origin in self._catalog.known)
                self._skip(file, reason_for(error) + kept)
                self._catalog.keep_indexed(file)
            self._done = end
            yield file, None

    def _records(self, file: File, options: ReadOptions) -> Iterator[tuple[File, Document | None]]:
        start, skipped, found = self._done, self._tally.skipped.count, False
        with open(file.path, "rb") as stream:
            for document in read_records(file, stream, self._tally, options):
                self._done, found = start + stream.tell(), True
                yield file, self._accept(file, document, record_line(document), options)
        if not found and skipped == self._tally.skipped.count:
            self._skip(file, "it holds no records")

    def _file(self, file: File, options: ReadOptions) -> Document | None:
        warn = partial(self._tally.warnings.add, file.source)
        document = read_file(file, self._links, self._catalog.known.get(file.origin), warn, options)
        if document is None:
            self._tally.documents["unchanged"] += 1
            self.present.add(file.name)
            self.parsed_all = False
        elif document.children or document.title:
            return self._accept(file, document, None, options)
        else:
            self._skip(file, "it holds no text")
        return None

    def _accept(
        self, file: File, document: Document, line: int | None, options: ReadOptions
    ) -> Document | None:
        try:
            check_document(document)
        except InputError as error:
            self._skip(file, str(error), line)
            return None
        if file.format not in RECORD_FORMATS:
            self.present.add(file.name)
        language = options.language
        return document if language is None else replace(document, language=language)

    def _skip(self, file: File, reason: str, line: int | None = None) -> None:
        self._tally.skipped.add(file.source, reason, line)


def _count_passages(node: Document | Section) -> int:
    return sum(_count_passages(c) if isinstance(c, Section) else 1 for c in node.children) or 1
