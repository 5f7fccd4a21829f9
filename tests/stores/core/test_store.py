"""What lies above any backend: arguments, limits, plans and the duplexes."""

import asyncio
import math
from datetime import datetime

import pytest
from hypothesis import given, settings

from frameweave import decode, encode, source
from frameweave.frames import InputError, TreeQuery, UsageError, WrongTypeError
from frameweave.stores import (
    Box,
    Document,
    Passage,
    Period,
    SearchQuery,
    SearchReply,
    Section,
    field_filter,
    heading_filter,
    open_store,
    predicate_filter,
)
from frameweave.stores.backends.rows import MAX_METADATA_BYTES, MAX_PASSAGE_LENGTH, MAX_TREE_DEPTH
from frameweave.stores.backends.sqlite import full_text
from frameweave.stores.model.vectors import MAX_DIMENSIONS
from frameweave.stores.search.fusion import MAX_LIMIT
from frameweave.stores.search.resolver import _predicates_in
from frameweave.stores.trees.tree_store import CACHED_QUESTIONS, MAX_PAGE
from frameweave.testing import check_duplex
from frameweave.testing.store_checks.common import WordEmbedder, found, note
from tests.stores.filters.strategies import any_filters


@pytest.fixture
async def store():
    predicates = {"even": lambda hit: hit.metadata["n"] % 2 == 0, "broken": lambda hit: 1 / 0}
    async with open_store(":memory:", predicates=predicates) as store:
        await store.put(note(str(n), "tape", metadata={"n": n}) for n in range(600))
        yield store


def nested(depth):
    node = Passage("deep")
    for _ in range(depth - 1):
        node = Section("s", (node,))
    return Document("d", (node,))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (note("d", "x" * (MAX_PASSAGE_LENGTH + 1)), "100,000 characters"),
        (nested(MAX_TREE_DEPTH + 1), "more than 64 deep"),
        (note("d", metadata={"x": "y" * MAX_METADATA_BYTES}), "1,000,000 bytes"),
        (note("d", "\udc80"), "surrogate"),
        (note("d", metadata={"x": "\udc80"}), "surrogate"),
        (note("d", title=None), "title must be text"),
        (note("d", path="a/b"), "tuple of names"),
        (note("d", facts=("cites",)), "must be Fact"),
        (Document("d", ("plain text",)), "Section or Passage"),
        (Document("d", (Passage("x", 0, 1),)), "from 1"),
    ],
)
async def test_a_bad_document_is_named(document, message):
    async with open_store(":memory:") as store:
        with pytest.raises(InputError, match=f"document 'd' .*{message}"):
            await store.put([document])


async def test_a_document_at_the_limits_is_stored(store):
    await store.put([nested(MAX_TREE_DEPTH), note("long", "x" * MAX_PASSAGE_LENGTH)])
    assert await found(store, "deep") == ["d"]


async def test_metadata_is_stored_as_json(store):
    metadata = {"day": datetime(1975, 1, 2).date(), "huge": 10**30, "nan": math.nan, "z": "a\0b"}
    await store.put([note("d", metadata=metadata)])
    filters = ('field("day", eq="1975-01-02")', 'field("huge", gt=1e29)')
    for filter in (*filters, field_filter("z", in_=["a\0b"])):
        assert await found(store, filter=filter) == ["d"]
    assert await found(store, filter='field("nan", exists=true)') == []


def test_impossible_times_and_places_are_refused():
    for make in (
        lambda: Period(datetime(1976, 1, 1), datetime(1975, 1, 1)),
        lambda: Period("1975"),
        lambda: Period.at(datetime.max),
        lambda: Period(datetime.fromisoformat("0001-01-01T00:00+05:00")),
        lambda: Box.at(lon=181, lat=0),
        lambda: Box.at(lon=0, lat=math.nan),
        lambda: Document(""),
    ):
        with pytest.raises(InputError):
            make()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"limit": 0}, UsageError, "at least 1"),
        ({"limit": MAX_LIMIT + 1}, UsageError, "at most 100,000"),
        ({"per_document": "1"}, WrongTypeError, "whole number"),
        ({"mode": "fuzzy"}, UsageError, "'hybrid'"),
        ({"candidate_stores": []}, UsageError, "must name"),
        ({"candidate_stores": ["web"]}, UsageError, "'vector'"),
        ({"filter": 'and(or(), predicate(name="evn"))'}, UsageError, "Did you mean 'even'"),
        ({"filter": predicate_filter("even", args={"by": 2})}, UsageError, "argument 'by'"),
        ({"filter": 'predicate(name="broken")'}, ZeroDivisionError, "zero"),
    ],
)
async def test_a_bad_search_says_why(store, options, error, message):
    with pytest.raises(error, match=message):
        await store.search("tape", **options)


async def test_one_id_is_not_taken_for_a_list_of_letters(store):
    with pytest.raises(WrongTypeError):
        await store.delete("12")
    assert (await store.info()).documents == 600


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        ([[1.0]], "1 vectors for 2 texts"),
        ([[1.0], [1.0, 2.0]], "several widths"),
        ([[1.0], [math.nan]], "finite"),
        ([[], []], "1 to 16,000"),
        ([[1.0] * (MAX_DIMENSIONS + 1)] * 2, "1 to 16,000"),
        ([1.0, 2.0], "sequence of numbers"),
    ],
)
async def test_a_faulty_embedder_writes_nothing(vectors, message):
    class Faulty(WordEmbedder):
        async def embed(self, texts):
            return vectors

    async with open_store(":memory:", embedder=Faulty()) as store:
        with pytest.raises(InputError, match=message):
            await store.put([note("d", "a", "b")])
        assert (await store.info()).documents == 0


async def test_a_view_follows_a_change_of_model():
    async with open_store(":memory:", embedder=WordEmbedder()) as store:
        await store.put([note("a", "kitten")])
        view = store.scoped('text("kitten")')
        await store.reembed(WordEmbedder("other", 32))
        assert await found(view, "cat") == ["a"]


async def test_a_narrow_condition_is_looked_up_first(store):
    filter = 'and(predicate(name="even"), field("n", gte=2), field("n", lt=5))'
    plan = (await store.search("tapes", filter=filter, explain=True)).plan
    assert [(step.action, step.passages) for step in plan.steps] == [
        ("search", 600),
        ("look up", 5),
        ("check", 598),
        ("call", 2),
        ("keep", 2),
        ("rank", 2),
        ("return", 2),
    ]
    assert plan.terms == ("tape",)
    assert 'field("n", lt=5)' in str(plan)


async def test_a_broad_filter_is_checked_on_a_shortlist_unless_the_planner_is_off(store):
    for planner in (True, False):
        options = {"filter": 'field("n", gte=2)', "planner": planner}
        assert ("shortlist" in str((await store.search("tape", explain=True, **options)).plan)) is (
            planner
        )


async def test_the_store_is_a_duplex_whose_frames_cross_a_wire(store):
    queries = [SearchQuery("tape", 'field("n", eq=7)', explain=True), SearchQuery("x", "and(")]
    sent = [decode(encode(query), types=[SearchQuery]) for query in queries]
    replies = {reply.call_id: reply for reply in await (source(sent) | store).collect()}
    good, bad = (replies[query.call_id] for query in queries)
    assert [hit.doc_id for hit in good.unwrap().hits] == ["7"]
    assert decode(encode(good), types=[SearchReply]) == good
    assert bad.error.code == "invalid_arguments"


@pytest.mark.parametrize("options", [{"limit": MAX_PAGE + 1}, {"cursor": "-1"}, {"op": "up"}])
async def test_a_bad_tree_query_is_answered(store, options):
    async with store.trees.open() as conn:
        reply = await conn.call(TreeQuery("main", **{"op": "children", **options}))
    assert reply.error.code == "invalid_arguments"


async def test_a_walk_ranks_once_and_the_cache_is_bounded(store, monkeypatch):
    asked = []
    postings = full_text.TextReader.postings

    def counted(db, term, where):
        asked.append(term)
        return postings(db, term, where)

    monkeypatch.setattr(full_text.TextReader, "postings", counted)
    async with store.trees.open() as conn:
        for node_id in (None, "7#0", "8#0"):
            (await conn.call(TreeQuery("main", "children", node_id, "tape"))).unwrap()
        assert asked == ["tape"]
        for query in (*map(str, range(CACHED_QUESTIONS)), "tape"):
            (await conn.call(TreeQuery("main", "node", None, query))).unwrap()
    assert asked.count("tape") == 2


async def test_both_duplexes_obey_the_laws(store):
    await check_duplex(store, SearchQuery("tape", limit=1))
    await check_duplex(store.trees, TreeQuery("main", "node"))


@settings(max_examples=40)
@given(any_filters)
def test_any_filter_and_its_negation_divide_the_store(filter):
    async def run():
        names = {part.name for part in _predicates_in(filter)}
        predicates = dict.fromkeys(names, lambda hit, /, *args, **more: hit.doc_id == "a")
        async with open_store(":memory:", predicates=predicates) as store:
            await store.put([note("a", "tape", metadata={"n": 1}), note("b")])
            both = await found(store, filter=filter) + await found(store, filter=~filter)
        assert sorted(both) == ["a", "b"]

    asyncio.run(run())


async def test_a_heading_is_found_in_any_document_and_at_any_depth():
    deep = Section("Spec", (Section("2. Rejected ideas", (Section("One", (Passage("deep"),)),)),))
    split = Section("Rejected", (Section("Ideas", (Passage("two headings"),)),))
    async with open_store(":memory:") as store:
        await store.put(
            [
                Document("a", (deep, split, Section("Rejected Idea", (Passage("near"),)))),
                Document("b", (Section("REJECTED IDEAS", (Passage("other"),)),)),
                Document("c", (Passage("rejected ideas"),), path=("rejected ideas", "c")),
                Document("d", (Passage("titled"),), title="Rejected ideas"),
            ]
        )
        result = await store.search(filter=heading_filter("rejected ideas"))
    assert [hit.text for hit in result.hits] == ["deep", "near", "other"]


async def test_aliases_count_as_a_title_and_keywords_as_the_first_passage():
    passages = (Passage("one"), Passage("two"))
    async with open_store(":memory:") as store:
        await store.put(
            [
                Document("b", passages, keywords=("levain",)),
                Document("a", passages, aliases=("Levain",)),
                Document("c", passages * 3),
            ]
        )
        hits = (await store.search("levain")).hits
        assert [(hit.doc_id, hit.text) for hit in hits] == [
            ("a", "one"),
            ("a", "two"),
            ("b", "one"),
        ]
        for aliases, words in (("one", "not one string"), (("x" * 2001,), "over the limit")):
            with pytest.raises(InputError, match=words):
                await store.put([Document("d", aliases=aliases)])
