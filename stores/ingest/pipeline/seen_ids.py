"""The ids that one indexing run has met."""

import sqlite3
from collections.abc import Iterable


class SeenIds:
    """Kept in a temporary file, so that memory stays flat however many records there are."""

    def __init__(self) -> None:
        # Worker threads take turns with it; no two use it at once.
        self._ids = sqlite3.connect("", check_same_thread=False)
        self._ids.execute("CREATE TABLE met (id TEXT PRIMARY KEY, place TEXT) WITHOUT ROWID")

    def claim(self, doc_id: str, place: str) -> str | None:
        """Note where an id was met. If it was met before, say where instead."""
        if self._ids.execute("INSERT OR IGNORE INTO met VALUES (?, ?)", (doc_id, place)).rowcount:
            return None
        return self._place(doc_id)

    def unseen(self, doc_ids: Iterable[str]) -> list[str]:
        return [doc_id for doc_id in doc_ids if self._place(doc_id) is None]

    def close(self) -> None:
        self._ids.close()

    def _place(self, doc_id: str) -> str | None:
        row = self._ids.execute("SELECT place FROM met WHERE id = ?", (doc_id,)).fetchone()
        return None if row is None else str(row[0])
