"""Vector and hybrid search, and the record of the model."""

from collections.abc import Sequence

from frameweave.frames import UsageError
from frameweave.stores import EmbeddingMismatchError
from frameweave.stores.model.vectors import EMBED_BATCH

from .common import Opener, WordEmbedder, found, note, refused, same

PETS = (note("dog", "dog sleeps"), note("kitten", "kitten"), note("cat", "cat on a mat"))


async def check_each_mode_ranks_its_own_way(opened: Opener) -> None:
    embedder = WordEmbedder()
    async with opened(embedder=embedder) as store:
        await store.put(PETS)
        same(await found(store, "cat", mode="text"), ["cat"])
        hits = (await store.search("cat", mode="vector")).hits
        scores = [(hit.doc_id, round(hit.score, 4)) for hit in hits]
        same(scores, [("kitten", 1), ("cat", 0.5), ("dog", 0)])
        same(await found(store, "cat"), ["cat", "kitten", "dog"])
        same(await found(store, "?!"), [])
    async with opened() as store:
        same(await found(store, "cat"), ["cat"])
        (vector,) = await embedder.embed(["cat"])
        same(await found(store, vector=vector, limit=1), ["kitten"])
        with refused(UsageError, "'words'"):
            await store.search("cat", mode="hybrid")


async def check_candidate_stores_offer_and_the_mode_ranks(opened: Opener) -> None:
    async with opened(embedder=WordEmbedder()) as store:
        await store.put(PETS)
        same(await found(store, "cat", mode="vector", candidate_stores=["text"]), ["cat"])
        result = await store.search("cat", candidate_stores=["vector"], candidate_limit=2)
        same([hit.doc_id for hit in result.hits], ["cat", "kitten"])
        same(result.truncated, ("vector",))


async def check_another_model_is_refused_before_any_write(opened: Opener) -> None:
    async with opened(embedder=WordEmbedder()) as store:
        await store.put(PETS)
        before = await store.info()
        same((before.model, before.dimensions, before.unembedded), ("words", 384, 0))
        with refused(EmbeddingMismatchError, "384 wide"):
            await store.search(vector=[1.0, 2.0])
    for other in (WordEmbedder(width=768), WordEmbedder("other")):
        async with opened(embedder=other) as store:
            with refused(EmbeddingMismatchError, "reembed"):
                await store.put([note("cat", "replaced"), note("new", "bird")])
            with refused(EmbeddingMismatchError, "reembed"):
                await store.search("cat")
            same(await store.info(), before)
            same(await found(store, "mat", mode="text"), ["cat"])


async def check_the_model_is_checked_inside_the_write(opened: Opener) -> None:
    async with opened(embedder=WordEmbedder()) as rival:

        class Overtaken(WordEmbedder):
            async def embed(self, texts: Sequence[str]) -> list[list[float]]:
                await rival.put(PETS)
                return await super().embed(texts)

        async with opened(embedder=Overtaken("other")) as store:
            with refused(EmbeddingMismatchError, "'words'"):
                await store.put([note("late", "bird")])
            same((await store.info()).documents, len(PETS))


async def check_reembedding_fills_in_only_what_is_missing(opened: Opener) -> None:
    async with opened() as store:
        await store.put(PETS)
        with refused(UsageError, "no vectors"):
            await store.search("cat", mode="vector")
        await store.reembed(WordEmbedder())
        same(await found(store, "cat", mode="vector", limit=1), ["kitten"])
    async with opened() as store:
        await store.put([note("bird", "sings", title="Bird")])
        same((await store.info()).unembedded, 1)
        await store.reembed(embedder := WordEmbedder())
        same(embedder.texts[1:], ["Bird\nsings"])
        same((await store.info()).unembedded, 0)


async def check_a_failed_reembedding_loses_nothing_and_resumes(opened: Opener) -> None:
    def fail(done: int, total: int) -> None:
        raise ConnectionError(f"stopped at {done} of {total}")

    async with opened(embedder=WordEmbedder(width=32)) as store:
        await store.put([*PETS, note("many", *["filler"] * EMBED_BATCH)])
        with refused(ConnectionError, f"{EMBED_BATCH} of {EMBED_BATCH + 3}"):
            await store.reembed(WordEmbedder("other", 64), on_progress=fail)
        info = await store.info()
        same((info.model, info.unembedded), ("words", 0))
        same(await found(store, "cat", mode="vector", limit=1), ["kitten"])
        await store.reembed(other := WordEmbedder("other", 64))
        same(other.texts[1:], ["filler"] * 3)
        info = await store.info()
        same((info.model, info.dimensions, info.unembedded), ("other", 64, 0))
        same(await found(store, "cat", mode="vector", limit=1), ["kitten"])


async def check_vector_search_sees_another_writer(opened: Opener) -> None:
    async with opened(embedder=WordEmbedder()) as store, opened(embedder=WordEmbedder()) as writer:
        await writer.put(PETS)
        same(await found(store, "cat", mode="vector", limit=1), ["kitten"])
        await writer.delete(["kitten"])
        same(await found(store, "cat", mode="vector", limit=1), ["cat"])
