import asyncio
import os
import signal
from contextlib import contextmanager

import anyio
import pytest

from frameweave.stores import SearchQuery, StoreUnavailableError, open_store
from frameweave.testing import check_duplex
from frameweave.testing.store_checks.common import found, note

from .server import run_sql, running_postgres

psycopg = pytest.importorskip("psycopg", reason="needs the 'postgres' extra")
database = pytest.importorskip("frameweave.stores.backends.postgres.database")

OURS = "datname = current_database() AND application_name = 'frameweave'"


@pytest.fixture
async def store(postgres_url):
    async with open_store(postgres_url) as store:
        await store.put([note("a", "tape")])
        yield store


@contextmanager
def holding(url, table):
    """Makes every statement that touches the table wait on the server."""
    with psycopg.connect(url) as connection:
        connection.execute(f"LOCK frameweave.{table}")
        yield


async def until_sessions(url, count, test="wait_event_type = 'Lock'"):
    query = f"SELECT count(*) FROM pg_stat_activity WHERE {OURS} AND {test}"
    with anyio.fail_after(30):
        while await asyncio.to_thread(run_sql, url, query) != [(count,)]:
            pass


async def test_cancelling_a_task_cancels_its_query_on_the_server(store, postgres_url):
    with holding(postgres_url, "postings"):
        for _ in range(database.CONNECTIONS + 1):
            search = asyncio.create_task(store.search("tape"))
            await until_sessions(postgres_url, 1)
            search.cancel()
            await asyncio.wait([search])
            assert search.cancelled()
            await until_sessions(postgres_url, 0)
    assert await found(store, "tape") == ["a"]


async def test_so_does_a_cancelled_scope_and_the_write_is_undone(store, postgres_url):
    with holding(postgres_url, "postings"):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(store.put, [note("b", "tape")])
            await until_sessions(postgres_url, 1)
            tasks.cancel_scope.cancel()
        await until_sessions(postgres_url, 0)
    await store.put([note("c", "tape")])
    assert await found(store, filter='tree(tree_id="main")') == ["a", "c"]


async def test_cancelling_at_any_moment_loses_no_connection(store, postgres_url):
    async def work():
        await store.put([note("a", "tape", "tape")])
        await store.memory.write("key", "tape")
        await store.search("tape")

    for turns in range(0, 600, 7):
        task = asyncio.create_task(work())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() or task.exception() is None
    with holding(postgres_url, "postings"):
        searches = asyncio.gather(*(found(store, "tape") for _ in range(database.CONNECTIONS)))
        await until_sessions(postgres_url, database.CONNECTIONS)
    assert all(await searches)


async def test_callers_past_the_pool_wait_their_turn(store, postgres_url):
    with holding(postgres_url, "postings"):
        searches = asyncio.gather(*(found(store, "tape") for _ in range(30)))
        await until_sessions(postgres_url, database.CONNECTIONS)
    assert await searches == [["a"]] * 30
    await until_sessions(postgres_url, database.CONNECTIONS, "TRUE")


async def test_waiting_writers_hold_up_neither_searches_nor_memory(store, postgres_url):
    with psycopg.connect(postgres_url) as rival:
        rival.execute("SELECT FROM frameweave.state FOR UPDATE")
        writes = asyncio.gather(*(store.put([note(str(n))]) for n in range(12)))
        await until_sessions(postgres_url, 1)
        assert await found(store, "tape") == ["a"]
        await store.memory.write("key", 1)
    await writes
    assert (await store.info()).documents == 13


async def test_a_lock_held_too_long_is_reported(store, postgres_url, monkeypatch):
    with monkeypatch.context() as patch, holding(postgres_url, "postings"):
        patch.setattr(database, "LOCK_TIMEOUT", 0.05)
        with pytest.raises(StoreUnavailableError, match="for too long") as caught:
            await store.search("tape")
    assert caught.value.retryable


async def test_a_writer_that_goes_silent_loses_its_locks(postgres_url, monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT", 0.05)
    pool = database.PostgresPool(postgres_url)
    with pytest.raises(StoreUnavailableError):
        async with pool.write():
            await until_sessions(postgres_url, 0, "TRUE")
    await pool.aclose()


async def test_closing_ends_every_call_and_connection(postgres_url):
    async with open_store(postgres_url):
        pass
    with holding(postgres_url, "postings"):
        async with open_store(postgres_url) as store:
            searches = [asyncio.create_task(store.search("tape")) for _ in range(12)]
            await until_sessions(postgres_url, database.CONNECTIONS)
        await until_sessions(postgres_url, 0, "TRUE")
    for work in (*searches, store.put([note("a")]), store.memory.get("key")):
        with pytest.raises(StoreUnavailableError, match="is closed"):
            await work


async def test_a_connection_lost_in_a_call_fails_only_that_call(store, postgres_url):
    with holding(postgres_url, "postings"):
        search = asyncio.create_task(store.search("tape"))
        await until_sessions(postgres_url, 1)
        run_sql(
            postgres_url, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {OURS}"
        )
        with pytest.raises(StoreUnavailableError) as caught:
            await search
    assert caught.value.retryable
    assert await found(store, "tape") == ["a"]


async def test_a_frozen_server_does_not_hold_a_cancelled_caller(store, postgres_url, monkeypatch):
    monkeypatch.setattr(database, "CANCEL_TIMEOUT", 0.3)
    ((pid,),) = run_sql(postgres_url, f"SELECT pid FROM pg_stat_activity WHERE {OURS}")
    os.kill(pid, signal.SIGSTOP)
    try:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(store.search("tape"), 0.05)
        assert await found(store, "tape") == ["a"]
    finally:
        os.kill(pid, signal.SIGCONT)


async def test_a_store_outlives_restarts_of_the_server():
    with running_postgres() as server:
        async with open_store(server.url()) as store, store.open() as conn:
            await store.put([note("a", "tape")])
            checkpoint = await store.memory.write_once("step", 1)
            await asyncio.gather(*(store.search("tape") for _ in range(8)))
            server.stop()
            server.start()
            assert await found(store, "tape") == ["a"]
            await store.put([note("b", "tape")])
            server.stop(crash=True)
            error = (await conn.call(SearchQuery("tape"))).error
            assert (error.code, error.retryable) == ("unavailable", True)
            assert "cannot connect" in error.message
            assert server.password not in repr(error) + conn.scan().to_json()
            server.start()
            assert await found(store, "tape") == ["a", "b"]
            assert await store.memory.write_once("step", 2) == checkpoint


async def test_the_store_is_a_lawful_duplex(store):
    await check_duplex(store, SearchQuery("tape"))
