"""Tracks the document ids seen in one indexing run."""

import sqlite3
from collections.abc import Iterable


class SeenIds:
    """A set of ids in a temporary file, so that memory use does not grow with the records."""

    def __init__(self) -> None:
        # Several worker threads use it, one at a time.
        self._ids = sqlite3.connect("", check_same_thread=False)
        self._ids.execute("CREATE TABLE met (id TEXT PRIMARY KEY, place TEXT) WITHOUT ROWID")

    def claim(self, doc_id: str, place: str) -> str | None:
        """Record `doc_id` as seen at `place` and return None, or return where it was first seen."""
        if self._ids.execute("INSERT OR IGNORE INTO met VALUES (?, ?)", (doc_id, place)).rowcount:
            return None
        return self._place(doc_id)

    def unseen(self, doc_ids: Iterable[str]) -> list[str]:
        """The ids in `doc_ids` that have not been claimed."""
        return [doc_id for doc_id in doc_ids if self._place(doc_id) is None]

    def close(self) -> None:
        """Delete the temporary file."""
        self._ids.close()

    def _place(self, doc_id: str) -> str | None:
        row = self._ids.execute("SELECT place FROM met WHERE id = ?", (doc_id,)).fetchone()
        return None if row is None else str(row[0])
