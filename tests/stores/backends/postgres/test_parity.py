"""Where PostgreSQL is stricter than SQLite, the store must not be."""

from random import Random

import pytest

from frameweave.frames import InputError
from frameweave.stores import (
    Document,
    Fact,
    Passage,
    Section,
    cites_doc,
    field_filter,
    leaf_scope,
    open_store,
    text_filter,
)
from frameweave.stores.memory.records import MAX_NAME_BYTES
from frameweave.stores.model.vectors import MAX_DIMENSIONS
from frameweave.testing.random_filters import QUERIES, random_documents
from frameweave.testing.store_checks import check_store
from frameweave.testing.store_checks.common import WordEmbedder, found, note

from .server import run_sql

NOISE = Random(1).randbytes(5000).hex()
"""Too long for an index entry, even when compressed."""
AWKWARD = [
    "nul\0here",
    "tab\tline\n\\N\\.",
    "$1 %s '",
    *(NOISE[:n] for n in (599, 600, 601)),
    NOISE,
]


@pytest.fixture
async def store(postgres_url):
    async with open_store(postgres_url) as store:
        yield store


async def test_text_scores_are_sqlites_also_after_replacing_and_deleting(store):
    rng = Random(1)
    first, second = random_documents(rng, 60), random_documents(rng, 30)
    async with open_store(":memory:") as sqlite:
        for each in (store, sqlite):
            await each.put(first)
            await each.put(second)
            await each.delete(["doc:3", "doc:40"])
            for document in second:
                await each.memory.write(document.doc_id, repr(document.children))
        for query in (*QUERIES, "tape tape sort"):
            ours, theirs = [
                {hit.node_id: hit.score for hit in (await each.search(query, limit=999)).hits}
                | {record.key: record.score for record in await each.memory.search(query, limit=99)}
                for each in (store, sqlite)
            ]
            assert ours == pytest.approx(theirs, rel=1e-9, abs=1e-10)


async def test_any_text_may_stand_anywhere(store):
    await store.put(
        Document(
            text,
            (Section(text, (Passage(text),), summary=text),),
            facts=(Fact("cites", text), Fact(text, "x")),
            metadata={"name": text, text: 1},
            path=(text, text),
            tree_id=text,
            origin=text,
        )
        for text in AWKWARD
    )
    assert [each.doc_id async for each in store.fingerprints()] == sorted(AWKWARD)
    for text in AWKWARD:
        for filter in (
            cites_doc(text),
            field_filter("name", eq=text),
            field_filter("name", in_=[text, 2]),
            field_filter(text, eq=1),
            leaf_scope(path=(text,)),
            leaf_scope(node_id=f"{text}#2"),
        ):
            (hit,) = (await store.search(filter=filter)).hits
            assert (hit.doc_id, hit.text, hit.path) == (text, text, (text,) * 3)
        greater = await found(store, filter=field_filter("name", gt=text))
        assert greater == [other for other in AWKWARD if other > text]
        assert [each.doc_id async for each in store.fingerprints(text)] == [text]
    assert await found(store, filter=field_filter("name", contains="\0")) == [AWKWARD[0]]
    assert await store.delete(AWKWARD) == len(AWKWARD)
    assert (await store.info()).trees == ()
    with pytest.raises(InputError, match="surrogate"):
        await store.delete(["\ud800"])


async def test_extreme_numbers_compare_exactly(store):
    numbers = [-1.7e308, -(2**63), 0, 5e-324, 0.1, 0.1 + 2**-56, 2**63 - 1, 2.0**63, 1.7e308]
    await store.put(note(repr(number), metadata={"n": number}) for number in numbers)
    for place, number in enumerate(numbers):
        expected = list(map(repr, numbers[:place]))
        assert await found(store, filter=field_filter("n", lt=number)) == expected
        assert await found(store, filter=field_filter("n", in_=[number])) == [repr(number)]


async def test_a_text_filter_needs_every_one_of_many_words(store):
    words = [f"w{number}" for number in range(1000)]
    await store.put([note("all", " ".join(words)), note("but one", " ".join(words[:-1]))])
    assert await found(store, filter=text_filter(" ".join(words))) == ["all"]
    assert await found(store, filter=~text_filter(" ".join(words))) == ["but one"]
    assert await found(store, " ".join(words)) == ["all", "but one"]


async def test_the_longest_names_and_the_widest_vectors(store):
    memory = store.memory.for_tenant(NOISE[:MAX_NAME_BYTES])
    written = await memory.write(NOISE[-MAX_NAME_BYTES:], NOISE)
    assert await memory.get(written.key) == written
    await store.reembed(WordEmbedder(width=MAX_DIMENSIONS))
    await store.put([note("dog", "dog"), note("kitten", "kitten")])
    assert await found(store, "cat", mode="vector") == ["kitten", "dog"]


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
async def test_the_databases_encoding_does_not_matter(postgres_server, encoding):
    url = postgres_server.new_database(f"TEMPLATE template0 ENCODING '{encoding}'")
    await check_store(url, "a_query_is_only_text")


async def test_nothing_is_left_of_what_is_deleted_or_has_expired(store, postgres_url):
    await store.reembed(WordEmbedder(width=8))
    await store.put(documents := random_documents(Random(1), 20))
    await store.delete(document.doc_id for document in documents)
    await store.memory.write("expires", "some words", ttl=1e-6)
    await store.memory.write("deleted", "more words")
    await store.memory.delete("deleted")
    tables = run_sql(
        postgres_url, "SELECT tablename FROM pg_tables WHERE schemaname = 'frameweave'"
    )
    filled = {name for (name,) in tables if run_sql(postgres_url, f"TABLE frameweave.{name}")}
    assert filled == {"frameweave_format", "state", "spaces"}
    assert run_sql(postgres_url, "SELECT passages, length FROM frameweave.state") == [(0, 0)]
