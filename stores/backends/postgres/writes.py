"""Changes to documents and vectors. Each is the body of a transaction that has locked `state`.

The public functions implement the `Backend` methods of the same names.
"""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal

from ...model.vectors import Space, Vector, check_space
from ..rows import TITLE_REPEATS, DocumentRows, PassageRow
from ..sql.batch import RowBatch, TableRow, folders_of
from .conditions import PostgresBuilder
from .database import Transaction
from .snapshot import PostgresSnapshot

ANALYZE_AFTER = 200
"""Statistics are renewed after this many rows, or half the store if that is more. Autovacuum looks
only once a minute, and plans made for empty tables can take minutes on full ones."""

_TABLES = "state, documents, branches, passages, texts, postings, fields, facts, spaces, vectors"

_REMOVE_DOCUMENTS = """
    WITH a AS (DELETE FROM documents WHERE key = ANY($1::bigint[])),
        b AS (DELETE FROM branches WHERE document = ANY($1::bigint[])),
        c AS (DELETE FROM fields WHERE document = ANY($1::bigint[])),
        d AS (DELETE FROM facts WHERE document = ANY($1::bigint[]))
    DELETE FROM passages WHERE document = ANY($1::bigint[]) RETURNING key"""
_REMOVE_PASSAGES = """
    WITH a AS (DELETE FROM texts WHERE key = ANY($1::bigint[])),
        b AS (DELETE FROM vectors WHERE passage = ANY($1::bigint[])),
        gone AS (DELETE FROM postings WHERE passage = ANY($1::bigint[]) RETURNING times)
    UPDATE state SET version = version + 1, passages = passages - cardinality($1::bigint[]),
        length = length - (SELECT coalesce(sum(times), 0) FROM gone)"""
_PRUNE = """DELETE FROM branches folder WHERE key = ANY($1::bigint[])
    AND (SELECT key FROM branches WHERE parent = folder.key ORDER BY parent LIMIT 1) IS NULL
    RETURNING parent"""


async def put(
    db: Transaction,
    documents: Sequence[DocumentRows],
    space: Space | None,
    vectors: Sequence[Vector],
) -> None:
    if space is not None:
        check_space((await PostgresSnapshot(db).state()).space, *space)
    folders = await _remove(db, [rows.document.doc_id for rows in documents])
    keys = await _insert(db, documents)
    await _prune(db, folders)
    if space is not None:
        key = await _space_key(db, space)
        await db.execute("UPDATE state SET space = $1", key)
        await db.copy("vectors", ((own, key, v) for own, v in zip(keys, vectors, strict=True)))
    await _analyze(db, len(keys))


async def delete(db: Transaction, doc_ids: Collection[str]) -> int:
    folders = await _remove(db, doc_ids)
    await _prune(db, folders)
    return len(folders)


async def put_vectors(db: Transaction, space: Space, vectors: Mapping[int, Vector]) -> None:
    key = await _space_key(db, space)
    present = await db.fetch_as(
        int,
        """WITH a AS (DELETE FROM vectors WHERE passage = ANY($1::bigint[]) AND space = $2)
           SELECT key FROM passages WHERE key = ANY($1::bigint[])""",
        frozenset(vectors),
        key,
    )
    await db.copy("vectors", ((own, key, vectors[own]) for own in present))
    await db.execute("UPDATE state SET version = version + 1 WHERE space = $1", key)
    await _analyze(db, len(present))


async def use_space(db: Transaction, space: Space) -> None:
    key = await _space_key(db, space)
    await db.execute(
        "UPDATE state SET version = version + 1, space = $1 WHERE space IS DISTINCT FROM $1", key
    )
    if await db.execute("DELETE FROM spaces WHERE key != $1", key):
        await db.execute("DELETE FROM vectors WHERE space != $1", key)


async def _space_key(db: Transaction, space: Space) -> int:
    find = "SELECT key FROM spaces WHERE model = $1 AND dimensions = $2"
    add = "INSERT INTO spaces (model, dimensions) VALUES ($1, $2) RETURNING key"
    return (await db.fetch_as(int, find, *space) or await db.fetch_as(int, add, *space))[0]


async def _remove(db: Transaction, doc_ids: Collection[str]) -> list[int]:
    """Delete those that exist, and return the folder of each."""
    sql = PostgresBuilder()
    named = sql.one_of("doc_id", doc_ids)
    query = f"SELECT key, parent FROM documents JOIN branches USING (key) WHERE {named}"
    if found := await db.fetch(query, *sql.values.values()):
        passages = await db.fetch_as(int, _REMOVE_DOCUMENTS, frozenset(key for key, _ in found))
        await db.execute(_REMOVE_PASSAGES, frozenset(passages))
    return [folder for _, folder in found]


async def _prune(db: Transaction, folders: Collection[int]) -> None:
    """Drop each of these folders that is now empty, and then those above it."""
    while folders:
        folders = [key for (key,) in await db.fetch(_PRUNE, frozenset(folders)) if key is not None]


async def _insert(db: Transaction, documents: Sequence[DocumentRows]) -> Collection[int]:
    """Return the keys of the passages, in order."""
    sql = PostgresBuilder()
    named = sql.one_of("node_id", {node_id for node_id, _ in folders_of(documents)})
    query = f"SELECT node_id, tree_id, key, trail FROM branches WHERE {named}"
    folders = {row[:2]: row[2:] for row in await db.fetch(query, *sql.values.values())}
    (last_key,) = await db.fetch_as(int, "SELECT last_key FROM state")
    batch = await asyncio.to_thread(RowBatch, documents, last_key, folders)
    for table, rows in batch.tables.items():
        await db.copy(table, rows)
    await db.copy("fields", (_field(*field) for field in batch.fields))
    await db.copy("facts", batch.facts)
    await db.copy("postings", _postings(batch.passages))
    await db.execute(
        """UPDATE state SET version = version + 1, last_key = $1,
           passages = passages + $2, length = length + $3""",
        batch.last_key,
        len(batch.passages),
        sum(map(_length, batch.passages.values())),
    )
    return batch.passages.keys()


def _field(document: int, name: str, value: str | float | None) -> TableRow:
    if isinstance(value, str | None):
        return document, name, value, None
    return document, name, None, Decimal(value)


def _postings(passages: Mapping[int, PassageRow]) -> Iterator[TableRow]:
    for key, row in passages.items():
        length, titles = _length(row), Counter(row.titles)
        for term, times in Counter(row.titles * TITLE_REPEATS + row.body).items():
            yield key, times, titles.get(term, 0), length, term


def _length(row: PassageRow) -> int:
    return len(row.titles) * TITLE_REPEATS + len(row.body)


async def _analyze(db: Transaction, written: int) -> None:
    counting = "UPDATE state SET unanalyzed = unanalyzed + $1 RETURNING unanalyzed, passages"
    ((unanalyzed, passages),) = await db.fetch(counting, written)
    if unanalyzed >= max(ANALYZE_AFTER, passages // 2):
        await db.execute(f"UPDATE state SET unanalyzed = 0; ANALYZE (SKIP_LOCKED) {_TABLES}")
