import asyncio
import sqlite3
import threading
from contextlib import closing

import pytest

from frameweave.frames import UsageError
from frameweave.stores import Memory, TreeClient, field_filter, open_store
from frameweave.stores.backends.sqlite import database
from frameweave.stores.trees import ranking as tree_ranking
from frameweave.testing.store_checks.common import WordEmbedder, note


@pytest.mark.parametrize("option", ["limit", "per_document", "candidate_limit"])
async def test_the_counts_of_a_search(option):
    async with open_store(":memory:") as store:
        await store.put([note("a", "tape")])
        assert (await store.search("tape", **{option: 100_000})).hits
        with pytest.raises(UsageError, match=f"{option} .*100,000"):
            await store.search("tape", **{option: 100_001})


@pytest.mark.parametrize(
    ("passages", "limit", "truncated"), [(100, 1, ()), (101, 1, ("text", "vector")), (101, 101, ())]
)
async def test_hybrid_candidates(passages, limit, truncated):
    async with open_store(":memory:", embedder=WordEmbedder()) as store:
        await store.put(note(str(number), "cat") for number in range(passages))
        result = await store.search("cat", mode="hybrid", limit=limit)
    assert (len(result.hits), result.truncated) == (limit, truncated)


async def test_a_branch_with_none_of_the_ranked_passages_scores_nothing(monkeypatch):
    monkeypatch.setattr(tree_ranking, "RANKED_PASSAGES", 3)
    async with open_store(":memory:") as store, TreeClient(store) as tree:
        await store.put(note(str(number), "tape") for number in range(4))
        scores = [child.score async for child in tree.children(query="tape")]
    assert [score > 0 for score in scores] == [True, True, True, False]


@pytest.mark.parametrize(("address", "readers"), [("x.db", 4), (":memory:", 1)])
async def test_one_read_too_many_waits(tmp_path, monkeypatch, address, readers):
    monkeypatch.chdir(tmp_path)
    reading, go_on = asyncio.Queue(), threading.Event()
    loop = asyncio.get_running_loop()

    def held(hit):
        loop.call_soon_threadsafe(reading.put_nowait, hit)
        return go_on.wait(30)

    async with open_store(address, predicates={"held": held}) as store:
        await store.put([note("a", "tape")])
        searches = asyncio.gather(
            *(store.search(filter='predicate(name="held")') for _ in range(readers + 1))
        )
        for _ in range(readers):
            await reading.get()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(reading.get(), 0.1)
        go_on.set()
        assert [len(result.hits) for result in await searches] == [1] * (readers + 1)


async def test_an_index_larger_than_the_page_cache_is_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "READER_CACHE_MIB", 1)
    monkeypatch.setattr(database, "WRITER_CACHE_MIB", 1)
    padding = {"padding": "x" * 100_000}
    async with open_store(tmp_path / "x.db") as store:
        await store.put(note(str(number), "tape", metadata=padding) for number in range(30))
        hits = (await store.search("tape", limit=100)).hits
    assert [hit.metadata for hit in hits] == [padding] * 30


@pytest.mark.parametrize(("inside", "past"), [(2**63 - 1, 2**63), (1e308, float("inf"))])
def test_the_numbers_of_a_filter(inside, past):
    assert field_filter("n", eq=inside).value == inside
    with pytest.raises(UsageError):
        field_filter("n", eq=past)


async def test_a_write_removes_sixteen_expired_records(tmp_path):
    now = 0
    async with open_store(tmp_path / "x.db") as store:
        memory = Memory(store.memory.backend, clock=lambda: now)
        for number in range(17):
            await memory.write(str(number), "old", ttl=1)
        now = 1
        await memory.write("new", "new")
        assert [key async for key in memory.list_keys()] == ["new"]
    with closing(sqlite3.connect(tmp_path / "x.db")) as db:
        assert db.execute("SELECT count(*) FROM memory WHERE key != 'new'").fetchone() == (1,)
