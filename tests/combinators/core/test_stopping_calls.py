"""Aborts, crashes and a host's own cancellation: each call still gets its one answer."""

import asyncio
import time

import anyio
import pytest

import frameweave as fw
from frameweave import Abort, CallError, ToolCall
from frameweave.frames import WrongTypeError
from tests.clocks import rest
from tests.combinators.core.test_call_tree import Handler
from tests.combinators.support import Worker, asyncio_only

pytestmark = pytest.mark.anyio


class UnprintableError(Exception):
    def __str__(self):
        return 503


class HalfMadeError(CallError):
    def __init__(self):
        pass


@pytest.mark.parametrize("error", [UnprintableError(), HalfMadeError()], ids=["str", "CallError"])
async def test_an_exception_that_cannot_be_shown_still_gets_a_reply(error):
    async with Worker().open() as conn:
        reply = await conn.call(ToolCall("x", {"raise": error}))
    assert (reply.error.code, reply.error.message) == ("tool_error", type(error).__name__)


async def test_an_exception_that_cannot_be_shown_still_makes_a_dead_letter():
    async def fail(frame):
        raise UnprintableError

    failed, letters = fw.channel()
    await (fw.source([fw.Text("a")]) | fw.map_async(fail, dead_letter=failed)).collect()
    assert [letter.metadata["error"] async for letter in letters] == ["UnprintableError"]


async def test_a_crash_is_logged_with_its_call_and_a_chosen_error_is_not(caplog):
    crash = OSError("no route")
    async with Worker(name="shop").open() as conn:
        await conn.call(ToolCall("orders", {"code": "not_found"}))
        await conn.call(ToolCall("orders", {"sleep": 9}), timeout=1)
        await conn.call(ToolCall("orders", {"raise": crash}, call_id="c1", stream_id="ann"))
    (record,) = caplog.records
    assert (record.levelname, record.exc_info[1]) == ("ERROR", crash)
    assert record.getMessage() == "'shop' raised while answering 'orders' (call 'c1', stream 'ann')"


async def test_a_crash_in_the_clean_up_of_an_answered_call_is_logged(caplog):
    async def untidy(call):
        try:
            await anyio.sleep_forever()
        finally:
            raise OSError("no route")

    async with Handler(untidy).open() as conn:
        assert (await conn.call(ToolCall("x"), timeout=1)).error.code == "timeout"
    assert [type(record.exc_info[1]) for record in caplog.records] == [OSError]


async def test_an_abort_looks_at_no_other_streams_calls():
    class Counted(str):
        comparisons = 0
        __hash__ = str.__hash__

        def __eq__(self, other):
            Counted.comparisons += 1
            return str.__eq__(self, other)

    async with Worker(max_queue=200).open() as conn:
        for n in range(200):
            await conn.send(ToolCall("x", {"sleep": 9}, stream_id=Counted(n)))
        await conn.send(Abort(stream_id="150"))
        assert Counted.comparisons < 5
        assert (await conn.receive()).stream_id == "150"


def hanging(count, stream_id):
    return [ToolCall(stream_id, {"sleep": 600}, stream_id=stream_id) for _ in range(count)]


async def test_abort_reaches_a_stage_behind_any_number_of_hanging_calls():
    worker, (sender, receiver) = Worker(), fw.channel(2000)
    async with (fw.source(receiver) | fw.buffer(10) | worker).stream() as out:
        for request in [*hanging(1500, "ann"), ToolCall("bob", stream_id="bob")]:
            await sender.send(request)
        await rest()
        out.abort("ann")
        await sender.send(ToolCall("later", stream_id="ann"))
        sender.close()
        replies = [reply async for reply in out]
    assert [reply.error.code for reply in replies if reply.error] == ["aborted"] * 1500
    assert sorted(reply.value for reply in replies if not reply.error) == ["bob", "later"]
    assert worker.started.count("ann") == 64
    assert anyio.current_time() < 1


async def test_abort_with_no_stream_ends_the_calls_of_every_stage():
    flows = (fw.source(hanging(400, name)) | Worker() for name in ("ann", "bob"))
    async with fw.join(flows).stream() as out:
        await rest()
        with pytest.raises(WrongTypeError, match="takes a stream_id"):
            out.abort(Abort())
        out.abort()
        assert [reply.error.code async for reply in out] == ["aborted"] * 800


async def test_a_dead_letter_channel_closes_when_its_flow_is_left_before_it_starts():
    failed, letters = fw.channel()
    async with (fw.source([fw.Text("a")]) | fw.map_async(anyio.sleep, dead_letter=failed)).stream():
        pass
    assert [letter async for letter in letters] == []


@asyncio_only
async def test_a_handlers_own_timeout_is_not_taken_for_the_hosts_cancellation(caplog):
    async def patient(call):
        try:
            async with asyncio.timeout(1):
                await anyio.sleep_forever()
        except TimeoutError:
            await anyio.sleep_forever()

    async with Handler(patient).open() as conn:
        assert (await conn.call(ToolCall("x"), timeout=2)).error.code == "timeout"
    assert anyio.current_time() < 3
    assert not caplog.records


@asyncio_only
async def test_a_reader_that_outlives_a_cancel_all_is_told():
    before = asyncio.all_tasks()
    async with (fw.source(hanging(1, "ann")) | Worker()).stream() as out:
        await rest()
        for task in asyncio.all_tasks() - before:
            task.cancel()
        with pytest.raises(RuntimeError, match="cancelled from outside"):
            await out.receive()


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_time_in_which_the_loop_was_blocked_does_not_use_up_the_grace(caplog):
    cleaned = []

    async def tidy(frame):
        try:
            running.set()
            await anyio.sleep_forever()
        finally:
            time.sleep(0.3)  # noqa: ASYNC251 - as thousands of flows do, when all close at once
            with anyio.CancelScope(shield=True):
                for _ in range(5):
                    await anyio.lowlevel.checkpoint()
            cleaned.append(frame)

    running = anyio.Event()
    async with (fw.source([fw.Text("a")]) | fw.map_async(tidy)).stream(grace=0.2):
        await running.wait()
    assert cleaned
    assert not caplog.records
