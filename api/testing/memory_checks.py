"""The conformance suite for memory backends. A check is a function named `check_*`."""

import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any

import anyio

from frameweave.frames import new_id
from frameweave.stores.backends.memory_protocol import MemoryBackend
from frameweave.stores.memory.records import MAX_NAME_BYTES, MAX_RECORDS, Memory, MemoryRecord


class Bench:
    """One check's fixture: a new tenant on two connections, another tenant and a settable clock."""

    def __init__(self, backend: MemoryBackend, second: MemoryBackend) -> None:
        self.now = float(int(time.time()))
        self.memory = Memory(backend, tenant=f"check {new_id()}", clock=lambda: self.now)
        self.peer = Memory(second, tenant=self.memory.tenant, clock=lambda: self.now)
        # It differs only in case, which a careless collation would ignore.
        self.stranger = self.peer.for_tenant(self.memory.tenant.upper())


def _same(actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"expected {expected!r:.500}, got {actual!r:.500}")


async def _found(memory: Memory, query: str, **options: Any) -> list[str]:
    return [record.key for record in await memory.search(query, **options)]


async def _keys(memory: Memory, prefix: str = "") -> list[str]:
    return [key async for key in memory.list_keys(prefix=prefix)]


async def _race(
    run: Callable[[Memory, int], Coroutine[Any, Any, None]], bench: Bench, count: int
) -> None:
    async with anyio.create_task_group() as tasks:
        for number in range(count):
            tasks.start_soon(run, bench.peer if number % 2 else bench.memory, number)


async def _fill(memory: Memory, keys: Iterable[str], value: str = "word") -> None:
    for key in keys:
        await memory.write(key, value)


async def check_values_come_back_unchanged(bench: Bench) -> None:
    _same(await bench.memory.get("key"), None)
    values: tuple[object, ...] = (
        None,
        False,
        0,
        "",
        1.0,
        2**70,
        "nul \0 '数据' \\",
        {"b": [], "a": {}},
        "x" * 200_000,
    )
    for value in values:
        written = await bench.memory.write("key", value)
        read = await bench.peer.get("key")
        _same(read, written)
        _same(repr(read and read.value), repr(value))


async def check_keys_are_exact_and_ordered(bench: Bench) -> None:
    longest = "".join(new_id()[-8:] for _ in range(MAX_NAME_BYTES // 8))
    keys = ["a", "A", "a ", "a%", "a%b", "a_", "ab", "a\\", "a'", "é", "e\u0301", "\uff5e", longest]
    keys += ["a\U0010ffff", "\U0001f600", "1", "01"]
    await _fill(bench.memory, keys)
    for prefix in ("", "a", "a%", "a_", "a\\", "e", "z"):
        expected = sorted(key for key in keys if key.startswith(prefix))
        _same(await _keys(bench.peer, prefix), expected)
        _same(await _found(bench.peer, "word", prefix=prefix, limit=MAX_RECORDS), expected)
    backend, tenant = bench.peer.backend, bench.peer.tenant
    _same(await backend.keys(tenant, "a", "a%", 2, bench.now), ["a%b", "a'"])


async def check_tenants_are_apart(bench: Bench) -> None:
    mine = await bench.memory.write("key", "shared word")
    scored = await bench.memory.search("word")
    stranger = bench.stranger
    _same(await stranger.get("key"), None)
    _same(await _keys(stranger), [])
    _same(await _found(stranger, "word", keys=["key"]), [])
    _same(await stranger.delete("key"), False)
    _same(await stranger.compare_and_set("key", 1, version=mine.version), None)
    _same((await stranger.write_once("key", "word")).value, "word")
    await _fill(stranger, "abc", "word and more words")
    _same(await bench.memory.get("key"), mine)
    _same(await bench.memory.search("word"), scored)


async def check_compare_and_set_needs_the_current_version(bench: Bench) -> None:
    memory = bench.memory
    _same(await memory.compare_and_set("key", "lost", version=new_id()), None)
    first = await memory.write_once("key", "first")
    _same(await memory.compare_and_set("key", "lost", version=None), None)
    second = await bench.peer.compare_and_set("key", "second", version=first.version)
    _same(second and second.value, "second")
    _same(await memory.compare_and_set("key", "lost", version=first.version), None)
    _same(await memory.write_once("key", "lost"), second)
    _same(await _found(memory, "first lost"), [])
    _same(await _found(memory, "second"), ["key"])


async def check_deleting(bench: Bench) -> None:
    memory = bench.memory
    old = await memory.write("key", "word")
    _same([await memory.delete("key"), await memory.delete("key")], [True, False])
    _same(await _found(memory, "word"), [])
    new = await memory.write("key", "other")
    _same(await _found(memory, "word"), [])
    _same(await memory.compare_and_set("key", 1, version=old.version), None)
    _same(await memory.delete("key", version=old.version), False)
    _same(await memory.delete("key", version=new.version), True)
    _same(await bench.peer.get("key"), None)


async def check_racing_writers_agree_on_one_winner(bench: Bench) -> None:
    records: list[MemoryRecord] = []

    async def commit(memory: Memory, number: int) -> None:
        records.append(await memory.write_once("key", number, ttl=1))

    for _ in range(4):  # the key is absent at first, and then expired
        await _race(commit, bench, 8)
        _same(records, [await bench.memory.get("key")] * 8)
        records.clear()
        bench.now += 1


async def check_racing_updates_lose_nothing(bench: Bench) -> None:
    async def count(memory: Memory, number: int) -> None:
        written = None
        while written is None:
            old = await memory.get("key")
            value, version = (old.value, old.version) if old else ([], None)
            written = await memory.compare_and_set("key", [*value, number], version=version)

    await _race(count, bench, 12)
    final = await bench.memory.get("key")
    _same(final and sorted(final.value), list(range(12)))


async def check_racing_writes_leave_one_whole_record(bench: Bench) -> None:
    async def write(memory: Memory, number: int) -> None:
        await memory.write("key", f"word{number}")

    await _race(write, bench, 8)
    final = await bench.memory.get("key")
    words = [f"word{number}" for number in range(8)]
    _same([word for word in words if await _found(bench.memory, word)], [final and final.value])


async def check_an_expired_record_is_absent(bench: Bench) -> None:
    memory = bench.memory
    record = await memory.write("key", "word", ttl=10.5)
    bench.now += 10.25
    _same(await memory.get("key"), record)
    bench.now += 0.25
    _same(await memory.get("key"), None)
    _same(await _keys(memory), [])
    _same(await _found(memory, "word"), [])
    _same(await memory.compare_and_set("key", 1, version=record.version), None)
    _same(await memory.delete("key"), False)
    _same((await memory.write_once("key", "new")).value, "new")
    _same(await _found(memory, "word"), [])


async def check_a_write_replaces_the_expiry(bench: Bench) -> None:
    for key, first, second in (("kept", 1, None), ("longer", 1, 5), ("shorter", None, 1)):
        await bench.memory.write(key, 0, ttl=first)
        await bench.memory.write(key, 0, ttl=second)
    bench.now += 2
    await bench.stranger.write("key", "a write may sweep")
    _same(await _keys(bench.memory), ["kept", "longer"])


async def check_search_ranks_by_words(bench: Bench) -> None:
    memory = bench.memory
    await memory.write("both", {"title": "Retention", "lines": ["Logs rotate", 30]})
    await memory.write("common", "logs rotate daily")
    await memory.write("commoner", "logs rotate weekly")
    await memory.write("rare", "retention rules apply")
    await memory.write("hidden", "retention logs", text="")
    await memory.write("labelled", "retention logs", text="日志保留三十天 don't C++")
    _same(await _found(memory, "log retention?"), ["both", "rare", "common", "commoner"])
    for query in ("保留", "don't", "C++", '"c++" OR (x* -y:'):
        _same(await _found(memory, query), ["labelled"])
    for query in ("", "?!", "absent", "title"):
        _same(await _found(memory, query), [])
    await memory.write("both", "replaced")
    _same(await _found(memory, "retention"), ["rare"])


async def check_search_narrows_before_it_limits(bench: Bench) -> None:
    memory = bench.memory
    await _fill(memory, "abcde", "word word")
    await _fill(memory, ("x:1", "x:2", "x:é"), "word among many other things")
    _same(await _found(memory, "word", limit=2), ["a", "b"])
    _same(await _found(memory, "word", prefix="x:", limit=2), ["x:1", "x:2"])
    _same(await _found(memory, "word", keys=["x:é", "absent"], limit=1), ["x:é"])
    _same(await _found(memory, "word", keys=["a", "x:1"], prefix="x:"), ["x:1"])
    _same(await _found(memory, "word", keys=[]), [])


# Collected here, before `check_memory` is defined, since its name has the same prefix.
MEMORY_CHECKS: dict[str, Callable[[Bench], Awaitable[None]]] = {
    name.removeprefix("check_"): check
    for name, check in globals().items()
    if name.startswith("check_")
}
"""The checks by name, so that a test can be made of each."""


async def check_memory(
    backend: MemoryBackend, second: MemoryBackend | None = None, *, only: str | None = None
) -> None:
    """Raise `AssertionError` if the backend breaks a rule of `MemoryBackend`.

    Use a scratch database: the checks leave records behind, and move the clock forward.

    Args:
        second: another connection to the same database, to race against the first.
        only: the name of one of `MEMORY_CHECKS`. By default all are run.

    Raises:
        KeyError: `only` is not the name of a check.
    """
    for name in MEMORY_CHECKS if only is None else (only,):
        try:
            await MEMORY_CHECKS[name](Bench(backend, second or backend))
        except AssertionError as error:
            error.add_note(f"in the memory check {name!r}")
            raise
