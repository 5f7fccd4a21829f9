"""An index seen from one process while another writes it, or dies writing it."""

import asyncio
import sqlite3
import sys
from collections import Counter, defaultdict
from contextlib import closing

from frameweave.stores import open_store
from frameweave.stores.ingest import index_paths

FILES, SECTIONS = 60, 40

# The writer says when a batch is in, and goes straight on to the next.
WRITER = """
import asyncio, sys
from frameweave.stores import open_store
from frameweave.stores.ingest import index_paths
from frameweave.stores.ingest.pipeline import indexing

async def main():
    indexing.BATCH_PASSAGES = 100
    async with open_store(sys.argv[2]) as store:
        await index_paths(store, sys.argv[1], on_progress=lambda _: print(flush=True))
    sys.stdin.read()

asyncio.run(main())
"""


def write(folder, version):
    folder.mkdir(exist_ok=True)
    for n in range(FILES):
        sections = (f"# Part {part}\n\ncommon {version}\n\n" for part in range(SECTIONS))
        (folder / f"{n}.md").write_text("".join(sections))


async def start_writer(folder, db):
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    return await asyncio.create_subprocess_exec(sys.executable, "-c", WRITER, folder, db, **pipes)


async def versions(store):
    """How many documents there are of each version. Each must be whole, and of one version."""
    texts = defaultdict(list)
    for hit in (await store.search("common", limit=2 * FILES * SECTIONS)).hits:
        texts[hit.doc_id].append(hit.text.split()[1])
    assert all(found == found[:1] * SECTIONS for found in texts.values())
    return Counter(found[0] for found in texts.values())


async def test_another_process_searches_while_documents_are_replaced(tmp_path):
    folder, db = tmp_path / "files", tmp_path / "x.db"
    write(folder, "old")
    async with open_store(db) as store:
        await index_paths(store, folder)
        write(folder, "new")
        writer = await start_writer(folder, db)
        seen = Counter()
        while seen["new"] < FILES:
            await writer.stdout.readline()
            seen = await versions(store)
            assert seen.total() == FILES
            assert writer.returncode is None
        await writer.communicate(b"")
    assert writer.returncode == 0


async def test_after_a_kill_each_document_is_whole_or_absent(tmp_path):
    folder, db = tmp_path / "files", tmp_path / "x.db"
    for version, batches in (("first", 8), ("second", 2)):
        write(folder, version)
        writer = await start_writer(folder, db)
        for _ in range(batches):
            assert await writer.stdout.readline()
        writer.kill()
        await writer.communicate()
        async with open_store(db, create=False) as store:
            seen = await versions(store)
        assert seen[version] > 0
    with closing(sqlite3.connect(db)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    async with open_store(db) as store:
        assert (await index_paths(store, folder)).unchanged == seen["second"]
        assert await versions(store) == {"second": FILES}
