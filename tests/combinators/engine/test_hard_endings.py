"""Endings that user code makes difficult."""

import asyncio
import dataclasses
import datetime
from contextlib import suppress

import anyio
import pytest
from aiostream import pipe

import frameweave as fw
from frameweave import Abort, Duplex, Text, ToolCall, join, map_async, route, source, take
from frameweave.frames import BufferOverflowError, ClosedError, Reply, Request
from frameweave.testing import Probe
from tests.clocks import rest, run_virtually
from tests.combinators.support import Worker, asyncio_only, read_until_error, same, texts, words


@dataclasses.dataclass(frozen=True)
class FrozenError(Exception):
    code: int


async def refuse(frame):
    raise FrozenError(1)


async def test_an_exception_that_takes_no_note_still_arrives():
    _, error = await read_until_error(source(texts(2)) | map_async(refuse))
    assert type(error) is FrozenError


async def test_a_source_whose_stream_is_closed_under_it_fails():
    sender, receiver = fw.channel()
    async with source(receiver).stream() as out:
        await sender.send(Text("a"))
        await out.receive()
        receiver.close()
        with pytest.raises(ClosedError, match="before its end"):
            await out.receive()


async def test_a_join_gives_all_that_came_before_a_shared_failure():
    busy, empty = route(source(Probe(texts(100), error=OSError())), Text)
    got, error = await read_until_error(
        join([busy | map_async(same), empty, source(Probe([], hang=True))])
    )
    assert (words(got), type(error)) == (words(texts(100)), OSError)


async def test_a_late_copy_of_an_abort_spares_later_calls():
    frames = [*texts(5), Abort(), ToolCall("later", {"sleep": 1})]
    got = await (join(route(source(frames), Text)) | Worker()).collect()
    assert got[-1].value == "later"


@asyncio_only
async def test_a_handler_that_swallows_its_cancel_is_cancelled_again(anyio_backend, caplog):
    class Forgetful(Duplex):
        async def handle(self, request, call):
            if request.name == "stuck":
                try:
                    await anyio.sleep_forever()
                except asyncio.CancelledError:
                    await anyio.sleep_forever()

    async with Forgetful(max_concurrency=1).open(grace=2) as conn:
        await conn.call(ToolCall("stuck"), timeout=1)
        assert (await conn.call(ToolCall("next"), timeout=10)).error is None
    assert "did not stop" in caplog.text


class Priced(Reply[int], frozen=True, kw_only=True):
    cost: float


class Ask(Request[Priced], frozen=True):
    reply_type = Priced


async def test_a_hosts_reply_class_keeps_its_fields_and_never_blocks_an_error():
    class Seller(Duplex):
        async def handle(self, request, call):
            await anyio.sleep(2)
            return Priced("", 1, cost=9.0, metadata={"k": 1})

    async with Seller().open() as conn:
        reply = await conn.call(request := Ask())
        assert (reply.call_id, reply.cost, reply.metadata) == (request.call_id, 9.0, {"k": 1})
        assert (await conn.call(Ask(), timeout=1)).error.code == "timeout"


async def test_calls_that_could_never_end_are_answered_in_a_flow():
    calls = [ToolCall("t", timeout=datetime.timedelta(1)), ToolCall("t", {"ticks": 1})]
    got = await (source(calls) | Worker()).collect()
    assert [reply.error.code for reply in got] == ["invalid_arguments", "closed"]


async def test_a_fault_in_on_progress_is_raised_to_its_caller():
    worker = Worker()
    async with worker.open() as conn:
        with pytest.raises(ZeroDivisionError):
            await conn.call(ToolCall("t", {"progress": 1, "sleep": 9}), on_progress=lambda _: 1 / 0)
        assert worker.cleaned == ["t"]


async def with_a_task_group(fails):
    async def background():
        await anyio.sleep(1)
        if fails:
            raise ConnectionError

    async with anyio.create_task_group() as group:
        group.start_soon(background)
        while True:
            yield Text("x")


async def test_a_generator_that_holds_a_task_group_across_its_yield(caplog):
    assert len(await (source(with_a_task_group(False)) | take(1)).collect()) == 1
    async with source(with_a_task_group(True)).stream() as out:
        await anyio.sleep(2)
        with pytest.raises(ConnectionError):
            _ = [frame async for frame in out]
    assert not caplog.records


async def test_a_stuck_clean_up_holds_back_the_end_only_for_its_grace():
    class Stuck(Probe):
        async def aclose(self):
            await anyio.sleep_forever()

    began = anyio.current_time()
    async with (source(Stuck()) | take(1)).stream(grace=2) as out:
        assert len([frame async for frame in out]) == 1
    assert anyio.current_time() - began == pytest.approx(2)


async def test_a_clean_up_error_that_no_reader_will_see_is_logged(caplog):
    class Leaky(Probe):
        async def aclose(self):
            raise OSError("could not close")

    async with source(Leaky()).stream():
        await rest()
    assert "could not close" in caplog.text


def test_a_hosts_generator_left_open_is_closed_quietly_at_shutdown(caplog):
    probe, kept = Probe(), []

    async def respond():
        async with (
            Worker().open() as conn,
            conn.stream(ToolCall("t")),
            source(probe).stream() as out,
        ):
            async for frame in out:
                yield frame

    async def main():
        kept.append(respond())
        await anext(kept[0])

    run_virtually("asyncio", main)
    assert probe.closed
    assert not caplog.records


@pytest.mark.parametrize("cancelled", ["reader", "writer"])
async def test_a_scope_cancels_a_task_that_is_woken_on_every_pass(cancelled):
    sender, receiver = fw.channel(1)
    scope, done = anyio.CancelScope(), []

    async def wait_each_time():
        with scope:
            for _ in range(200):
                await (receiver.receive() if cancelled == "reader" else sender.send(Text("x")))
                done.append(None)

    async def serve():
        for _ in range(400):
            with suppress(anyio.WouldBlock):
                if cancelled == "reader":
                    sender.send_nowait(Text("x"))
                else:
                    receiver.receive_nowait()
            await anyio.lowlevel.checkpoint()

    async def cancel_just_after_a_wake_up():
        for _ in range(10):
            await anyio.lowlevel.checkpoint()
        scope.cancel()

    async with anyio.create_task_group() as group:
        for job in (wait_each_time, serve, cancel_just_after_a_wake_up):
            group.start_soon(job)
    assert len(done) < 20


async def test_stages_may_share_their_dead_letters():
    async def slowly_refuse(frame):
        await anyio.sleep(1)
        raise OSError

    sender, dead = fw.channel()
    flow = source(texts(2)) | map_async(same, dead_letter=sender)
    await (flow | map_async(slowly_refuse, dead_letter=sender)).collect()
    assert words([frame async for frame in dead]) == ["0", "1"]


async def test_an_overflow_names_its_edge():
    flow = source(texts(9)) | fw.buffer(1, overflow="fail", name="tight")
    async with flow.stream() as out:
        await rest()
        with pytest.raises(BufferOverflowError, match="from 'tight' to 'reader'"):
            _ = [frame async for frame in out]


@asyncio_only
async def test_an_aiostream_operator_may_follow_the_bar_as_it_is(anyio_backend):
    assert words(await (source(texts(3)) | pipe.skip(2)).collect()) == ["2"]
