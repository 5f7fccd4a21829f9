"""Changes to documents and vectors. Each function is the body of one transaction.

The public functions implement the `Backend` methods of the same names.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from sqlite3 import Connection

from ...model.vectors import Space, Vector, check_space
from ..rows import DocumentRows
from ..sql.batch import RowBatch, TableRow, folders_of
from . import segments
from .inserts import insert_rows
from .vectors import state


def put(
    db: Connection,
    documents: Sequence[DocumentRows],
    space: Space | None,
    vectors: Sequence[Vector],
) -> None:
    if space is not None:
        check_space(state(db).space, *space)
        db.execute("UPDATE state SET space = ?", (_space_key(db, space),))
    folders = _remove(db, (rows.document.doc_id for rows in documents))
    keys = _insert(db, documents)
    _prune(db, folders)
    if space is not None:
        put_vectors(db, space, dict(zip(keys, vectors, strict=True)))


def delete(db: Connection, doc_ids: Collection[str]) -> int:
    if folders := _remove(db, doc_ids):
        _prune(db, folders)
        segments.compact(db)
        db.execute("UPDATE state SET version = version + 1")
    return len(folders)


def put_vectors(db: Connection, space: Space, vectors: Mapping[int, Vector]) -> None:
    space_key = _space_key(db, space)
    db.executemany(
        "INSERT OR REPLACE INTO vectors SELECT key, ?, ? FROM passages WHERE key = ?",
        ((space_key, vector.tobytes(), key) for key, vector in vectors.items()),
    )
    db.execute("UPDATE state SET version = version + 1 WHERE space = ?", (space_key,))


def use_space(db: Connection, space: Space) -> None:
    key = (_space_key(db, space),)
    db.execute("UPDATE state SET version = version + 1, space = ?1 WHERE space IS NOT ?1", key)
    if db.execute("DELETE FROM spaces WHERE key != ?", key).rowcount:
        db.execute("DELETE FROM vectors WHERE space != ?", key)


def _space_key(db: Connection, space: Space) -> int:
    db.execute("INSERT OR IGNORE INTO spaces (model, dimensions) VALUES (?, ?)", space)
    found = db.execute("SELECT key FROM spaces WHERE model = ? AND dimensions = ?", space)
    return int(found.fetchone()[0])


def _remove(db: Connection, doc_ids: Iterable[str]) -> list[int]:
    """Delete those that exist, and return the folder of each."""
    find = "SELECT key, last_key, parent FROM documents JOIN branches USING (key) WHERE doc_id = ?"
    found = sorted(row for doc_id in doc_ids for row in db.execute(find, (doc_id,)))
    spans = [row[:2] for row in found]
    keys = [row[:1] for row in found]
    passages = "SELECT key FROM passages WHERE document = ?"
    segments.remove(db, [own for key in keys for (own,) in db.execute(passages, key)])
    db.executemany("DELETE FROM vectors WHERE passage BETWEEN ? AND ?", spans)
    for table in ("texts", "passages", "branches", "documents"):
        db.executemany(f"DELETE FROM {table} WHERE key BETWEEN ? AND ?", spans)
    db.executemany(
        "DELETE FROM places WHERE fact IN (SELECT key FROM facts WHERE document = ?)", keys
    )
    for table in ("facts", "fields"):
        db.executemany(f"DELETE FROM {table} WHERE document = ?", keys)
    return [row[2] for row in found]


def _prune(db: Connection, folders: Iterable[int]) -> None:
    """Drop each of these folders that is now empty, and then those above it."""
    for key in set(folders):
        while row := db.execute(
            """SELECT parent FROM branches WHERE key = ?1
               AND NOT EXISTS (SELECT 1 FROM branches WHERE parent = ?1)""",
            (key,),
        ).fetchone():
            db.execute("DELETE FROM branches WHERE key = ?", (key,))
            (key,) = row


def _insert(db: Connection, documents: Sequence[DocumentRows]) -> Collection[int]:
    """Return the keys of the passages, in order."""
    find = "SELECT key, trail FROM branches WHERE node_id = ? AND tree_id = ?"
    folders = {name: row for name in folders_of(documents) for row in db.execute(find, name)}
    batch = RowBatch(documents, db.execute("SELECT last_key FROM state").fetchone()[0], folders)
    (first,) = db.execute("SELECT ifnull(max(key), 0) + 1 FROM facts").fetchone()
    facts = [(key, *fact) for key, fact in enumerate(batch.facts, first)]
    tables: dict[str, list[TableRow]] = {
        **batch.tables,
        "fields": [(key, name, b"" if v is None else v) for key, name, v in batch.fields],
        "facts": facts,
        "places": [(fact[0], *_edges(*fact[-4:])) for fact in facts if fact[-1] is not None],
    }
    for table, rows in tables.items():
        insert_rows(db, table, rows)
    segments.add(db, ((key, (row.titles, row.body)) for key, row in batch.passages.items()))
    db.execute("UPDATE state SET version = version + 1, last_key = ?", (batch.last_key,))
    return batch.passages.keys()


def _edges(min_x: float, min_y: float, max_x: float, max_y: float) -> tuple[float, ...]:
    if min_x > max_x:
        min_x, max_x = -180, 180
    # The R*Tree rounds to 32 bits, and takes a tiny number to 0; so leave a margin.
    return (min_x - 1e-6, max_x + 1e-6, min_y - 1e-6, max_y + 1e-6)
