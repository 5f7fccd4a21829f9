"""Failing, leaving and sharing the event loop."""

import asyncio
import gc
import time
import tracemalloc
from contextlib import suppress

import anyio
import pytest

from frameweave import (
    Text,
    deduplicate,
    join,
    keep,
    map_async,
    source,
    stage,
    stamp,
    tee,
    transform,
)
from frameweave.testing import Probe
from tests.clocks import rest
from tests.combinators.support import (
    Worker,
    asyncio_only,
    read_until_error,
    real_clock,
    same,
    texts,
    words,
)


def raising_at(error, place="3"):
    def check(frame):
        if frame.text == place:
            raise error
        return frame

    async def check_async(frame):
        return check(frame)

    async def check_all(frames):
        async for frame in frames:
            yield check(frame)

    return {
        "transform": transform(check, name="culprit"),
        "keep": keep(check, name="culprit"),
        "key": deduplicate(key=check, name="culprit"),
        "map_async": map_async(check_async, name="culprit"),
        "overlapping": map_async(check_async, 4, name="culprit"),
        "generator": stage(check_all, name="culprit"),
    }


KINDS = list(raising_at(None))


@pytest.mark.parametrize("kind", KINDS)
async def test_the_reader_gets_earlier_frames_then_the_original_error(kind):
    failure, probe = ConnectionError("down"), Probe()
    flow = source(probe) | raising_at(failure)[kind] | map_async(same, 2) | Worker() | stamp()
    got, error = await read_until_error(flow)
    assert words(got) == ["0", "1", "2"]
    assert error is failure
    assert len(error.__notes__) == 1
    assert "'culprit'" in error.__notes__[0]
    assert probe.closed


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "stray", [StopIteration, StopAsyncIteration, anyio.EndOfStream, asyncio.CancelledError]
)
async def test_a_stray_ending_becomes_a_runtime_error(kind, stray):
    got, error = await read_until_error(source(texts(9)) | raising_at(stray())[kind])
    assert len(got) == 3
    assert type(error) is RuntimeError


async def test_leaving_early_discards_a_failure_not_yet_reached():
    async with source(Probe(texts(2), error=ConnectionError())).stream() as out:
        await rest()
        assert (await out.receive()).text == "0"


async def test_a_failed_clean_up_is_not_a_clean_end():
    class Leaky(Probe):
        async def aclose(self):
            raise OSError("could not close")

    got, error = await read_until_error(source(Leaky(texts(2))))
    assert (len(got), type(error)) == (2, OSError)


@pytest.mark.parametrize("how", ["break", "raise", "cancel"])
async def test_leaving_with_all_buffers_full_stops_everything_at_once(how):
    before, probe = len(anyio.get_running_tasks()), Probe()
    left, right = tee(source(probe), 2, capacity=2)
    flow = join([left | map_async(same, 3), right | Worker()]) | stamp()
    with anyio.CancelScope() as scope:
        try:
            async with flow.stream():
                await rest()
                began = anyio.current_time()
                if how == "raise":
                    raise KeyError
                if how == "cancel":
                    scope.cancel()
                    await anyio.sleep_forever()
        except KeyError:
            pass
    assert anyio.current_time() == began
    assert probe.closed
    assert len(anyio.get_running_tasks()) == before


async def test_a_source_is_closed_even_if_never_read():
    probe = Probe()
    async with source(probe).stream():
        pass
    assert probe.closed


@asyncio_only
@pytest.mark.parametrize("concurrency", [1, 2])
async def test_user_clean_up_may_await_even_under_repeated_cancellation(concurrency, anyio_backend):
    cleaned = []

    async def generate():
        try:
            yield Text("a")
            await anyio.sleep_forever()
        finally:
            await anyio.sleep(1)
            cleaned.append("source")

    async def hang(frame):
        try:
            await anyio.sleep_forever()
        finally:
            await anyio.sleep(2)
            cleaned.append("function")

    async def host():
        with anyio.move_on_after(1):
            await (source(generate()) | map_async(hang, concurrency)).collect()

    task = asyncio.ensure_future(host())
    await anyio.sleep(1.5)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
    assert cleaned == ["source", "function"]


@asyncio_only
async def test_clean_up_is_cut_off_at_the_deadline(anyio_backend, caplog):
    async def stubborn(frame):
        try:
            await anyio.sleep_forever()
        finally:
            await anyio.sleep(1000)

    before = asyncio.all_tasks()
    async with (source(texts(1)) | map_async(stubborn)).stream(grace=2):
        await rest()
        began = anyio.current_time()
    assert anyio.current_time() - began == pytest.approx(2)
    assert asyncio.all_tasks() == before
    assert "'stubborn' did not stop within 2 s" in caplog.text


@asyncio_only
async def test_a_source_that_ignores_its_cancel_is_stopped_at_its_next_frame(anyio_backend):
    async def deaf():
        while True:
            with suppress(asyncio.CancelledError):
                await anyio.sleep(1)
            yield Text("again")

    async with source(deaf).stream() as out:
        await out.receive()
        began = anyio.current_time()
    assert anyio.current_time() == began


async def test_the_block_may_span_a_yield_and_be_left_from_another_task():
    probe = Probe()

    async def respond():
        async with (source(probe) | map_async(same, 2) | Worker()).stream() as out:
            async for frame in out:
                yield frame

    body = respond()
    for step in (body.__anext__, body.aclose):

        async def in_own_task(step=step):
            await step()

        async with anyio.create_task_group() as group:
            group.start_soon(in_own_task)
    assert probe.closed


@real_clock
@pytest.mark.parametrize("slow", ["stage", "dropper", "reader", "async function"])
async def test_work_that_never_waits_lets_other_tasks_run(slow, anyio_backend):
    turns, seen = 0, []

    async def other():
        nonlocal turns
        while True:
            turns += 1
            await anyio.lowlevel.checkpoint()

    def work(frame):
        until = time.perf_counter() + 0.002
        while time.perf_counter() < until:
            pass
        seen.append(turns)
        return None if slow == "dropper" else frame

    async def work_async(frame):
        return work(frame)

    stages = {"reader": stamp(), "async function": map_async(work_async, 2)}
    async with anyio.create_task_group() as group:
        group.start_soon(other)
        async with (source(texts(12)) | stages.get(slow, transform(work))).stream() as out:
            async for frame in out:
                if slow == "reader":
                    work(frame)
        group.cancel_scope.cancel()
    assert len(set(seen)) >= 4


async def test_memory_stays_flat_behind_a_slow_reader():
    left, right = tee(source(Probe()), 2)
    sizes = []
    async with (join([left, right]) | deduplicate(100) | map_async(same, 4)).stream() as out:
        tracemalloc.start()
        try:
            for _ in range(3):
                for _ in range(2000):
                    await out.receive()
                await rest()
                gc.collect()
                sizes.append(tracemalloc.get_traced_memory()[0])
        finally:
            tracemalloc.stop()
    assert sizes[2] - sizes[1] < 100_000
