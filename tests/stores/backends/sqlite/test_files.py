"""The file on disk: what is refused, and other processes."""

import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from frameweave.frames import InputError, UsageError
from frameweave.stores import StoreFormatError, and_filters, open_store
from frameweave.stores.backends.sqlite.schema import FORMAT_VERSION
from frameweave.testing.store_checks.common import found, note

WRITER = """
import asyncio, itertools, sys
from frameweave.stores import Document, Passage, open_store

async def main():
    async with open_store(sys.argv[1]) as store:
        for edition in itertools.count():
            passages = (Passage(f"tape edition{edition} " + "filler " * 50),) * 40
            await store.put(Document(name, passages) for name in "abcde")
            print(edition, flush=True)

asyncio.run(main())
"""

CRASH = """
import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.executescript(sys.argv[2])
os._exit(0)
"""


def contents(folder):
    # Every reader of a write-ahead log rebuilds its shared-memory file, which holds no data.
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name[-4:] != "-shm"}


async def assert_refused(path, message):
    before = contents(path.parent)
    for create in (True, False):
        with pytest.raises(StoreFormatError, match=message):
            async with open_store(path, create=create) as store:
                await store.put([note("a")])
    assert contents(path.parent) == before


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def crash_after(path, script):
    subprocess.run([sys.executable, "-c", CRASH, path, script], check=True)


async def make_index(path):
    async with open_store(path) as store:
        await store.put([note("a", "tape")])


@pytest.mark.parametrize("data", [b"\n", b"notes", b"# Notes\n" * 2000, b"SQLite format 3\0x"])
async def test_a_file_that_is_no_database_is_left_alone(tmp_path, data):
    (tmp_path / "x.db").write_bytes(data)
    await assert_refused(tmp_path / "x.db", "not a frameweave index")


@pytest.mark.parametrize("run", [run_sql, crash_after])
@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
async def test_another_programs_database_is_left_alone(tmp_path, run, journal):
    unfinished = "PRAGMA cache_size = 1; BEGIN; INSERT INTO documents VALUES (zeroblob(99999))"
    run(
        tmp_path / "x.db", f"PRAGMA journal_mode={journal}; CREATE TABLE documents(x); {unfinished}"
    )
    await assert_refused(tmp_path / "x.db", "not a frameweave index")


@pytest.mark.parametrize("run", [run_sql, crash_after])
async def test_a_newer_format_is_left_alone(tmp_path, run):
    await make_index(tmp_path / "x.db")
    run(tmp_path / "x.db", f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    await assert_refused(tmp_path / "x.db", "newer format.*upgrade")


async def test_an_index_cut_short_is_called_damaged(tmp_path):
    await make_index(path := tmp_path / "x.db")
    path.write_bytes(path.read_bytes()[:9000])
    await assert_refused(path, "damaged")


async def test_bad_addresses_name_the_cause(tmp_path):
    cases = [
        (tmp_path, True, "is a folder"),
        (tmp_path / "absent.db", False, "no index at"),
        (tmp_path / "absent" / "x.db", True, "there is no folder"),
        (tmp_path / ("x" * 300), True, "too long"),
    ]
    for address, create, message in cases:
        with pytest.raises(InputError, match=message):
            await open_store(address, create=create).__aenter__()
    with pytest.raises(UsageError, match="no store opens mysql://") as caught:
        await open_store("mysql://ann:secret@/x").__aenter__()
    assert "secret" not in str(caught.value)
    assert contents(tmp_path) == {}


async def test_any_file_name_works_and_one_file_is_left(tmp_path):
    path = tmp_path / "my #1 100% índex?mode=ro.db"
    path.touch()
    await make_index(path)
    async with open_store(path, create=False) as store:
        assert await found(store, "tape") == ["a"]
    assert [each.name for each in tmp_path.iterdir()] == [path.name]


async def test_an_index_in_a_read_only_folder_is_searched(tmp_path):
    await make_index(tmp_path / "x.db")
    tmp_path.chmod(0o555)
    try:
        async with open_store(tmp_path / "x.db") as store:
            assert await found(store, "tape") == ["a"]
    finally:
        tmp_path.chmod(0o755)


async def test_several_may_make_the_same_index_at_once(tmp_path):
    for attempt in range(5):
        await asyncio.gather(*(make_index(tmp_path / f"{attempt}.db") for _ in range(4)))
        async with open_store(tmp_path / f"{attempt}.db") as store:
            assert await found(store, "tape") == ["a"]


async def test_search_during_another_process_writes_and_after_it_is_killed(tmp_path):
    async def assert_whole(store):
        for options in ({"query": "tape"}, {"filter": and_filters()}):
            hits = (await store.search(**options, limit=1000)).hits
            assert (len(hits), len({hit.text for hit in hits})) == (200, 1)
        return hits[0].text

    path = tmp_path / "x.db"
    writer = await asyncio.create_subprocess_exec(
        sys.executable, "-c", WRITER, path, stdout=subprocess.PIPE
    )
    try:
        assert await writer.stdout.readline()
        async with open_store(path, create=False) as store:
            editions = set()
            while len(editions) < 5:
                editions.add(await assert_whole(store))
    finally:
        writer.kill()
        await writer.communicate()
    async with open_store(path, create=False) as store:
        await assert_whole(store)
        await store.put([note("f", "drum")])
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
