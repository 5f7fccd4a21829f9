"""Queries of the full-text index."""

from collections.abc import Sequence
from sqlite3 import Connection

from ..protocol import Posting, Scored
from ..rows import TITLE_REPEATS
from ..where import EVERYTHING, Where
from .conditions import SqliteBuilder, can_look_up, match_query


def rank_text(db: Connection, terms: Sequence[str], where: Where, limit: int) -> list[Scored]:
    """Implement `Snapshot.rank_text` with FTS5's built-in BM25."""
    if not terms:
        return []
    if can_look_up(where):
        sql = SqliteBuilder(where)
        # Without the plus, SQLite would run the full-text query once for each passage that passes.
        passing = f"AND +rowid IN (SELECT p.key FROM passages p WHERE {sql})"
    else:
        sql = SqliteBuilder(where, probe=True)
        passing = f"AND EXISTS (SELECT 1 FROM passages p WHERE p.key = found AND {sql})"
    rows = db.execute(
        f"""SELECT key, document, -cost FROM (
                SELECT rowid AS found, bm25(terms) AS cost FROM terms
                WHERE terms MATCH {sql.value(match_query(terms, " OR "))}
                {"" if where == EVERYTHING else passing}
                ORDER BY cost, rowid LIMIT {sql.value(limit)}
            ) CROSS JOIN passages ON key = found ORDER BY cost, key""",
        sql.values,
    )
    return list(map(Scored._make, rows))


def postings(db: Connection, term: str, where: Where) -> list[Posting]:
    """Implement `Snapshot.postings` from FTS5's table of term instances."""
    sql = SqliteBuilder(where, probe=True)
    rows = db.execute(
        f"""SELECT p.key, in_titles / {TITLE_REPEATS}, times - in_titles,
                   p.length, p.parent, section.length
            FROM (
                SELECT doc, sum(col = 'titles') AS in_titles, count(*) AS times
                FROM term_instances WHERE term = {sql.value(term)} GROUP BY doc
            ) CROSS JOIN passages p ON p.key = doc
            CROSS JOIN branches section ON section.key = p.parent WHERE {sql}""",
        sql.values,
    )
    return list(map(Posting._make, rows))
