"""The segments of the full-text index, against brute force."""

from collections import Counter
from random import Random

import pytest

from frameweave.stores import field_filter, open_store, text_filter
from frameweave.stores.backends.sqlite import blocks, filter_cache, full_text, segments, term_index
from frameweave.stores.backends.sqlite.database import ConnectionThread
from frameweave.stores.backends.where import EVERYTHING
from frameweave.stores.model.bm25 import fts5_term_weight, term_score
from frameweave.testing.store_checks.common import found, note

WORDS = [f"w{'x' * (n % 3)}{chr(0x3B1 + n // 3)}" for n in range(40)]
FILTERS = [
    (None, lambda n, words: True),
    (field_filter("n", lt=1), lambda n, words: n < 1),
    (field_filter("n", lt=30), lambda n, words: n < 30),
    (~field_filter("n", lt=49), lambda n, words: n >= 49),
    (field_filter("n", eq=2) & field_filter("n", gte=0), lambda n, words: n == 2),
    (field_filter("n", eq=3) | text_filter(WORDS[39]), lambda n, w: n == 3 or WORDS[39] in w),
    (~text_filter(WORDS[1]), lambda n, words: WORDS[1] not in words),
]


def expected(passages, query, passes, limit):
    mean = sum(len(words) for _, words in passages.values()) / len(passages)
    scores = Counter()
    for term in query:
        holding = {name: words for name, (_, words) in passages.items() if term in words}
        weight = fts5_term_weight(len(holding), len(passages))
        for name, words in holding.items():
            if passes(*passages[name]):
                scores[name] += term_score(words.count(term), len(words) / mean, weight)
    return scores, sorted(scores.values(), reverse=True)[:limit]


async def read_segments(store):
    return await store._backend._database.read(segments.read_segments)


@pytest.mark.parametrize("seed", range(2))
async def test_hits_stay_exact_through_writes_merges_and_remembered_filters(seed, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 60)
    monkeypatch.setattr(segments, "SEGMENT_PASSAGES", 120)
    monkeypatch.setattr(segments, "PASSAGES_AT_ONCE", 25)
    monkeypatch.setattr(segments, "BLOCKS_AT_ONCE", 3)
    monkeypatch.setattr(term_index, "NEWEST_TERMS", 300)
    monkeypatch.setattr(full_text, "CATCH_UP_KEYS", 100)
    rng, passages = Random(seed), {}
    async with open_store(":memory:") as store:
        for step in range(40):
            names = [str(n) for n in rng.sample(range(400), rng.choice([1, 1, 5, 30, 150]))]
            for name in names:
                passages.pop(name, None)
            if step % 4 == 3:
                await store.delete(names)
            else:
                for name in names:
                    words = rng.choices(WORDS, range(40, 0, -1), k=rng.randint(1, 12))
                    passages[name] = (rng.randrange(50), words)
                await store.put(
                    note(name, " ".join(passages[name][1]), metadata={"n": passages[name][0]})
                    for name in names
                )
            for filter, passes in FILTERS:
                query, limit = rng.choices(WORDS, k=3), rng.choice([1, 3])
                hits = (await store.search(" ".join(query), filter=filter, limit=limit)).hits
                scores, best = expected(passages, query, passes, limit)
                assert [hit.score for hit in hits] == pytest.approx(best, abs=1e-9)
                assert [scores[hit.doc_id] for hit in hits] == pytest.approx(best, abs=1e-9)
            assert all(s.size < 2 * s.live and s.size <= 120 for s in await read_segments(store))


async def test_single_writes_leave_few_segments_and_do_not_rewrite_a_large_one():
    async with open_store(":memory:") as store:
        await store.put(note(str(n), "tape") for n in range(1000))
        (large,) = await read_segments(store)
        for n in range(200):
            await store.put([note(str(n), "drum")])
        first, *rest = await read_segments(store)
        assert (first.id, first.live, len(rest) <= 8) == (large.id, 800, True)
        await store.delete(map(str, range(1000)))
        count = "SELECT (SELECT count(*) FROM blocks) + (SELECT count(*) FROM segment_passages)"
        assert await store._backend._database.read(lambda db: db.execute(count).fetchone()) == (0,)


async def test_an_old_snapshot_is_not_misled_by_what_later_searches_cached(tmp_path):
    narrow = field_filter("n", gte=298)
    async with open_store(tmp_path / "x.db") as store:
        await store.put(note(str(n), "tape", metadata={"n": n}) for n in range(300))
        async with store._backend.snapshot() as old:
            await old.state()
            await store.delete(["298"])
            assert await found(store, "tape", filter=narrow, limit=1) == ["299"]
            assert len(await old.rank_text(["tape"], narrow, 2)) == 2
            assert len(await old.rank_text(["tape"], EVERYTHING, 999)) == 300
        assert await found(store, "tape", filter=narrow, limit=2) == ["299"]


async def test_filters_are_right_when_none_can_be_remembered(monkeypatch):
    monkeypatch.setattr(filter_cache, "REMEMBERED_BYTES", 1)
    async with open_store(":memory:") as store:
        await store.put(note(str(n), "tape", metadata={"n": n}) for n in range(300))
        for _ in range(3):
            assert await found(store, "tape", filter=~field_filter("n", lt=299), limit=1) == ["299"]


async def test_remembered_terms_follow_the_writes_of_another_connection(tmp_path):
    async with open_store(tmp_path / "x.db") as reader, open_store(tmp_path / "x.db") as writer:
        await writer.put([note("a", "tape")])
        assert await found(reader, "tape") == ["a"]
        await writer.put([note("a", "drum"), note("b", "tape")])
        assert await found(reader, "tape") == ["b"]


async def test_a_search_makes_one_trip_to_the_thread(monkeypatch):
    trips, run = [], ConnectionThread._run
    async with open_store(":memory:") as store:
        await store.put([note("a", "tape 3.11.2", metadata={"n": 1})])
        monkeypatch.setattr(ConnectionThread, "_run", lambda *args: trips.append(1) or run(*args))
        assert await found(store, "tape 3.11.2", filter=field_filter("n", eq=1)) == ["a"]
    assert len(trips) == 1


async def test_values_that_print_alike_do_not_share_a_remembered_filter():
    class Secret(str):
        def __repr__(self):
            return "***"

    async with open_store(":memory:") as store:
        await store.put(note(str(n), "tape", metadata={"owner": f"u{n}"}) for n in range(300))
        for n in (298, 298, 299):
            own = field_filter("owner", eq=Secret(f"u{n}"))
            assert await found(store, "tape", filter=own, limit=1) == [str(n)]


async def test_the_first_alias_of_an_index_is_searched_for():
    async with open_store(":memory:") as store:
        await store.put(note(str(n), "tape drive" if n == 0 else "drum") for n in range(9))
        assert await found(store, "tape drive") == ["0"]
        await store.put([note("named", "A long page on other things.", aliases=("tape drive",))])
        assert (await store.search("tape drive")).hits[0].doc_id == "named"
