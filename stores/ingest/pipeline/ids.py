"""Gives each record an id that no other document has."""

import pickle
import sqlite3
import threading
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from ...model.documents import Document, Fingerprint
from ..discovery.catalog import Catalog, File
from ..formats import RECORD_FORMATS
from ..report import ReportBuilder


class RecordIds:
    """The ids of one run's records. Its methods block, and may be called from any thread.

    A record keeps its own id unless another file has it, and is then `FILE#ID`. The file that has
    an id in the index keeps it for as long as it has that record, since the host may refer to it.
    """

    def __init__(self, catalog: Catalog, tally: ReportBuilder) -> None:
        self._catalog = catalog
        self._tally = tally
        self._files = {f.origin: f for f in catalog.files if f.format in RECORD_FORMATS}
        self._file_ids = {f.name for f in catalog.files if f.format not in RECORD_FORMATS}
        self._warned: set[str] = set()
        # A temporary file, so that memory use does not grow with the number of records.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.execute("CREATE TABLE seen (id TEXT PRIMARY KEY, file TEXT, line) WITHOUT ROWID")
        self._db.execute("CREATE TABLE waiting (record BLOB)")
        # A cancelled task leaves its thread running, and `close` has to wait for that.
        self._lock = threading.Lock()

    def assign(
        self, documents: Iterable[Document], stored: Mapping[str, Fingerprint], all_read: bool
    ) -> list[Document]:
        """The documents under their final ids. A record that repeats one of its file is reported.

        Until `all_read`, a record is held back if another file of this run had its id last time:
        the record may have moved from there, or the two may share the id.
        """
        with self._lock:
            placed = (self._place(new, stored.get(new.doc_id), all_read) for new in documents)
            return [document for document in placed if document is not None]

    def take_waiting(self, limit: int) -> list[Document]:
        """Remove and return the first records that `assign` held back."""
        first = "SELECT rowid, record FROM waiting ORDER BY rowid LIMIT ?"
        with self._lock:
            if rows := self._db.execute(first, (limit,)).fetchall():
                self._db.execute("DELETE FROM waiting WHERE rowid <= ?", (rows[-1][0],))
        return [pickle.loads(record) for _, record in rows]

    def unseen(self, doc_ids: Iterable[str]) -> list[str]:
        """Those of `doc_ids` that no record has been given."""
        with self._lock:
            return [doc_id for doc_id in doc_ids if self._holder(doc_id) is None]

    def close(self) -> None:
        """Wait for any call in progress, then delete the temporary file."""
        with self._lock:
            self._db.close()

    def _place(self, new: Document, old: Fingerprint | None, all_read: bool) -> Document | None:
        if (file := self._files.get(new.origin)) is None:
            return new
        is_free = new.doc_id not in self._file_ids
        if old is not None and old.origin != new.origin:
            if old.origin in self._files and not all_read:
                self._db.execute("INSERT INTO waiting VALUES (?)", (pickle.dumps(new),))
                return None
            is_free &= self._catalog.replaces(old.origin)
        if is_free and self._claim(new.doc_id, file, new):
            return new
        holder = self._holder(new.doc_id)
        if holder is None or holder[0] != file.name:
            qualified = f"{file.name}#{new.doc_id}"
            if self._claim(qualified, file, new):
                self._warn_once(file, new, qualified)
                return replace(new, doc_id=qualified)
            holder = self._holder(qualified)
        assert holder is not None
        reason = f"the id {new.doc_id!r} is taken by {holder[0]}, line {holder[1]}"
        self._tally.skipped.add(file.source, reason, record_line(new))
        return None

    def _claim(self, doc_id: str, file: File, record: Document) -> bool:
        row = (doc_id, file.name, record_line(record))
        return bool(self._db.execute("INSERT OR IGNORE INTO seen VALUES (?, ?, ?)", row).rowcount)

    def _holder(self, doc_id: str) -> tuple[str, int] | None:
        found = self._db.execute("SELECT file, line FROM seen WHERE id = ?", (doc_id,))
        return next(found, None)

    def _warn_once(self, file: File, record: Document, qualified: str) -> None:
        if file.origin not in self._warned:
            self._warned.add(file.origin)
            reason = f"ids that another file has too are given this file's name, as in {qualified}"
            self._tally.warnings.add(file.source, reason, record_line(record))


def record_line(record: Document) -> int | None:
    """The line of its file on which a record starts."""
    return getattr(record.children[0], "start_line", None)
