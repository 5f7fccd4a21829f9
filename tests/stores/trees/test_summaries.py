import asyncio

import pytest

from frameweave.frames import TreeQuery, WrongTypeError
from frameweave.stores import Document, Passage, Section, build_tree, open_store
from frameweave.testing.store_checks.common import note


def bracket(texts):
    return f"({' '.join(texts)})"


async def test_summaries_are_made_from_the_bottom_up_and_given_ones_are_kept():
    sections = (Section("A", (Passage("a"), Passage("b"))), Section("B", (Passage("c"),), "mine"))
    tree = await build_tree(Document("d", (*sections, Section("Empty"), Passage("d"))), bracket)
    assert tree.summary == "((a b) mine d)"


async def test_flat_text_becomes_a_tree_that_the_store_serves():
    tree = await build_tree(note("d", *"abcde", tree_id="t"), bracket, fanout=2)
    async with open_store(":memory:") as store, store.trees.open() as conn:
        await store.put([tree])
        page = (await conn.call(TreeQuery("t", "children", "d#0"))).unwrap()
    assert [node.summary for node in page.nodes] == ["((a b) (c d))", "((e))"]


async def test_calls_overlap_up_to_the_limit():
    running, seen = set(), []

    async def summarize(texts):
        running.add(asyncio.current_task())
        await asyncio.sleep(0)
        seen.append(len(running))
        running.remove(asyncio.current_task())
        return "summary"

    await build_tree(note("d", *"abcdefghijkl"), summarize, fanout=2, max_concurrency=3)
    assert max(seen) == 3


async def test_a_failure_is_raised_as_it_is_and_stops_the_rest():
    async def summarize(texts):
        if "c" in texts:
            raise ConnectionError("no model")
        await asyncio.Event().wait()

    with pytest.raises(ConnectionError, match="no model"):
        await build_tree(note("d", *"abcdef"), summarize, fanout=2)


async def test_a_summary_must_be_text():
    with pytest.raises(WrongTypeError, match="must return text"):
        await build_tree(note("d", "a"), lambda texts: None)
