"""The tree store."""

from random import Random
from typing import Any

from frameweave.combinators import Connection
from frameweave.frames import CallError, Citation, TreeNode, TreePage, TreeQuery
from frameweave.stores import Document, Passage, Section

from ..filter_oracle import FilterOracle
from ..random_filters import PREDICATES, random_documents, random_filter
from .common import Opener, WordEmbedder, note, refused, same

MANUAL = Document(
    "manual",
    (
        Passage("Read this first.", 1, 1),
        Section("Empty"),
        Section("Install", (Passage("Fetch the wheel.", 5, 6), Passage("Run pip.", 8, 8)), "Setup"),
        Section("Secrets", (Passage("The password is a kitten.", 12, 12),), "A password"),
    ),
    summary="Setup and a password",
    source="guide/manual.md",
    path=("guide", "manual.md"),
)
DOCUMENTS = (MANUAL, note("zoo", "A wheel turns slowly in a cage."), note("art", "Paint."))


async def _ask(conn: Connection, op: Any, node_id: str | None = None, **options: Any) -> TreePage:
    return (
        await conn.call(TreeQuery(options.pop("tree", "main"), op, node_id, **options))
    ).unwrap()


async def _children(conn: Connection, node_id: str | None, **options: Any) -> list[TreeNode]:
    """All of them, two at a time."""
    page = await _ask(conn, "children", node_id, limit=2, **options)
    nodes = list(page.nodes)
    while page.cursor:
        page = await _ask(conn, "children", node_id, limit=2, cursor=page.cursor, **options)
        nodes += page.nodes
    return nodes


async def check_a_tree_has_folders_documents_sections_and_passages(opened: Opener) -> None:
    async with opened() as store, store.trees.open() as conn:
        await store.put(DOCUMENTS)
        same([node.title for node in await _children(conn, None)], ["art", "guide", "zoo"])
        below = await _children(conn, "manual#0")
        same([node.node_id for node in below], ["manual#1", "manual#3", "manual#6"])
        cited = (Citation("guide/manual.md", 8, 8),)
        expected = (
            TreeNode("/", "root"),
            TreeNode("/guide/", "folder", "guide"),
            TreeNode("manual#0", "document", "manual.md", summary=MANUAL.summary, doc_id="manual"),
            TreeNode("manual#3", "section", "Install", summary="Setup", doc_id="manual"),
            TreeNode("manual#5", "passage", "", "Run pip.", cited, doc_id="manual"),
        )
        same((await _ask(conn, "path", "manual#5")).nodes, expected)
        same((await _ask(conn, "node", "manual#5")).nodes, expected[-1:])
        same(await _children(conn, "manual#5"), [])
        for node_id in ("absent", "manual#2", "manual#9", "manual#05"):
            with refused(CallError, "not_found"):
                await _ask(conn, "node", node_id)
        with refused(CallError, "no tree 'other'"):
            await _ask(conn, "node", "manual#5", tree="other")
        await store.delete(["manual"])
        same([node.title for node in await _children(conn, None)], ["art", "zoo"])


async def check_children_come_ranked_with_evidence(opened: Opener) -> None:
    query = "How to install the wheel with pip on Mars?"
    async with opened() as store, store.trees.open() as conn:
        await store.put(DOCUMENTS)
        guide, zoo, art = await _children(conn, None, query=query)
        same((guide.title, zoo.title, art.score, art.evidence), ("guide", "zoo", 0, None))
        page = await _ask(conn, "children", "manual#3", query=query)
        counts = {term.word: term.passages for term in page.terms}
        same((counts, page.passages), ({"install": 2, "wheel": 2, "pip": 1, "mars": 0}, 6))
        best = page.nodes[0]
        same((best.node_id, best.score, best.evidence), ("manual#5", guide.score, guide.evidence))
        words = best.evidence and (
            best.evidence.matched,
            best.evidence.in_titles,
            best.evidence.in_section,
        )
        same(words, (("install", "pip"), ("install",), ("install", "wheel", "pip")))
        await store.put([note("mars", "Install the wheel with pip on Mars.")])
        same((await _children(conn, None, query=query))[0].title, "mars")


async def check_vectors_lead_a_walk_where_words_do_not(opened: Opener) -> None:
    embedder = WordEmbedder()
    async with opened(embedder=embedder) as store, store.trees.open() as conn:
        await store.put(DOCUMENTS)
        embedder.texts.clear()
        node = TreeNode("/", "root")
        while node.kind != "passage":
            node = (await _children(conn, node.node_id, query="cat"))[0]
        same(node.node_id, "manual#7")
        same(bool(node.evidence and (node.evidence.similarity or 0) > 0.3), True)
        same(embedder.texts, ["cat"])


async def check_a_scope_hides_titles_summaries_and_counts(opened: Opener) -> None:
    scope = 'not(text("password"))'
    async with opened(scope=scope) as store, store.trees.open() as conn:
        await store.put([*DOCUMENTS, note("vault", "password", tree_id="hidden")])
        summaries = [node.summary for node in (await _ask(conn, "path", "manual#3")).nodes]
        same(summaries, ["", "", "", "Setup"])
        page = await _ask(conn, "children", "manual#0", query="password")
        same([(node.title, node.score) for node in page.nodes], [("", 0), ("Install", 0)])
        same((page.terms[0].passages, page.passages), (0, 5))
        for op in ("node", "children", "path"):
            for node_id in ("manual#6", "manual#7"):
                with refused(CallError, "not_found"):
                    await _ask(conn, op, node_id)
        reply = await conn.call(TreeQuery("hidden", "node"))
        same(reply.error and reply.error.message, "there is no tree 'hidden'. Trees: 'main'")


async def check_a_walk_reaches_exactly_what_is_in_scope(opened: Opener) -> None:
    rng = Random(4)
    documents = random_documents(rng, 15)
    oracle = FilterOracle(documents, predicates=PREDICATES)
    async with opened(predicates=PREDICATES) as store:
        await store.put(documents)
        for number in range(16):
            if "limit=" in str(scope := random_filter(rng, documents, depth=1)):
                continue
            allowed = oracle.select(scope)
            rows = [row for row in oracle.rows if row.node_id in allowed and row.tree_id == "main"]
            expected = {node_id for row in rows for node_id in (row.node_id, *row.ancestors)}
            reached = ["/"] if rows else []
            async with store.scoped(scope).trees.open() as conn:
                for node_id in reached:
                    nodes = await _children(conn, node_id, query="tape" if number % 2 else None)
                    reached += [node.node_id for node in nodes]
            same(sorted(reached), sorted(expected), scope)
