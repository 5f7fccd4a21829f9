"""Queries that walk trees."""

from collections.abc import Collection
from sqlite3 import Connection

from frameweave.frames import Citation, TreeNode

from ..backend import Posting
from ..documents import ROOT
from ..rows import TITLE_REPEATS
from ..where import EVERYTHING, Where
from .conditions import Sql
from .encoding import EACH, json_list, split_node_id


def tree_ids(db: Connection, where: Where) -> list[str]:
    sql = Sql(where, probe=True)
    rows = db.execute(
        f"SELECT tree_id FROM branches n WHERE node_id = :root AND {_any_below(sql)} ORDER BY 1",
        sql.bind(root=ROOT),
    )
    return [tree_id for (tree_id,) in rows]


def find_node(db: Connection, tree_id: str, node_id: str) -> int | None:
    row = db.execute(
        "SELECT key FROM branches WHERE node_id = ? AND tree_id = ?", (node_id, tree_id)
    ).fetchone()
    if row is None and (parts := split_node_id(node_id)):
        row = db.execute(
            """SELECT p.key FROM documents d JOIN branches b ON b.key = d.key
               JOIN passages p ON p.key = d.key + ?2 AND p.document = d.key
               WHERE d.doc_id = ?1 AND b.tree_id = ?3""",
            (*parts, tree_id),
        ).fetchone()
    return int(row[0]) if row else None


def nodes(db: Connection, keys: Collection[int]) -> dict[int, TreeNode]:
    wanted = (json_list(keys),)
    found = {}
    for key, node_id, kind, title, summary, doc_id in db.execute(
        f"""SELECT b.key, node_id, kind, b.title, summary, doc_id FROM branches b
            LEFT JOIN documents d ON d.key = b.document WHERE b.key IN {EACH}""",
        wanted,
    ):
        found[key] = TreeNode(node_id, kind, title, summary=summary, doc_id=doc_id)
    for key, doc_id, position, text, *place in db.execute(
        f"""SELECT p.key, doc_id, p.key - d.key, text, source, start_line, end_line, page
            FROM passages p JOIN texts t ON t.key = p.key JOIN documents d ON d.key = p.document
            WHERE p.key IN {EACH}""",
        wanted,
    ):
        node_id = f"{doc_id}#{position}"
        found[key] = TreeNode(node_id, "passage", "", text, (Citation(*place),), doc_id=doc_id)
    return found


def parents(db: Connection, keys: Collection[int]) -> dict[int, int]:
    rows = db.execute(
        f"""SELECT key, parent FROM passages WHERE key IN {EACH} UNION ALL
            SELECT key, parent FROM branches WHERE key IN {EACH} AND parent IS NOT NULL""",
        (json_list(keys),) * 2,
    )
    return dict(rows)


def children(
    db: Connection, key: int, where: Where, *, skip: Collection[int], offset: int, limit: int
) -> list[int]:
    sql = Sql(where, probe=True)
    rows = db.execute(
        f"""SELECT key FROM (
                SELECT key, position, title, node_id FROM branches n
                WHERE parent = :key AND {"1" if where == EVERYTHING else _any_below(sql)}
                UNION ALL
                SELECT key, key - document, '', '' FROM passages p WHERE parent = :key AND {sql}
            ) WHERE key NOT IN (SELECT value FROM json_each(:skip))
            ORDER BY position, title, node_id LIMIT :limit OFFSET :offset""",
        sql.bind(key=key, skip=json_list(skip), offset=offset, limit=limit),
    )
    return [key for (key,) in rows]


def _any_below(sql: Sql) -> str:
    return f"""EXISTS (
        SELECT 1 FROM branches below CROSS JOIN passages p ON p.parent = below.key
        WHERE below.trail >= n.trail AND below.trail < rtrim(n.trail, '/') || '0' AND {sql})"""


def postings(db: Connection, term: str, where: Where) -> list[Posting]:
    sql = Sql(where, probe=True)
    rows = db.execute(
        f"""SELECT p.key, in_titles / {TITLE_REPEATS}, times - in_titles,
                   p.length, p.parent, section.length
            FROM (
                SELECT doc, sum(col = 'titles') AS in_titles, count(*) AS times
                FROM term_instances WHERE term = :term GROUP BY doc
            ) CROSS JOIN passages p ON p.key = doc
            CROSS JOIN branches section ON section.key = p.parent WHERE {sql}""",
        sql.bind(term=term),
    )
    return list(map(Posting._make, rows))
