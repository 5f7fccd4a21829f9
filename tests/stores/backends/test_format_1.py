"""An index written in format 1, which every later release must go on reading.

`fill` wrote tests/fixtures/index-1.db, which was then vacuumed to pages of 1 KiB, and the database
that `pg_dump --inserts` saved as index-1.sql. Never write those files again: if a test here fails,
users' stores have stopped working. A new format gets new files.
"""

from datetime import UTC, datetime

import pytest

from frameweave.frames import Citation
from frameweave.stores import (
    Box,
    Document,
    EmbeddingMismatchError,
    Fact,
    Memory,
    Passage,
    Period,
    Section,
    StoreInfo,
    TreeClient,
    open_store,
)
from frameweave.stores.embeddings import FunctionEmbedder
from frameweave.stores.model.documents import Fingerprint

from .conftest import SQLITE_FIXTURE as FIXTURE

TAPES, PASSES = "Sorted runs are merged from three tapes.", "A fourth tape saves a pass."
HEAP = "A heap makes runs longer than memory."
WORDS = "Don't port C++ in Zürich or Łódź. 我们喜欢数据库。"

DOCUMENTS = [
    Document(
        "papers/merging.md",
        (
            Section("Method", (Passage(TAPES, 3, 4),), summary="How it is done"),
            Section("Results", (Section("In/out, 100%", (Passage(PASSES, 10, 10),)),)),
        ),
        title="Polyphase merging",
        facts=(Fact("cites", "runs"), Fact("written_at", time=Period.at(datetime(1975, 3, 1)))),
        metadata={"status": "Final", "pages": 12, "tags": ["sort", "io"], "extra": {"a": None}},
        path=("papers", "merging.md"),
        origin="/library/papers/merging.md",
        fingerprint="one",
    ),
    Document(
        "runs",
        (Passage(HEAP, 2, 2, page=2),),
        source="runs.pdf",
        facts=(
            Fact("written_at", time=Period(datetime(1963, 1, 1), datetime(1964, 1, 1))),
            Fact("located_in", place=Box.at(lon=-118.24, lat=34.05)),
        ),
        metadata={"status": "Draft", "pages": 2.5},
    ),
    Document("words", (Passage(WORDS),), tree_id="notes"),
]


def embedder(model="topics-1"):
    def count_topics(texts):
        return [[0.1 + text.count(word) for word in ("three", "fourth", "heap")] for text in texts]

    return FunctionEmbedder(count_topics, model=model)


def memory_at(store, now):
    return Memory(store.memory.backend, clock=lambda: now).for_tenant("team-a")


async def fill(path):
    async with open_store(path, embedder=embedder()) as store:
        await store.put(DOCUMENTS)
        await memory_at(store, 1000).write("retention", {"text": "Logs are kept.", "days": 30})
        await memory_at(store, 1000).write("lease", "held", ttl=60, text="")


@pytest.fixture
async def store(old):
    async with open_store(old, embedder=embedder(), create=False) as store:
        yield store


async def texts(store, query="", **options):
    return [hit.text for hit in (await store.search(query, **options)).hits]


def test_the_fixture_is_one_file_in_format_1():
    assert FIXTURE.read_bytes()[60:64] == (1).to_bytes(4)
    assert list(FIXTURE.parent.glob("index-1.db*")) == [FIXTURE]


async def test_documents_come_back_whole(store):
    assert await store.info() == StoreInfo(3, 4, ("main", "notes"), "topics-1", 3, 0)
    (hit,) = (await store.search("passes", mode="text")).hits
    assert (hit.node_id, hit.title, hit.text) == (f"{hit.doc_id}#5", "Polyphase merging", PASSES)
    assert hit.path == ("papers", "merging.md", "Results", "In/out, 100%")
    assert hit.citation == Citation("papers/merging.md", 10, 10)
    assert hit.metadata == DOCUMENTS[0].metadata
    (hit,) = (await store.search("heap", mode="text")).hits
    assert hit.citation == Citation("runs.pdf", 2, 2, 2)
    origin = "/library/papers/merging.md"
    assert [each async for each in store.fingerprints(origin)] == [
        Fingerprint("papers/merging.md", origin, "papers/merging.md", "one")
    ]


@pytest.mark.parametrize(
    ("filter", "expected"),
    [
        ('text("sorting tape")', [TAPES]),
        ('text("polyphase")', [TAPES, PASSES]),
        ("""text("don't C++ zurich Łódź 数据库")""", [WORDS]),
        ('heading("results")', [PASSES]),
        ('leaf_scope(path="papers")', [TAPES, PASSES]),
        ('tree(path=["papers", "merging.md", "Results", "In/out, 100%"])', [PASSES]),
        ('tree(tree_id="notes")', [WORDS]),
        ('cites("runs")', [TAPES, PASSES]),
        ('written_between("1975-03-01", "1975-03-02")', [TAPES, PASSES]),
        ('temporal("1963-06", "1963-07", relation="contains")', [HEAP]),
        ("located_in(167, 30, -67, 40)", [HEAP]),
        ('field("status", ne="Final")', [HEAP, WORDS]),
        ('field("pages", lt=3)', [HEAP]),
        ('and(field("tags", eq="io"), field("extra", exists=true))', [TAPES, PASSES]),
    ],
)
async def test_filters_select_what_they_did(store, filter, expected):
    assert await texts(store, filter=filter) == expected


async def test_vectors_rank_and_know_their_model(store, old):
    assert await texts(store, vector=[0, 1, 0], mode="vector", limit=1) == [PASSES]
    assert await texts(store, "heap", mode="hybrid", limit=1) == [HEAP]
    async with open_store(old, embedder=embedder("topics-2")) as other:
        with pytest.raises(EmbeddingMismatchError):
            await other.search("heap")


async def test_the_tree_is_walked_and_ranked(store):
    async with TreeClient(store, "main") as tree:
        sections = [node async for node in tree.children("papers/merging.md#0")]
        ranked = [node async for node in tree.children("papers/merging.md#0", query="fourth")]
    assert [(node.title, node.summary) for node in sections] == [
        ("Method", "How it is done"),
        ("Results", ""),
    ]
    assert (ranked[0].title, ranked[0].evidence.matched) == ("Results", ("fourth",))


async def test_memory_keeps_its_records(store):
    memory = memory_at(store, 1059)
    (record,) = await memory.search("log")
    assert (record.key, record.value) == ("retention", {"text": "Logs are kept.", "days": 30})
    assert record.written_at == datetime.fromtimestamp(1000, UTC)
    assert await store.memory.get("retention") is None
    assert (await memory.get("lease")).value == "held"
    assert await memory_at(store, 1060).get("lease") is None
    assert await memory.compare_and_set("retention", 7, version=record.version)


async def test_it_can_still_be_written(store):
    await store.put([Document("papers/merging.md", (Passage("Drums replace the tapes."),))])
    assert await store.delete(["runs"]) == 1
    assert await texts(store, "tape heap", mode="text") == ["Drums replace the tapes."]
    assert await store.info() == StoreInfo(2, 2, ("main", "notes"), "topics-1", 3, 0)
