"""Work runs off the event loop, and stops when it is cancelled."""

import asyncio
import sqlite3
import threading
from contextlib import closing

import pytest

from frameweave.stores import StoreUnavailableError, open_store
from frameweave.stores.backends.sqlite import files, full_text, vectors
from frameweave.stores.backends.sqlite.database import READERS, SqliteDatabase
from frameweave.testing.store_checks.common import found, note

FOREVER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"


class Endless:
    """A job that runs a query which only an interruption can end."""

    def __init__(self):
        self.started, self.stopped = asyncio.Event(), asyncio.Event()
        self._tell = asyncio.get_running_loop().call_soon_threadsafe

    def __call__(self, db, *args):
        self._tell(self.started.set)
        try:
            getattr(db, "_db", db).execute(FOREVER).fetchall()
        finally:
            self._tell(self.stopped.set)

    async def cancel(self, work):
        task = asyncio.ensure_future(work)
        await self.started.wait()
        task.cancel()
        await self.stopped.wait()
        with pytest.raises(asyncio.CancelledError):
            await task


@pytest.fixture(params=["file", "memory"])
def address(request, tmp_path):
    return ":memory:" if request.param == "memory" else str(tmp_path / "x.db")


async def test_a_cancelled_search_stops_and_frees_its_connection(address, monkeypatch):
    async with open_store(address) as store:
        await store.put([note("a", "tape")])
        with monkeypatch.context() as patch:
            for _ in range(READERS + 1):
                patch.setattr(full_text.TextReader, "rank", endless := Endless())
                await endless.cancel(store.search("tape"))
        assert await found(store, "tape") == ["a"]


async def test_a_cancelled_write_is_undone(address):
    database, endless = await SqliteDatabase.open(address), Endless()

    def write(db):
        db.execute("UPDATE state SET version = 99")
        endless(db)

    await endless.cancel(database.write(write))
    assert (await database.write(vectors.state)).version == 0
    await database.aclose()


async def test_closing_ends_a_running_search_and_every_thread(address, monkeypatch):
    before = set(threading.enumerate())
    monkeypatch.setattr(full_text.TextReader, "rank", endless := Endless())
    async with open_store(address) as store:
        search = asyncio.create_task(store.search("tape"))
        await endless.started.wait()
        threads = [each for each in set(threading.enumerate()) - before if "sqlite" in each.name]
    for work in (search, store.search("tape"), store.put([note("a")])):
        with pytest.raises(StoreUnavailableError, match="closed"):
            await work
    assert threads
    for thread in threads:
        await asyncio.to_thread(thread.join)


async def test_a_slow_search_holds_up_neither_searches_nor_writes(tmp_path, monkeypatch):
    monkeypatch.setattr(full_text.TextReader, "rank", endless := Endless())
    async with open_store(tmp_path / "x.db") as store:
        slow = asyncio.create_task(store.search("tape"))
        await endless.started.wait()
        await store.put([note("a", "tape")])
        assert await found(store, filter='text("tape")') == ["a"]
        await endless.cancel(slow)


async def test_a_write_waits_for_another_writer_up_to_a_limit(tmp_path, monkeypatch):
    async with open_store(tmp_path / "x.db") as store:
        with closing(sqlite3.connect(tmp_path / "x.db")) as rival:
            rival.execute("BEGIN IMMEDIATE")
            with monkeypatch.context() as patch:
                patch.setattr(files, "LOCK_TIMEOUT", 0)
                with pytest.raises(StoreUnavailableError, match="another process") as caught:
                    await store.put([note("late", "tape")])
            assert caught.value.retryable
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(store.put([note("cancelled", "tape")]), 0.1)
            waiting = asyncio.create_task(store.put([note("patient", "tape")]))
            assert await found(store, "tape") == []
        await waiting
        assert await found(store, "tape") == ["patient"]
