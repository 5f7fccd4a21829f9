"""Changes to documents and vectors. Each function is the body of one transaction."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from sqlite3 import Connection

from ..documents import Fact
from ..rows import TITLE_REPEATS, BranchRow, DocumentRows
from ..vectors import Space, Vector, check_space
from .encoding import join_path, span
from .passages import state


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
    batch = _Batch(db)
    keys = [key for rows in documents for key in batch.add(rows)]
    batch.write()
    _prune(db, folders)
    if space is not None:
        put_vectors(db, space, dict(zip(keys, vectors, strict=True)))


def delete(db: Connection, doc_ids: Collection[str]) -> int:
    if folders := _remove(db, doc_ids):
        _prune(db, folders)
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
    # FTS5 flushes at every statement that could change several rows, so name each row.
    passages = "SELECT key FROM passages WHERE document = ?"
    rows = [row for key in keys for row in db.execute(passages, key)]
    db.executemany("DELETE FROM terms WHERE rowid = ?", rows)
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


class _Batch:
    """Gives out keys and gathers rows, so that each table is written by one call."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._rows: defaultdict[str, list[tuple[object, ...]]] = defaultdict(list)
        self._folders: dict[tuple[str, str], tuple[int, str]] = {}
        self._last_key: int = db.execute("SELECT last_key FROM state").fetchone()[0]
        self._last_fact: int = db.execute("SELECT ifnull(max(key), 0) FROM facts").fetchone()[0]

    def add(self, rows: DocumentRows) -> list[int]:
        """Return the keys of the document's passages."""
        doc = rows.document
        depth = len(doc.path)
        placed: dict[str | None, tuple[int | None, str]] = {None: (None, "")}
        for branch in rows.branches[:depth]:
            placed[branch.node_id] = self._folder(doc.tree_id, branch, placed[branch.parent_id])
        key = self._last_key + 1
        self._last_key = key + rows.passages[-1].position
        for branch in rows.branches[depth:]:
            above = placed[branch.parent_id]
            placed[branch.node_id] = self._branch(
                key + branch.position, key, doc.tree_id, branch, above
            )
        about = (doc.origin, doc.fingerprint, doc.source, doc.title, rows.metadata)
        self._rows["documents"].append((key, self._last_key, doc.doc_id, depth, *about))
        self._rows["fields"] += [(key, name, b"" if v is None else v) for name, v in rows.fields]
        for fact in doc.facts:
            self._fact(key, fact)
        for row in rows.passages:
            own, text = key + row.position, row.passage
            self._rows["passages"].append((own, key, placed[row.parent_id][0], len(row.body)))
            self._rows["texts"].append((own, text.start_line, text.end_line, text.page, text.text))
            self._rows["terms (rowid, titles, body)"].append(
                (own, f" {' '.join(row.titles * TITLE_REPEATS)} ", f" {' '.join(row.body)} ")
            )
        return [key + row.position for row in rows.passages]

    def write(self) -> None:
        for table, rows in self._rows.items():
            if rows:
                marks = ", ".join("?" * len(rows[0]))
                self._db.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
        self._db.execute("UPDATE state SET version = version + 1, last_key = ?", (self._last_key,))

    def _folder(
        self, tree_id: str, branch: BranchRow, above: tuple[int | None, str]
    ) -> tuple[int, str]:
        name = (branch.node_id, tree_id)
        if name not in self._folders:
            find = "SELECT key, trail FROM branches WHERE node_id = ? AND tree_id = ?"
            if (found := self._db.execute(find, name).fetchone()) is None:
                self._last_key += 1
                found = self._branch(self._last_key, None, tree_id, branch, above)
            self._folders[name] = found
        return self._folders[name]

    def _branch(
        self,
        key: int,
        document: int | None,
        tree_id: str,
        row: BranchRow,
        above: tuple[int | None, str],
    ) -> tuple[int, str]:
        """Return its key and trail."""
        parent, trail = above[0], f"{above[1]}{key}/"
        place = (key, parent, document, tree_id, row.node_id, row.kind, row.position, row.length)
        title = row.path[-1] if row.path else ""
        self._rows["branches"].append((*place, trail, join_path(row.path), title, row.summary))
        return key, trail

    def _fact(self, document: int, fact: Fact) -> None:
        self._last_fact += 1
        time = span(fact.time.start, fact.time.end) if fact.time else (None, None)
        corners: tuple[float | None, ...] = (None,) * 4
        if box := fact.place:
            corners = (box.min_x, box.min_y, box.max_x, box.max_y)
            x = (box.min_x, box.max_x) if box.min_x <= box.max_x else (-180, 180)
            # The R*Tree rounds to 32 bits, and takes a tiny number to 0; so leave a margin.
            edges = (x[0] - 1e-6, x[1] + 1e-6, box.min_y - 1e-6, box.max_y + 1e-6)
            self._rows["places"].append((self._last_fact, *edges))
        row = (self._last_fact, document, fact.relation, fact.entity, *time, *corners)
        self._rows["facts"].append(row)
