"""One file, shared by readers and a writer."""

import asyncio
import os
import shutil

import pytest

from frameweave.stores import StoreUnavailableError, open_store
from frameweave.stores.backends.sqlite import files
from frameweave.stores.backends.sqlite.backend import SqliteBackend
from frameweave.stores.backends.sqlite.read_only import log_size
from frameweave.stores.backends.where import EVERYTHING
from frameweave.stores.core.store import Store
from frameweave.testing.store_checks.common import found, note


async def write(path, word):
    async with open_store(path) as store:
        await store.put(note(f"{word} {n}", f"{word} " * 30) for n in range(200))
        await store.delete(
            [old.doc_id async for old in store.fingerprints() if word not in old.doc_id]
        )


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.db"


@pytest.fixture
async def backend(path, monkeypatch):
    """Opened without write permission, which does not bind root."""
    await write(path, "apple")
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
        opened = await SqliteBackend.open(str(path))
    yield opened
    await opened.aclose()


async def first(store):
    return await found(store, "apple banana cherry", limit=1)


async def test_a_reader_without_write_permission_follows_the_owner(backend, path):
    reader = Store(backend)
    assert await first(reader) == ["apple 0"]
    await write(path, "banana")
    assert await first(reader) == ["banana 0"]
    async with open_store(path) as owner:
        await owner.put([note("new", "cherry")])
        assert await first(reader) == ["new"]
    assert await first(reader) == ["new"]


async def test_it_follows_a_file_that_is_replaced_by_one_of_the_same_version(backend, path):
    reader = Store(backend)
    assert await first(reader) == ["apple 0"]
    await write(path.with_name("new.db"), "cherry")
    shutil.move(path.with_name("new.db"), path)
    assert await first(reader) == ["cherry 0"]


async def test_its_snapshot_never_mixes_two_commits(backend, path):
    async with backend.snapshot() as snapshot:
        await snapshot.state()
        await write(path, "banana")
        with pytest.raises(StoreUnavailableError, match="changed while") as caught:
            await snapshot.select(EVERYTHING)
    assert caught.value.retryable


async def test_its_search_starts_again_if_the_file_changes_midway(backend, path):
    loop, words = asyncio.get_running_loop(), ["banana"]

    def reindex_once(hit):
        if words:
            asyncio.run_coroutine_threadsafe(write(path, words.pop()), loop).result()
        return True

    reader = Store(backend, predicates={"p": reindex_once})
    assert await found(reader, filter='predicate(name="p")', limit=1) == ["banana 0"]


async def test_the_log_stays_small_while_reads_always_overlap(path, monkeypatch):
    monkeypatch.setattr(files, "LOG_BYTES", 300_000)
    monkeypatch.setattr(files, "LOG_WAIT", 60)

    async def read_in_relay():
        while True:
            async with store._backend.snapshot() as snapshot:
                await snapshot.state()
                await asyncio.sleep(0.01)

    async with open_store(path) as store, asyncio.TaskGroup() as group:
        readers = [group.create_task(read_in_relay()) for _ in range(3)]
        for _ in range(40):
            await store.put([note("a", "tape")])
            assert log_size(path) <= 300_000
        for reader in readers:
            reader.cancel()


async def test_one_long_read_delays_few_writes(path, monkeypatch):
    monkeypatch.setattr(files, "LOG_BYTES", 1_000_000)
    monkeypatch.setattr(files, "LOG_WAIT", 0)
    statements = []
    async with open_store(path) as store, store._backend.snapshot() as snapshot:
        await snapshot.state()
        await store._backend._database.write(lambda db: db.set_trace_callback(statements.append))
        while log_size(path) < 1_800_000:
            await store.put([note("a", "tape")])
    assert sum("wal_checkpoint" in statement for statement in statements) == 1
