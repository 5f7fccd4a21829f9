import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import reduce

import anyio
import pytest

from frameweave.frames import EncodeError, InputError, UsageError, WrongTypeError
from frameweave.stores import open_store
from frameweave.stores.memory.records import Memory


@dataclass
class Note:
    day: date
    tags: tuple[str, ...]


def nested(levels):
    return reduce(lambda inner, _: [inner], range(levels), 0)


async def test_records_outlast_the_store_and_stay_out_of_its_searches(path):
    async with open_store(path) as store:
        written = await store.memory.for_tenant("a").write("k", Note(date(1975, 3, 1), ("tape",)))
    assert written.value == {"day": "1975-03-01", "tags": ["tape"]}
    async with open_store(path) as store:
        assert await store.memory.for_tenant("a").get("k") == written
        assert await store.memory.get("k") is None
        assert not (await store.search("tape")).hits


async def test_records_are_dated_by_the_clock(memory):
    record = await Memory(memory.backend, clock=lambda: 86_400).write("k", 1, ttl=60)
    assert record.written_at == datetime(1970, 1, 2, tzinfo=UTC)
    assert record.expires_at == datetime(1970, 1, 2, 0, 1, tzinfo=UTC)
    assert await memory.get("k") is None


async def test_expired_records_do_not_pile_up(memory, path):
    now = 0
    memory = Memory(memory.backend, clock=lambda: now)
    for number in range(40):
        await memory.write(str(number), "old words", ttl=1)
    now = 1
    for _ in range(3):
        await memory.for_tenant("other").write("k", "new")
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT key FROM memory").fetchall() == [("k",)]
        assert db.execute("SELECT term FROM memory_terms").fetchall() == [("new",)]


async def test_keys_can_be_deleted_while_paging(memory, monkeypatch):
    monkeypatch.setattr("frameweave.stores.memory.records.MAX_RECORDS", 2)
    for key in ("a", "b", "b1", "b2", "b3", "b4", "c"):
        await memory.write(key, 0)
    assert [await memory.delete(key) async for key in memory.list_keys(prefix="b")] == [True] * 5
    assert [key async for key in memory.list_keys()] == ["a", "c"]


async def test_a_write_that_waits_for_another_process_can_be_cancelled(memory, path):
    old = await memory.write("k", "old")
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with anyio.move_on_after(0.05) as scope:
            await memory.write("k", "new")
        assert scope.cancelled_caught
        assert await memory.get("k") == old
    await memory.write("after", 0)
    assert await memory.get("k") == old


@pytest.mark.parametrize("value", [float("nan"), [float("inf")], object(), "\ud800", {(1,): 2}])
async def test_a_value_that_json_would_spoil_is_refused(memory, value):
    old = await memory.write("k", "old")
    with pytest.raises(EncodeError, match="'k' cannot be stored"):
        await memory.write("k", value)
    assert await memory.get("k") == old


async def test_a_value_that_holds_itself_is_refused(memory):
    loop = []
    loop.append(loop)
    with pytest.raises(InputError, match="nested"):
        await memory.write("k", loop)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda m: m.get(1), WrongTypeError),
        (lambda m: m.get(""), InputError),
        (lambda m: m.get("a\0b"), InputError),
        (lambda m: m.delete("\ud800"), InputError),
        (lambda m: m.for_tenant(None), WrongTypeError),
        (lambda m: m.for_tenant(""), InputError),
        (lambda m: m.write("k", 1, ttl=0), UsageError),
        (lambda m: m.write("k", 1, ttl=float("inf")), UsageError),
        (lambda m: m.write("k", 1, text=1), WrongTypeError),
        (lambda m: m.compare_and_set("k", 1, version=0), WrongTypeError),
        (lambda m: m.search(None), WrongTypeError),
        (lambda m: m.search("a", keys="k"), WrongTypeError),
    ],
)
async def test_bad_arguments(memory, call, error):
    with pytest.raises(error):
        await call(memory)


@pytest.mark.parametrize(
    ("call", "limit"),
    [
        (lambda m, n: m.write("é" * 512 + "k" * (n - 1024), 0), 1024),
        (lambda m, n: m.for_tenant("t" * n).write("k", 0), 1024),
        (lambda m, n: m.write("k", "x" * (n - 2), text=""), 16 * 2**20),
        (lambda m, n: m.write("k", "x" * n), 1_000_000),
        (lambda m, n: m.write("k", nested(n)), 64),
        (lambda m, n: m.write("k", 0, ttl=n * 365 * 86_400), 100),
        (lambda m, n: m.search("word", limit=n), 1000),
        (lambda m, n: m.search("word", keys=map(str, range(n))), 1000),
        (lambda m, n: m.search("x" * n), 10_000),
    ],
)
async def test_limits(memory, call, limit):
    await call(memory, limit)
    with pytest.raises((InputError, UsageError), match=f"{limit:,}"):
        await call(memory, limit + 1)
