"""Upgrading a store of format 1. test_format_1.py checks what it holds afterwards."""

import asyncio
import os
import sqlite3
import sys
from contextlib import closing

import pytest

from frameweave.stores import StoreFormatError, StoreUnavailableError, open_store
from frameweave.stores.backends.addresses import is_postgres
from frameweave.testing.store_checks.common import found, note

from .postgres.server import run_sql

KILLED_AFTER_THE_LAST_STEP = """
import asyncio, importlib, os, signal, sys
from frameweave.stores import open_store

schema = importlib.import_module(f"frameweave.stores.backends.{sys.argv[2]}.schema")
schema.UPGRADES[schema.FORMAT_VERSION].append(lambda _: os.kill(os.getpid(), signal.SIGKILL))
asyncio.run(open_store(sys.argv[1]).__aenter__())
"""

SQLITE_LAYOUT = (
    "SELECT * FROM pragma_user_version",
    "SELECT type, name, iif(type = 'table', '', sql) FROM sqlite_master ORDER BY 2",
    "SELECT m.name, c.* FROM sqlite_master m, pragma_table_info(m.name) c ORDER BY 1, 2",
)
POSTGRES_LAYOUT = (
    "SELECT * FROM frameweave.frameweave_format",
    "SELECT indexdef FROM pg_indexes WHERE schemaname = 'frameweave' ORDER BY 1",
    """SELECT pg_get_functiondef(oid) FROM pg_proc
       WHERE pronamespace = 'frameweave'::regnamespace ORDER BY 1""",
    """SELECT table_name, column_name, udt_name, is_nullable, column_default
       FROM information_schema.columns WHERE table_schema = 'frameweave'
       ORDER BY 1, ordinal_position""",
)


def layout(address):
    """The format's number, and every table, column and index."""
    if is_postgres(address):
        return [run_sql(address, query) for query in POSTGRES_LAYOUT]
    with closing(sqlite3.connect(address)) as db:
        return [db.execute(query).fetchall() for query in SQLITE_LAYOUT]


async def search(address):
    async with open_store(address) as store:
        return await found(store, "heap")


async def test_an_upgraded_store_has_the_tables_of_a_new_one(old, tmp_path):
    await search(old)
    upgraded = layout(old)
    if is_postgres(old):
        run_sql(old, "DROP SCHEMA frameweave CASCADE")
    else:
        os.remove(old)
    assert await search(old) == []
    assert layout(old) == upgraded


async def test_a_kill_leaves_the_old_format_and_the_next_opening_upgrades(old):
    before = layout(old)
    backend = "postgres" if is_postgres(old) else "sqlite"
    killed = await asyncio.create_subprocess_exec(
        sys.executable, "-c", KILLED_AFTER_THE_LAST_STEP, old, backend
    )
    assert (await killed.wait(), layout(old)) == (-9, before)
    assert await search(old) == ["runs"]
    assert layout(old)[0] == [(2,)]


async def test_several_may_upgrade_at_once(old):
    assert await asyncio.gather(*(search(old) for _ in range(6))) == [["runs"]] * 6


async def test_a_file_that_may_not_be_written_is_searched_as_it_is(old_file, monkeypatch):
    # Permissions do not bind root.
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    assert await search(old_file) == ["runs"]
    assert layout(old_file)[0] == [(1,)]


async def test_a_read_only_server_is_searched_as_it_is(old_database):
    assert await search(f"{old_database}?options=-cdefault_transaction_read_only%3Don") == ["runs"]
    assert layout(old_database)[0] == [(1,)]


async def test_another_user_searches_at_once_and_writes_after_the_owner_has_upgraded(
    old_database, postgres_server
):
    roles = "pg_read_all_data, pg_write_all_data"
    run_sql(
        old_database, f"CREATE USER clerk PASSWORD '{postgres_server.password}' IN ROLE {roles}"
    )
    async with open_store(old_database.replace("tester:", "clerk:")) as store:
        assert await found(store, "heap") == ["runs"]
        with pytest.raises(StoreUnavailableError, match="open it once as the owner"):
            await store.put([note("a", "drum")])
        await search(old_database)
        await store.put([note("a", "drum")])
        assert await found(store, "drum") == ["a"]


async def test_a_worker_stops_writing_once_a_later_release_has_upgraded(postgres_url):
    async with open_store(postgres_url) as store:
        run_sql(postgres_url, "UPDATE frameweave.frameweave_format SET version = version + 1")
        with pytest.raises(StoreFormatError, match="newer format"):
            await store.put([note("a", "drum")])
