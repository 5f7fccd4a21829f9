"""Writing, replacing and deleting."""

import asyncio
from datetime import datetime

from frameweave.frames import InputError
from frameweave.stores import Box, Document, Fact, Hit, Passage, Period, Section, and_filters
from frameweave.stores.model.documents import Fingerprint

from .common import Opener, WordEmbedder, found, note, refused, same


async def check_a_document_comes_back_whole(opened: Opener) -> None:
    metadata = {"year": 1975, "tags": ["a", {"b": None}], "it's": 'é"%', "big": 2**53 + 1}
    passage = Passage("Tapes 'sort' well;\n-- 数据 %s \\", 3, 9, 2)
    document = Document(
        "o'x#1",
        (Section("a/b%2F", (passage,)),),
        title="Sorting",
        metadata=metadata,
        source="in/x.pdf",
        tree_id="papers",
        path=("in", "x.pdf"),
    )
    async with opened() as store:
        await store.put([document])
    async with opened(create=False) as store:
        (hit,) = (await store.search(filter=and_filters())).hits
    place = ("in/x.pdf", 3, 9, 2, "papers", ("in", "x.pdf", "a/b%2F"))
    same(hit, Hit("o'x#1", "o'x#1#2", 0.0, passage.text, "Sorting", *place, metadata))


async def check_nothing_of_a_replaced_document_remains(opened: Opener) -> None:
    fact = Fact("cites", "x", Period.at(datetime(1975, 1, 1)), Box.at(lon=1, lat=2))
    old = note("a", "tape", "drum", title="ancient", facts=(fact,), metadata={"old": 1})
    async with opened(embedder=WordEmbedder()) as store:
        await store.put([old, note("b", "bystander")])
        await store.put([note("a", "first"), note("a", "disk", tree_id="new")])
        same(await found(store, "tape drum ancient first", mode="text"), [])
        same(await found(store, "disk", mode="vector"), ["a", "b"])
        for filter in ('graph(entity="x")', "temporal()", "spatial()", 'field("old", eq=1)'):
            same(await found(store, filter=filter), [], filter)
        same(await found(store, filter='tree(tree_id="main")'), ["b"])
        same((await store.info()).passages, 2)


async def check_delete_counts_what_was_there(opened: Opener) -> None:
    async with opened() as store:
        await store.put([note("a", "tape"), note("A", "tape"), note("b", "tape", tree_id="t")])
        same(await store.delete(["a", "b", "a", "absent"]), 2)
        same(await store.delete([]), 0)
        same(await found(store, "tape"), ["A"])
        info = await store.info()
        same((info.documents, info.passages, info.trees), (1, 1, ("main",)))


async def check_a_batch_is_whole_or_absent(opened: Opener) -> None:
    async with opened() as store:
        await store.put([note("a", "old")])
        with refused(InputError, "'bad'"):
            await store.put([note("a", "new"), note("bad", metadata={"x": object()})])
        same(await found(store, "old"), ["a"])
        same(await found(store, "new"), [])


async def check_a_document_without_text_is_found_by_title(opened: Opener) -> None:
    async with opened() as store:
        await store.put([Document("1", title="Zürich"), Document("2", (Section("Bern"),))])
        same(await found(store, "zurich"), ["1"])
        same(await found(store, filter=and_filters()), ["1", "2"])


async def check_fingerprints_are_paged_and_found(opened: Opener) -> None:
    ids = [f"{number:04}" for number in range(1100)]
    async with opened() as store:
        await store.put(note(name, origin=name[-1], fingerprint=f"v{name}") for name in ids)
        same([each.doc_id async for each in store.fingerprints()], ids)
        same([each.doc_id async for each in store.fingerprints("7")], ids[7::10])
        known = await store.fingerprints_of(["0012", "absent"])
        same(known, {"0012": Fingerprint("0012", "2", "0012", "v0012")})


async def check_a_reader_never_sees_half_a_write(opened: Opener) -> None:
    def edition(number: int) -> list[Document]:
        return [note(name, *[f"edition {number}"] * 10) for name in "abc"]

    async with opened() as first, opened() as second, opened() as reader:
        await first.put(edition(0))
        writers = (first, second)
        writes = asyncio.gather(*(writers[n % 2].put(edition(n)) for n in range(1, 20)))
        try:
            while not writes.done():
                hits = (await reader.search("edition", limit=100)).hits
                same((len(hits), len({hit.text for hit in hits})), (30, 1))
        finally:
            await writes
