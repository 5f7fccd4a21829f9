"""Calls know their parents, and a duplex that is reached twice is shared."""

import asyncio
import gc
import weakref
from contextlib import asynccontextmanager

import anyio
import pytest

from frameweave import Abort, Duplex, ToolCall, source
from frameweave.combinators.runtime.pending_call import CURRENT_CALL
from tests.clocks import rest
from tests.combinators.support import Worker, asyncio_only

pytestmark = pytest.mark.anyio


class Handler(Duplex):
    def __init__(self, function, **options):
        super().__init__(**options)
        self.function = function

    async def handle(self, request, call):
        return await self.function(call)


def relay(used, **options):
    return Handler(lambda call: call.forward(used), uses=[used], **options)


def either(first, second):
    """Forwards a call named "first" to the first duplex, and any other to the second."""

    async def choose(call):
        used = first if call.request.name == "first" else second
        return await call.connection(used).call(
            ToolCall(call.request.name, call.request.arguments, call_id="same")
        )

    return Handler(choose, uses=[first, second])


async def report(call):
    names = [above.request.name for above in CURRENT_CALL.get().lineage()]
    return names, call.request.stream_id, call.remaining


async def test_a_call_inherits_its_stream_and_deadline_from_every_ancestor():
    leaf = Handler(report)

    async def through_a_flow(call):
        (reply,) = await (source([ToolCall("leaf")]) | leaf).collect()
        assert reply.stream_id is None, "a reply repeats what its request was sent with"
        return reply.unwrap()

    middle = Handler(through_a_flow)

    async def on_a_new_connection(call):
        await anyio.sleep(1)
        async with middle.open() as conn:
            return (await conn.call(ToolCall("middle"), timeout=60)).unwrap()

    async with Handler(on_a_new_connection).open() as conn:
        reply = await conn.call(ToolCall("root", stream_id="ann"), timeout=5)
    assert reply.unwrap() == (["leaf", "middle", "root"], "ann", pytest.approx(4))


async def test_a_call_keeps_a_stream_of_its_own():
    leaf = Handler(report)
    root = Handler(lambda call: call.forward(leaf, ToolCall("x", stream_id="own")), uses=[leaf])
    async with root.open() as conn:
        assert (await conn.call(ToolCall("root", stream_id="ann"))).value[1] == "own"


async def test_a_call_knows_when_it_came_started_and_last_sent_a_frame():
    async def work(call):
        await anyio.sleep(2)
        await call.progress()
        pending = CURRENT_CALL.get()
        return pending.started - pending.received, pending.last_interim - pending.started

    async with Handler(work, max_concurrency=1).open() as conn:
        await conn.send(ToolCall("first"))
        assert (await conn.call(ToolCall("second"))).value == pytest.approx((2, 2))


@pytest.mark.parametrize(("stay", "code"), [(60, "timeout"), (0, None)])
async def test_calls_left_behind_stop_only_if_their_parent_was_stopped(stay, code):
    async with Worker().open() as other:

        async def send_and_stay(call):
            await other.send(ToolCall("stray", {"sleep": 30}))
            await anyio.sleep(stay)

        async with Handler(send_and_stay).open() as conn:
            await conn.call(ToolCall("root"), timeout=1)
            error = (await other.receive()).error
    assert (error and error.code) == code


async def test_a_handler_that_timed_out_can_still_call_to_clean_up():
    leaf, seen = Handler(report), []

    async def tidy(call):
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                seen.append((await call.forward(leaf, ToolCall("undo"))).unwrap())

    async with Handler(tidy, uses=[leaf]).open() as conn:
        await conn.call(ToolCall("root", stream_id="ann"), timeout=1)
        await rest()
    assert seen == [(["undo", "root"], "ann", None)]


@asyncio_only
async def test_a_task_that_outlives_its_handler_belongs_to_no_conversation():
    async with Handler(report).open() as other:

        async def later():
            await anyio.sleep(1)
            return (await other.call(ToolCall("later"))).unwrap()

        async def start(call):
            return asyncio.create_task(later())

        async with Handler(start).open() as conn:
            task = (await conn.call(ToolCall("root", stream_id="ann"), timeout=0.5)).value
            assert await task == (["later"], None, None)


@asyncio_only
async def test_a_finished_tree_is_freed_without_the_garbage_collector():
    class Value:
        pass

    async def make(call):
        return Value()

    gc.disable()
    try:
        async with relay(Handler(make)).open() as conn:
            value = weakref.ref((await conn.call(ToolCall("x", stream_id="ann"))).value)
            await rest()
            assert value() is None
    finally:
        gc.enable()


class Resourceful(Worker):
    def __init__(self, **options):
        super().__init__(**options)
        self.events = []

    @asynccontextmanager
    async def lifespan(self):
        self.events.append("enter")
        async with anyio.create_task_group() as self.group:
            yield
        self.events.append("leave")

    async def opened(self, state, connections):
        self.events.append("opened")


async def test_a_duplex_reached_twice_has_one_limit_and_one_lifespan():
    shared = Resourceful(max_concurrency=2)
    async with either(relay(shared), relay(shared)).open() as conn:
        for name in "first", "second":
            await conn.send(ToolCall(name, {"sleep": 1}))
        assert [(await conn.receive()).error for _ in range(2)] == [None, None], "ids collided"
    assert shared.events == ["enter", "opened", "leave"]

    shared = Worker(max_concurrency=1)
    async with either(shared, relay(shared)).open() as conn:
        for name in "first", "second":
            await conn.send(ToolCall(name, {"sleep": 1}))
        assert {(await conn.receive()).value for _ in range(2)} == {"first", "second"}
    assert shared.peak == 1


async def test_a_shared_duplex_is_busy_for_all_of_its_users():
    shared = Worker(max_concurrency=1, policy="busy")
    async with either(shared, relay(shared)).open() as conn:
        await conn.send(ToolCall("first", {"sleep": 1}))
        await rest()
        assert (await conn.call(ToolCall("second"))).error.code == "busy"


async def test_one_users_abort_leaves_the_others_calls_alone():
    shared = Worker()
    aborter = Handler(lambda call: call.connection(shared).send(Abort()), uses=[shared])
    async with either(shared, aborter).open() as conn:
        await conn.send(ToolCall("first", {"sleep": 1}))
        await rest()
        await conn.call(ToolCall("second"))
        assert (await conn.receive()).value == "first"


async def test_a_shared_lifespan_that_fails_is_unavailable_to_all():
    async def crash():
        raise OSError("gone")

    shared = Resourceful()
    async with either(shared, relay(shared)).open() as conn:
        shared.group.start_soon(crash)
        await rest()
        for name in "first", "second":
            assert (await conn.call(ToolCall(name))).error.code == "unavailable"


async def test_separate_opens_share_nothing():
    worker = Resourceful(max_concurrency=1)
    async with worker.open() as first, worker.open() as second:
        await first.send(ToolCall("a", {"sleep": 1}))
        await second.call(ToolCall("b", {"sleep": 1}))
    assert worker.peak == 2
