import asyncio
import contextvars
from contextlib import asynccontextmanager

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from frameweave import (
    Abort,
    Cancel,
    Describe,
    Duplex,
    Progress,
    Text,
    Tick,
    ToolCall,
    ToolResult,
    TopologyScan,
    TreeQuery,
    source,
)
from frameweave.frames import CallError, ClosedError
from frameweave.testing import Probe
from tests.clocks import rest, run_virtually
from tests.combinators.support import Worker, asyncio_only, read_until_error


def slow(name="slow", seconds=100, **options):
    return ToolCall(name, {"sleep": seconds}, **options)


def outcome(reply):
    return reply.error.code if reply.error else reply.value


async def call_all(conn, requests):
    replies = {}

    async def call(request):
        replies[request.id] = await conn.call(request)

    async with anyio.create_task_group() as group:
        for request in requests:
            group.start_soon(call, request)
            await rest()
    return [outcome(replies[request.id]) for request in requests]


async def test_calls_overlap_up_to_the_limit_and_start_in_order():
    worker, names = Worker(max_concurrency=3), [str(n) for n in range(9)]
    async with worker.open() as conn:
        assert await call_all(conn, [slow(name, 1) for name in names]) == names
    assert (worker.peak, worker.started) == (3, names)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"policy": "busy"}, ["a", "busy", "busy"]), ({"max_queue": 1}, ["a", "b", "busy"])],
)
async def test_a_full_duplex_can_refuse(options, expected):
    async with Worker(max_concurrency=1, **options).open() as conn:
        assert await call_all(conn, [slow(name) for name in "abc"]) == expected
        assert await call_all(conn, [slow("later")]) == ["later"]


async def test_the_duplexs_timeout_starts_with_the_handler_and_a_calls_own_does_not():
    worker = Worker(max_concurrency=1, timeout=3)
    async with worker.open() as conn:
        calls = [slow("a", 2), slow("b", 2), slow("c", 1, timeout=3), slow("d", 4)]
        assert await call_all(conn, calls) == ["a", "b", "timeout", "timeout"]
        assert outcome(await conn.call(slow(timeout=50), timeout=1)) == "timeout"
        assert outcome(await conn.call(slow("never"), timeout=0)) == "timeout"
    assert "c" not in worker.started
    assert "never" not in worker.started


@pytest.mark.parametrize(
    "error", [KeyError("k"), StopAsyncIteration(), asyncio.CancelledError(), SystemExit(1)]
)
async def test_whatever_a_handler_raises_is_a_reply(error):
    async with Worker().open() as conn:
        reply = await conn.call(ToolCall("t", {"raise": error}))
        assert reply.error.code == "tool_error"
        assert type(error).__name__ in reply.error.message
        with pytest.raises(CallError, match="not_found: as asked"):
            (await conn.call(ToolCall("t", {"code": "not_found"}))).unwrap()


async def test_a_request_of_another_kind_is_answered():
    async with Worker().open() as conn:
        reply = await conn.call(TreeQuery("main", "node"))
        assert (reply.type, outcome(reply)) == ("TREE_RESULT", "invalid_arguments")
        with pytest.raises(TypeError, match="request"):
            await conn.call(Text("hello"))


async def test_describe_and_scan_are_answered_while_it_is_full():
    async with Worker(name="w", max_concurrency=1, policy="busy").open() as conn:
        await conn.send(slow())
        assert (await conn.call(Describe())).value.accepts == ("TOOL_CALL",)
        await conn.send(TopologyScan())
        assert (await conn.receive()).path == ("w",)


async def test_much_progress_does_not_stall_a_caller_who_ignores_it():
    seen = []
    async with Worker().open() as conn:
        assert outcome(await conn.call(ToolCall("t", {"progress": 5000}))) == "t"
        await conn.call(ToolCall("t", {"progress": 3}), on_progress=seen.append)
    assert [frame.message for frame in seen] == ["0", "1", "2"]
    assert [frame async for frame in conn] == []


async def test_raw_progress_waits_for_its_reader_but_a_cancel_does_not():
    request = ToolCall("t", {"progress": 5000}, stream_id="s")
    async with Worker().open() as conn:
        await conn.send(request)
        await rest()
        await conn.send(Cancel(request.call_id))
    *progress, final = [frame async for frame in conn]
    assert (len(progress), outcome(final)) == (256, "cancelled")
    assert {(type(frame), frame.stream_id) for frame in progress} == {(Progress, "s")}
    with pytest.raises(ClosedError):
        await conn.send(request)


async def test_one_calls_frames_can_be_streamed_without_holding_up_another():
    worker = Worker()
    async with worker.open() as conn, conn.stream(ToolCall("unread", {"progress": 5000})):
        async with conn.stream(ToolCall("read", {"progress": 2})) as frames:
            assert [frame.type async for frame in frames] == ["PROGRESS", "PROGRESS", "TOOL_RESULT"]
        async with conn.stream(slow("left")):
            await rest()
        assert worker.cleaned == ["read", "left"]
    assert [frame async for frame in conn] == []


async def test_abort_ends_one_stream_and_its_queued_calls_never_run():
    worker = Worker(max_concurrency=1)
    async with worker.open() as conn:
        for name, stream in (("a", "x"), ("b", "x"), ("c", "y")):
            await conn.send(slow(name, stream_id=stream))
        await rest()
        await conn.send(Abort(stream_id="x"))
        assert [outcome(await conn.receive()) for _ in range(3)] == ["aborted", "aborted", "c"]
    assert worker.started == worker.cleaned == ["a", "c"]


async def test_a_cancel_that_overtakes_its_call_still_ends_it_but_a_late_one_is_ignored():
    worker = Worker()
    async with worker.open() as conn:
        assert not conn.cancel("x")
        assert outcome(await conn.call(ToolCall("first", call_id="x"))) == "cancelled"
        conn.cancel("x")
        assert outcome(await conn.call(ToolCall("second", call_id="x"))) == "second"
    assert worker.started == ["second"]


async def test_a_call_id_in_use_is_refused():
    async with Worker().open() as conn:
        calls = [slow("a", call_id="x"), slow("b", call_id="x")]
        assert await call_all(conn, calls) == ["a", "invalid_arguments"]


async def test_cancelling_the_caller_cancels_the_handler_and_waits_for_it():
    worker = Worker()
    async with worker.open() as conn:
        with anyio.move_on_after(1):
            await conn.call(slow())
        assert worker.cleaned == ["slow"]


async def test_a_handler_that_ignores_cancellation_is_answered_and_keeps_its_slot():
    class Deaf(Duplex):
        async def handle(self, request, call):
            with anyio.CancelScope(shield=True):
                try:
                    await anyio.sleep(3)
                except asyncio.CancelledError:
                    await anyio.sleep(2)
            return anyio.current_time() - began

    began = anyio.current_time()
    async with Deaf(max_concurrency=1).open() as conn:
        assert outcome(await conn.call(ToolCall("t"), timeout=1)) == "timeout"
        assert anyio.current_time() - began == pytest.approx(1)
        assert outcome(await conn.call(ToolCall("t"))) == pytest.approx(6)


async def test_closing_drains_until_its_deadline():
    async with Worker().open(drain=2) as conn:
        await conn.send(slow("quick", 1))
        await conn.send(slow())
    assert [outcome(frame) async for frame in conn] == ["quick", "closed"]
    assert outcome(await conn.call(slow())) == "closed"


async def test_a_queued_handler_runs_in_its_callers_context():
    tenant, seen = contextvars.ContextVar("tenant"), {}

    class Who(Duplex):
        async def handle(self, request, call):
            await anyio.sleep(1)
            return tenant.get()

    async def ask(name):
        tenant.set(name)
        seen[name] = (await conn.call(ToolCall("who"))).value

    async with Who(max_concurrency=1).open() as conn, anyio.create_task_group() as group:
        for name in "abc":
            group.start_soon(ask, name)
    assert seen == {name: name for name in "abc"}


async def test_forwarding_passes_progress_up_and_ticks_down():
    inner = Worker()

    class Front(Duplex):
        async def handle(self, request, call):
            return await call.forward(inner)

    frames = [ToolCall("t", {"progress": 1, "ticks": 2}), Tick(), Tick()]
    got = await (source(frames) | Front(uses=[inner])).collect()
    assert [frame.type for frame in got if not frame.is_control] == ["PROGRESS", "TOOL_RESULT"]
    assert got[-1].value == "t"


class Held(Duplex):
    def __init__(self, fails=None):
        super().__init__()
        self.fails, self.released = fails, False

    @asynccontextmanager
    async def lifespan(self):
        async def die():
            await anyio.sleep(1)
            raise ConnectionError("lost")

        if self.fails == "entering":
            raise ConnectionError("refused")
        async with anyio.create_task_group() as group:
            if self.fails == "later":
                group.start_soon(die)
            yield "resource"
        await anyio.sleep(1)
        self.released = True

    async def handle(self, request, call):
        await anyio.sleep(2)
        return call.state


async def test_a_lifespan_is_left_in_peace_even_when_the_opener_is_cancelled():
    held = Held()
    with anyio.move_on_after(3):
        async with held.open() as conn:
            assert outcome(await conn.call(ToolCall("t"))) == "resource"
            await anyio.sleep_forever()
    assert held.released


async def test_a_lifespan_that_fails():
    with pytest.raises(ConnectionError, match="refused"):
        await (source([]) | Held("entering")).collect()
    async with Held("later").open() as conn:
        assert await call_all(conn, [ToolCall("t")]) == ["unavailable"]
        assert await call_all(conn, [ToolCall("t")]) == ["unavailable"]


async def test_as_a_stage_it_answers_what_came_before_a_failure():
    probe = Probe([slow("a", 2), slow("b", 1)], error=ConnectionError())
    got, error = await read_until_error(source(probe) | Worker())
    assert ([outcome(reply) for reply in got], type(error)) == (["b", "a"], ConnectionError)


async def test_as_a_stage_a_cancel_reaches_a_call_past_those_that_are_queued():
    first = slow("first", 1e6)
    frames = [first, ToolCall("second"), Cancel(first.call_id)]
    got = await (source(frames) | Worker(max_concurrency=1)).collect()
    assert [outcome(frame) for frame in got if not frame.is_control] == ["cancelled", "second"]


async def test_raw_requests_wait_once_the_queue_is_full():
    sent = 0
    async with Worker(max_concurrency=1).open() as conn:
        with anyio.move_on_after(1):
            while True:
                await conn.send(slow())
                sent += 1
    assert sent == 1 + 256


@asyncio_only
async def test_a_hosts_eager_task_factory_does_no_harm(anyio_backend):
    loop = asyncio.get_running_loop()
    loop.set_task_factory(getattr(asyncio, "eager_task_factory", None))
    assert [outcome(reply) for reply in await (source([ToolCall("t")]) | Worker()).collect()] == [
        "t"
    ]
    loop.set_task_factory(None)


ACTIONS = st.one_of(
    st.tuples(st.just("call"), st.integers(0, 3)),
    st.tuples(st.sampled_from(["cancel", "abort", "wait"]), st.integers(0, 8)),
)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@given(st.lists(ACTIONS, max_size=25), st.integers(1, 3))
def test_every_request_gets_exactly_one_reply(backend, actions, limit):
    async def main():
        worker, asked = Worker(max_concurrency=limit, timeout=2), []
        async with worker.open() as conn:
            for action, n in actions:
                if action == "call":
                    asked.append(str(len(asked)))
                    options = {"call_id": asked[-1], "stream_id": str(n), "timeout": 1 + n}
                    await conn.send(ToolCall("t", {"sleep": n, "progress": n}, **options))
                elif action == "wait":
                    await anyio.sleep(n / 2)
                else:
                    await conn.send(
                        Cancel(str(n)) if action == "cancel" else Abort(stream_id=str(n))
                    )
        frames = [frame async for frame in conn]
        finals = {frame.call_id: at for at, frame in enumerate(frames) if type(frame) is ToolResult}
        assert sorted(f.call_id for f in frames if type(f) is ToolResult) == sorted(asked)
        assert all(at <= finals[frame.call_id] for at, frame in enumerate(frames))
        assert worker.peak <= limit
        assert len(worker.started) == len(worker.cleaned)

    run_virtually(backend, main)
