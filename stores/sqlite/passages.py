"""Queries that filter, rank and fetch passages and documents."""

from collections.abc import Collection, Sequence
from sqlite3 import Connection

import msgspec

from ..backend import Scored, State, Totals
from ..documents import Fingerprint
from ..results import Hit
from ..vectors import Space
from ..where import EVERYTHING, Where
from .conditions import Sql, can_look_up
from .encoding import EACH, json_list, match_any, split_path

_FINGERPRINTS = "SELECT doc_id, origin, source, fingerprint FROM documents d"


def state(db: Connection) -> State:
    version, model, dimensions = db.execute(
        "SELECT version, model, dimensions FROM state LEFT JOIN spaces ON spaces.key = space"
    ).fetchone()
    return State(version, None if model is None else Space(model, dimensions))


def select(db: Connection, where: Where, limit: int | None = None) -> list[Scored]:
    sql = Sql(where)
    rows = db.execute(
        f"SELECT p.key, p.document, 0.0 FROM passages p WHERE {sql} ORDER BY p.key LIMIT :limit",
        sql.bind(limit=-1 if limit is None else limit),
    )
    return list(map(Scored._make, rows))


def totals(db: Connection, where: Where) -> Totals:
    sql = Sql(where)
    counts = "count(*), count(DISTINCT document), count(DISTINCT parent), ifnull(sum(length), 0)"
    return Totals(
        *db.execute(f"SELECT {counts} FROM passages p WHERE {sql}", sql.values).fetchone()
    )


def sample(db: Connection, limit: int) -> list[int]:
    rows = db.execute(
        "SELECT key FROM passages WHERE key % 17 = 3 ORDER BY key * 40503 % 65521 LIMIT ?", (limit,)
    )
    return [key for (key,) in rows]


def rank_text(db: Connection, terms: Sequence[str], where: Where, limit: int) -> list[Scored]:
    if not terms:
        return []
    if can_look_up(where):
        sql = Sql(where)
        # Without the plus, SQLite would run the full-text query once for each passage that passes.
        passing = f"AND +rowid IN (SELECT p.key FROM passages p WHERE {sql})"
    else:
        sql = Sql(where, probe=True)
        passing = f"AND EXISTS (SELECT 1 FROM passages p WHERE p.key = found AND {sql})"
    rows = db.execute(
        f"""SELECT key, document, -cost FROM (
                SELECT rowid AS found, bm25(terms) AS cost FROM terms
                WHERE terms MATCH :match {"" if where == EVERYTHING else passing}
                ORDER BY cost, rowid LIMIT :limit
            ) CROSS JOIN passages ON key = found ORDER BY cost, key""",
        sql.bind(match=match_any(terms), limit=limit),
    )
    return list(map(Scored._make, rows))


def hits(db: Connection, keys: Collection[int]) -> dict[int, Hit]:
    rows = db.execute(
        f"""SELECT p.key, d.doc_id, p.key - d.key, d.metadata, b.path,
                   t.text, d.title, d.source, t.start_line, t.end_line, t.page, b.tree_id
            FROM passages p JOIN texts t ON t.key = p.key
            JOIN documents d ON d.key = p.document JOIN branches b ON b.key = p.parent
            WHERE p.key IN {EACH}""",
        (json_list(keys),),
    )
    found = {}
    for key, doc_id, position, metadata, path, *columns in rows:
        columns += (split_path(path), msgspec.json.decode(metadata))
        found[key] = Hit(doc_id, f"{doc_id}#{position}", 0.0, *columns)
    return found


def fingerprints(
    db: Connection, where: Where, *, origin: str | None, after: str, limit: int
) -> list[Fingerprint]:
    sql = Sql(where, probe=True)
    rows = db.execute(
        f"""{_FINGERPRINTS} WHERE doc_id > :after {"" if origin is None else "AND origin = :origin"}
            AND {_has_passage(sql)} ORDER BY doc_id LIMIT :limit""",
        sql.bind(origin=origin, after=after, limit=limit),
    )
    return [Fingerprint(*row) for row in rows]


def fingerprints_of(db: Connection, where: Where, doc_ids: Collection[str]) -> list[Fingerprint]:
    sql = Sql(where, probe=True)
    query = f"{_FINGERPRINTS} WHERE doc_id = :doc_id AND {_has_passage(sql)}"
    found = (db.execute(query, sql.bind(doc_id=doc_id)).fetchone() for doc_id in doc_ids)
    return [Fingerprint(*row) for row in found if row]


def _has_passage(sql: Sql) -> str:
    return f"EXISTS (SELECT 1 FROM passages p WHERE p.document = d.key AND {sql})"
