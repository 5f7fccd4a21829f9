import pytest

from frameweave.frames import InputError, UsageError, WrongTypeError
from frameweave.stores import open_store
from frameweave.stores.core.retriever import Retriever
from frameweave.stores.filters import FilterParseError, field_filter, or_filters
from frameweave.stores.model.documents import Document, Passage
from tests.stores.library import DOCUMENTS, Topics

TEAM_A, TEAM_B = 'field("team", eq="a")', field_filter("team", eq="b")
FINAL = {"source": "field", "name": "status", "eq": "Final"}


def ids(pages):
    return sorted(page.doc_id for page in pages)


@pytest.mark.parametrize(
    "question", ["thirty days", {"query": "thirty days"}, {"query": None, "question": "thirty"}]
)
async def test_a_question_or_a_payload(store, question):
    (page,) = await Retriever(store)(question)
    assert (page.source, page.start_line, page.text[:9]) == ("guide/logs.md", 3, "Logs stay")


async def test_limits(store):
    await store.put([Document("many", (Passage("disk"),) * 9)])
    retriever = Retriever(store, default_limit=2)
    assert len(await Retriever(store)("disk")) == 5
    assert len(await retriever("disk")) == 2
    assert len(await retriever({"query": "disk", "topK": 7})) == 7
    assert len(await retriever({"query": "disk", "top_k": 7}, limit=3)) == 3
    assert len(await Retriever(store, per_document=1)("disk")) == 4


async def test_provided_pages(store):
    assert await Retriever(store)({"query": "logs", "pages": ["mine"]}) == ["mine"]
    assert ids(await Retriever(store)("logs", pages=[])) == ["logs"]
    assert ids(await Retriever(store, use_provided_pages=False)("logs", pages=["x"])) == ["logs"]


async def test_a_call_can_only_narrow_the_filter(store):
    retriever = Retriever(store, filter=TEAM_A)
    assert ids(await retriever("disk")) == ["install", "logs"]
    assert ids(await retriever({"query": "disk", "filters": FINAL})) == ["install"]
    assert await retriever("disk", filter=TEAM_B) == []
    assert await Retriever(store)({"query": "disk", "filter": FINAL}, filter=TEAM_B) == []
    assert await Retriever(store, filter=or_filters([]))("disk") == []


async def test_a_builder_replaces_the_filter_but_not_the_scope(store):
    async def by_team(query, payload):
        assert query == "disk"
        return field_filter("team", eq=payload["team"])

    options = {"filter": TEAM_A, "filter_builder": by_team}
    payload = {"question": "disk", "team": "b"}
    assert ids(await Retriever(store, **options)(payload)) == ["tapes"]
    assert await Retriever(store, **options)(payload, filter=FINAL) == []
    assert await Retriever(store.scoped(TEAM_A), **options)(payload) == []


async def test_embeddings_are_used_only_when_asked_for(store):
    plain, embedding = Retriever(store), Retriever(store, use_embeddings=True, default_limit=1)
    assert await plain("journal") == await embedding("journal", use_embeddings=False) == []
    assert await Retriever(store, mode="vector")("journal", use_embeddings=False) == []
    assert store.embedder.seen == []
    assert ids(await embedding("journal")) == ["logs"]
    assert ids(await plain({"query": "journal", "useEmbeddings": True, "topK": 1})) == ["logs"]
    assert (await Retriever(store, mode="vector")("journal"))[0].score == pytest.approx(1)


async def test_an_embedder_of_its_own_must_be_the_model_of_the_index(store):
    own = Topics()
    assert ids(await Retriever(store, embedder=own, mode="hybrid")("journal", limit=1)) == ["logs"]
    assert await Retriever(store, embedder=own, mode="hybrid")("?") == []
    assert (own.seen, store.embedder.seen) == (["journal"], [])
    with pytest.raises(InputError, match="topics"):
        await Retriever(store, embedder=Topics("other"), use_embeddings=True)("journal")


async def test_embeddings_without_vectors_are_an_error():
    async with open_store(":memory:") as store:
        await store.put(DOCUMENTS)
        with pytest.raises(UsageError, match="no vectors"):
            await Retriever(store, embedder=Topics(), use_embeddings=True)("logs")


@pytest.mark.parametrize("planner", [True, False])
async def test_candidates(store, planner):
    cut = await Retriever(store, candidate_limit=2, planner=planner)("disk")
    assert (len(cut), cut.truncated) == (2, ("text",))
    reranked = Retriever(store, mode="vector", candidate_stores=["text"], planner=planner)
    assert ids(await reranked("tapes journal")) == ["tapes"]


async def test_a_text_store_gives_the_pages(store):
    await store.memory.write("logs", {"text": "the whole page"})
    for texts in ({"logs": "the whole page"}, store.memory):
        pages = await Retriever(store, text_store=texts)("logs tapes")
        assert {page.text for page in pages} == {"the whole page", "Tapes hold more than a disk."}
    with pytest.raises(WrongTypeError, match="int for 'logs'"):
        await Retriever(store, text_store={"logs": 1})("logs")


async def test_resolve_page_makes_or_drops_each_page(store):
    async def resolve(hit):
        return None if hit.doc_id == "tapes" else hit.text.upper()

    retriever = Retriever(store, resolve_page=resolve, text_store={"logs": "page"})
    assert await retriever("logs tapes") == ["PAGE"]


async def test_no_question_finds_nothing(store):
    assert await Retriever(store)({}) == []


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"store": object()}, WrongTypeError),
        ({"text_store": []}, WrongTypeError),
        ({"embedder": len}, WrongTypeError),
        ({"resolve_page": 1}, WrongTypeError),
        ({"default_limit": 0}, UsageError),
        ({"mode": "fuzzy"}, UsageError),
        ({"candidate_stores": ["graph"]}, UsageError),
        ({"filter": "txet()"}, FilterParseError),
    ],
)
async def test_bad_options_are_refused_at_once(store, options, error):
    with pytest.raises(error):
        Retriever(**{"store": store, **options})


@pytest.mark.parametrize(
    "payload", [7, {"topK": "3"}, {"pages": "one"}, {"filter": TEAM_A, "filters": FINAL}]
)
async def test_bad_payloads(store, payload):
    with pytest.raises(InputError):
        await Retriever(store)(payload)
