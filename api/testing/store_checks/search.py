"""Text search."""

from frameweave.stores import Document, Passage, Section, field_filter

from .common import Opener, found, note, same


async def check_a_query_is_only_text(opened: Opener) -> None:
    texts = {
        "don't": "Don\u2019t panic",
        "C++": "written in C++ mostly",
        "C": "written in C mostly",
        "CVE-2021-44228": "see CVE-2021-44228.",
        "what is a dangling reference?": "Dangling References",
        "数据库": "这是一个关系型数据库管理系统",
        "猫": "我家的猫很可爱",
        "CAFE": "un cafe\u0301 noir",
        "किताब": "यह किताब है",
        'NEAR("drum" OR -x*) {titles}: ^': "a drum",
        "'; DROP TABLE texts; -- \0": "drop it",
        "the who": "The Who",
    }
    async with opened() as store:
        await store.put(note(str(number), text) for number, text in enumerate(texts.values()))
        for number, query in enumerate(texts):
            same(await found(store, query), [str(number)], query)
        for query in ("", " ", "?!", '""', "*", "\ud800", "absent"):
            same(await found(store, query), [], repr(query))
        same(await found(store, "?!", filter='tree(tree_id="main")'), [])


async def check_bm25_prefers_rare_frequent_and_short(opened: Opener) -> None:
    texts = {"twice": "tape tape x", "short": "tape x", "long": "tape x x x x x", "rare": "drum x"}
    async with opened() as store:
        await store.put(note(f"filler {number}", "x y") for number in range(20))
        await store.put(note(name, text) for name, text in texts.items())
        same(await found(store, "the tapes"), ["twice", "short", "long"])
        same(await found(store, "tape drum", limit=1), ["rare"])
        same(await found(store, "tape tape tape drum", limit=1), ["twice"])
        same(await found(store, "y", limit=3), ["filler 0", "filler 1", "filler 2"])
        same(all(hit.score > 0 for hit in (await store.search("x", limit=50)).hits), True)


async def check_titles_and_headings_are_searched(opened: Opener) -> None:
    sections = (Section("Install", (Section("Linux", (Passage("one"),)),)), Passage("two"))
    async with opened() as store:
        await store.put([Document("d", sections, title="Manual", path=("folder", "file"))])
        for query, count in (("manual", 2), ("install", 1), ("linux", 1), ("folder file", 0)):
            same(len(await found(store, query)), count, query)


async def check_a_word_counts_more_in_a_title(opened: Opener) -> None:
    async with opened() as store:
        await store.put([note("text", "tape", title="x"), note("title", "x", title="tape")])
        same(await found(store, "tape"), ["title", "text"])


async def check_a_title_that_is_also_the_text_counts_once(opened: Opener) -> None:
    async with opened() as store:
        await store.put([note("a", "Tape", title="Tape"), note("b", title="Tape")])
        first, second = (await store.search("tape")).hits
        same(first.score, second.score)


async def check_filter_first_rank_second(opened: Opener) -> None:
    """The passages that pass rank last, so a search that filters its best few finds none."""
    async with opened() as store:
        await store.put(
            note(str(n), "tape" + " filler" * (n // 100), metadata={"n": n}) for n in range(900)
        )
        for least, limit in ((897, 2), (897, 10), (600, 5), (100, 5), (0, 5), (900, 5)):
            expected = [str(n) for n in range(least, 900)][:limit]
            for planner in (True, False):
                filter = field_filter("n", gte=least)
                result = await store.search("tape", filter=filter, limit=limit, planner=planner)
                same([hit.doc_id for hit in result.hits], expected, (least, limit, planner))
                same(result.truncated, ())


async def check_per_document_still_fills_the_limit(opened: Opener) -> None:
    async with opened() as store:
        await store.put([note("big", *["tape"] * 200), note("a", "tape x"), note("b", "tape x x")])
        same(await found(store, "tape", limit=3, per_document=1), ["big", "a", "b"])
        same(await found(store, "tape", limit=9, per_document=2), ["big", "big", "a", "b"])
        same(await found(store, filter='text("tape")', per_document=1), ["big", "a", "b"])


async def check_a_cut_in_candidates_is_reported(opened: Opener) -> None:
    async with opened() as store:
        await store.put(note(str(number), "tape") for number in range(6))
        for candidates, hits, truncated in ((5, 5, ("text",)), (6, 6, ())):
            result = await store.search("tape", candidate_limit=candidates)
            same((len(result.hits), result.truncated), (hits, truncated))
