"""The FTS5 table that held the terms in format 1: searching it as it is, and upgrading it."""

from collections.abc import Iterator, Sequence
from sqlite3 import Connection

import numpy as np

from ...model.bm25 import SCALE
from ..rows import TITLE_REPEATS
from . import segments
from .blocks import Analysed
from .matches import Matches
from .term_index import Occurrences, TermIndex


class Fts5Index(TermIndex):
    """For a process that may not upgrade the file. A passage's slot is its key."""

    def __init__(self, last_key: int) -> None:
        self.keys = np.arange(last_key + 1)

    def match(self, db: Connection, terms: Sequence[str]) -> Matches:
        # FTS5 would split a term at a colon. No term of format 1 has one, and none has a quote.
        match = " OR ".join(f'"{term}"' for term in terms if ":" not in term) or '""'
        query = "SELECT rowid, -bm25(terms) FROM terms WHERE terms MATCH ?"
        found = np.fromiter(db.execute(query, (match,)), [("key", np.int64), ("score", float)])
        return Matches(self.keys, [(found["key"], found["score"] * SCALE)])

    def occurrences(self, db: Connection, term: str) -> Occurrences:
        query = f"""SELECT doc, sum(col = 'titles') / {TITLE_REPEATS}, sum(col = 'body')
            FROM term_instances WHERE term = ? GROUP BY doc"""
        return Occurrences(*np.fromiter(db.execute(query, (term,)), (np.int64, 3)).T)

    def vocabulary(self, db: Connection, prefix: str) -> Iterator[str]:
        query = "SELECT DISTINCT term FROM term_instances WHERE term >= ? AND term < ?"
        return (term for (term,) in db.execute(query, (prefix, prefix + "\U0010ffff")))


def move_terms(db: Connection) -> None:
    """Move the stored terms into segments, and drop the FTS5 tables."""
    rows = db.execute("SELECT rowid, titles, body FROM terms ORDER BY rowid")
    segments.add(db, ((key, _analysed(titles, body)) for key, titles, body in rows))
    db.execute("DROP TABLE term_instances")
    db.execute("DROP TABLE terms")
    # Slots have changed, and a reader in another process may remember some.
    db.execute("UPDATE state SET version = version + 1")


def _analysed(titles: str, body: str) -> Analysed:
    repeated = titles.split()
    return repeated[: len(repeated) // TITLE_REPEATS], body.split()
