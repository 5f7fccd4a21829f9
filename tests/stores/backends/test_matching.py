"""Identifiers, phrases and spelling suggestions, on each backend."""

import pytest

from frameweave.frames import InputError, WrongTypeError
from frameweave.stores import field_filter, open_store
from frameweave.stores.search import literals
from frameweave.testing.store_checks.common import WordEmbedder, found, note

PADDING = " And then there was a long week of other work on every server." * 3


@pytest.fixture(params=["sqlite", "postgres"])
def address(request):
    return ":memory:" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
async def store(address):
    async with open_store(address) as store:
        yield store


EXACT = [
    ("CVE-2021-44228", "Fixed cve-2021-44228.", "CVE-2021-3156, CVE-2022-44228"),
    ("what changed in 3.11.2?", "Python 3.11.2.", "changed in 3.11.20, 1.3.11.2, 3.11.2.1, 3.2.11"),
    ("4.10.7", "Tagged v4.10.7", "4.7.10"),
    ("v5.6.8", "版本5.6.8中", "v5.8.6"),
    ("user_id", "Pass user_id", "get_user_id gives the id of a user"),
    ("os.path.join", "Call os.path.join(a)", "Join the os path"),
    ("std::io", "use std::io;", "io in std"),
    ("readConfigFile", "readConfigFile()", "read config file, read config file"),
    ("borrow error E0502", "See E0502", "borrow error, borrow error"),
    ('"connection pool" size', "A Connection\npool", "Pool size: no connection. Pool size"),
    ("“to be or not” hamlet", "To be, or not", "Hamlet: not to be or"),
    ("「数据库管理」", "一个数据库管理系统", "库管理数据库"),
    ("US holidays", "US holidays", "Tell us of holidays, holidays"),
]


async def test_the_passage_with_the_literal_ranks_first(store):
    await store.put(note(f"filler {n}", "Tell us more of it") for n in range(30))
    for number, (query, exact, near) in enumerate(EXACT):
        padding = "" if query.startswith("US") else PADDING
        await store.put([note(f"near {number}", near), note(f"exact {number}", exact + padding)])
        hits = (await store.search(query, limit=2)).hits
        assert [hit.doc_id for hit in hits] == [f"exact {number}", f"near {number}"], query
        assert hits[0].score > hits[1].score
        assert await found(store, query, limit=1) == [f"exact {number}"]


async def test_it_is_found_below_any_number_of_near_misses_and_only_if_it_passes(store):
    await store.put(note(str(n), "pool connection", metadata={"n": n}) for n in range(300))
    await store.put(note(f"x{n}", "connection pool" + PADDING, metadata={"n": n}) for n in (1, 299))
    for planner in (True, False):
        options = {"filter": field_filter("n", gte=2), "limit": 3, "planner": planner}
        assert await found(store, '"connection pool"', **options) == ["x299", "2", "3"]


async def test_more_literals_rank_higher_up_to_a_limit(store):
    await store.put([note("one", "a_b a_b d c"), note("both", "a_b c_d" + PADDING)])
    assert await found(store, "a_b c_d") == ["both", "one"]
    assert len(literals.find_literals(" ".join(f"a_{n}" for n in range(9)))) == 8


async def test_a_record_is_not_beaten_by_a_mention_of_its_name(store):
    named = note("a", "A hole in the logger", aliases=("CVE-2021-44228",))
    await store.put([note("b", "Unlike CVE-2021-44228" + PADDING), named])
    assert await found(store, "CVE-2021-44228") == ["a", "b"]


async def test_a_literal_leads_a_hybrid_search_too(address):
    async with open_store(address, embedder=WordEmbedder()) as store:
        await store.put(note(str(n), "food cat") for n in range(20))
        await store.put([note("exact", "cat food" + PADDING)])
        assert await found(store, '"cat food"', mode="hybrid", limit=1) == ["exact"]


@pytest.mark.parametrize(
    "query", ["time-sharing", "e.g. the 1st U.S. map", 'a " b', '"?"', 'a "word"', "5-day"]
)
def test_plain_words_are_no_literals(query):
    assert literals.find_literals(query) == []


async def test_names_match_their_parts_in_either_style(store):
    await store.put([note("camel", "getUserProfile()"), note("snake", "get_user_profile()")])
    assert sorted(await found(store, "user profile")) == ["camel", "snake"]
    assert await found(store, "getUserProfile") == ["camel", "snake"]
    assert await found(store, "get_user_profile") == ["snake", "camel"]
    assert await found(store, "getuserprofile") == ["camel"]


async def test_a_word_that_is_missing_gets_the_nearest_that_is_there(store):
    await store.put(
        [
            note("a", "Kubernetes schedules connections in Zürich. Ownership rules."),
            note("b", "The tape and the tale.", "A tape."),
            note("gone", "Zeppelin"),
        ]
    )
    await store.delete(["gone"])
    for query, suggestion in {
        "What is Kuberentes?": "What is kubernetes?",
        "conections, schedlues": "connections, schedules",
        "connectoins": "connections",
        "wonership": "ownership",
        "ubernetes": "kubernetes",
        "zurch": "zürich",
        "tane": "tape",
        "scheduled connection": None,
        "zepelin": None,
        "banana 12345 tap \ud800 数据库管理": None,
        "": None,
    }.items():
        assert await store.suggest(query) == suggestion, query
    with pytest.raises(InputError, match="limit"):
        await store.suggest("x" * 10_001)
    with pytest.raises(WrongTypeError):
        await store.suggest(None)


async def test_a_suggested_name_keeps_its_capitals(store):
    await store.put([note("limits", "Raise bodyLimit for Uploads.")])
    assert await store.suggest("bodyLimt uplaods") == "bodyLimit uploads"


async def test_a_suggestion_tells_nothing_of_what_is_out_of_scope(store):
    await store.put(
        [
            note("ours", "merger plans", metadata={"team": "a"}),
            note("theirs", "merges, layoffs", metadata={"team": "b"}),
        ]
    )
    ours = store.scoped(field_filter("team", eq="a"))
    assert (await store.suggest("layofs"), await ours.suggest("layofs")) == ("layoffs", None)
    assert (await store.suggest("merges"), await ours.suggest("merges")) == (None, "merger")
