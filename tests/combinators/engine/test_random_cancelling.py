"""Every way in which a host cancels, at random moments, over random graphs and trees of calls."""

import asyncio
import logging
from collections import Counter
from contextlib import contextmanager, suppress

import anyio
import pytest
from anyio.lowlevel import checkpoint
from hypothesis import given, settings
from hypothesis import strategies as st

import frameweave as fw
from frameweave import Text, ToolCall
from frameweave.combinators.core.connection import dispatcher_of
from frameweave.testing import Probe
from tests.combinators.engine.test_random_graphs import SMALL, build

# anyio's task groups warn when a task of theirs is cancelled before its first step.
pytestmark = pytest.mark.filterwarnings("ignore:coroutine 'Branch.call_below' was never awaited")


class PlannedError(Exception):
    pass


async def passes(count):
    for _ in range(count):
        await checkpoint()


# Each way runs `host` in one or two tasks, cancels it after `count` passes of the event loop, and
# returns when it has ended. With no passes, a task is cancelled before its first step.


async def anyio_task_group(host, count):
    async with anyio.create_task_group() as group:
        group.start_soon(host)
        group.start_soon(host)
        await passes(count)
        group.cancel_scope.cancel()


async def anyio_scope(host, count):
    async def cancel_later(scope):
        await passes(count)
        scope.cancel()

    async with anyio.create_task_group() as group:
        with anyio.CancelScope() as scope:
            group.start_soon(cancel_later, scope)
            await host()


async def scope_around_gather(host, count):
    await anyio_scope(lambda: asyncio.gather(host(), host(), return_exceptions=True), count)


async def scope_around_a_task(host, count):
    await anyio_scope(lambda: asyncio.create_task(host()), count)


async def cancelled_gather(host, count):
    both = asyncio.gather(host(), host(), return_exceptions=True)
    await passes(count)
    both.cancel()
    with suppress(asyncio.CancelledError):
        await both


async def asyncio_task_group(host, count):
    async def fail_later():
        await passes(count)
        raise PlannedError

    try:
        async with asyncio.TaskGroup() as group:
            for work in fail_later, host, host:
                group.create_task(work())
    except* PlannedError:
        pass


async def wait_for(host, count):
    task = asyncio.create_task(host())
    await passes(count)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(task, 1e-9)


async def cancel_all(host, count):
    before = asyncio.all_tasks()
    hosts = [asyncio.create_task(host()) for _ in range(2)]
    await passes(count)
    tasks = asyncio.all_tasks() - before
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    assert all(task.cancelled() for task in hosts)


ANYWHERE = [anyio_task_group, anyio_scope]
ON_ASYNCIO = [
    scope_around_gather, scope_around_a_task, cancelled_gather, asyncio_task_group, wait_for,
    cancel_all,
]  # fmt: skip
every_way = pytest.mark.parametrize(
    ("loop", "way"),
    [(loop, way) for loop in ("asyncio", "uvloop") for way in ANYWHERE + ON_ASYNCIO]
    + [("trio", way) for way in ANYWHERE],
)


@contextmanager
def nothing_logged():
    records, handler = [], logging.Handler(logging.WARNING)
    handler.emit = records.append
    logging.getLogger().addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)
    assert [record.getMessage() for record in records] == []


def check(loop, scenario):
    """Run a scenario, which must leave no task behind. Running out of grace would be logged."""

    async def main():
        before = len(anyio.get_running_tasks())
        await scenario()
        if loop == "trio":
            await passes(2)  # A cancelled timer is a task there.
        assert len(anyio.get_running_tasks()) == before

    with nothing_logged():
        if loop == "trio":
            anyio.run(main, backend="trio")
        else:
            anyio.run(main, backend_options={"use_uvloop": loop == "uvloop"})


class Tally:
    """User code whose clean-up awaits, so that a second cancellation would cut it short."""

    def __init__(self):
        self.begun = self.cleaned = 0

    async def hang(self):
        self.begun += 1
        try:
            await anyio.sleep_forever()
        except anyio.get_cancelled_exc_class() as cancelled:
            # On trio, cancellation lasts until its scope is left, so clean-up needs a shield.
            with anyio.CancelScope(shield=not isinstance(cancelled, asyncio.CancelledError)):
                await passes(3)
            self.cleaned += 1
            raise


@every_way
@settings(max_examples=12)
@given(SMALL, st.integers(0, 12), st.sampled_from([1, 3]))
def test_a_cancelled_flow_leaves_nothing_behind(loop, way, shape, count, concurrency):
    tally, probes, letters = Tally(), [], []

    async def hang(frame):
        return await tally.hang() if frame.text == "2" else frame

    async def host():
        failed, dead = fw.channel()
        probes.append(probe := Probe(Text(str(n)) for n in range(8)))
        letters.append(dead)
        flow = build(fw.source(probe), shape) | fw.map_async(hang, concurrency, dead_letter=failed)
        await flow.collect()

    async def scenario():
        await way(host, count)
        assert all(probe.closed for probe in probes)
        assert tally.cleaned == tally.begun
        for dead in letters:
            with pytest.raises(anyio.EndOfStream):
                dead.receive_nowait()

    check(loop, scenario)


class Branch(fw.Duplex):
    """Calls the duplexes below it in one of several styles. A leaf hangs."""

    def __init__(self, tally, style, uses, slots):
        super().__init__(uses=uses, max_concurrency=slots, timeout=600)
        self.tally, self.style = tally, style

    async def handle(self, request, call):
        assert request.stream_id == "ann"
        if not self.uses:
            await self.tally.hang()
        async with anyio.create_task_group() as group:
            for used in self.uses[1:]:
                group.start_soon(self.call_below, call, used)
            await self.call_below(call, self.uses[0])

    async def call_below(self, call, used):
        request = ToolCall("x")
        if self.style == "forward":
            await call.forward(used, request)
        elif self.style == "stream":
            async with call.connection(used).stream(request) as frames:
                await frames.receive()
        elif self.style == "flow":
            await (fw.source([request]) | used).collect()
        else:
            await call.connection(used).send(request)
        await anyio.sleep_forever()


# Each duplex uses some of those before it, so many are reached twice.
TREES = st.lists(
    st.tuples(
        st.sampled_from(["forward", "stream", "flow", "send"]),
        st.lists(st.integers(0, 9), min_size=1, max_size=2),
        st.integers(1, 3),
    ),
    max_size=3,
)


def grow(tally, tree):
    made = [Branch(tally, None, [], 2)]
    for style, below, slots in tree:
        made.append(Branch(tally, style, [made[-1 - n % len(made)] for n in below], slots))
    return made[-1]


def held_by(dispatcher):
    held = Counter(calls=len(dispatcher.calls), queued=len(dispatcher.queue))
    return sum(map(held_by, dispatcher.used), held + Counter(slots=dispatcher.running))


@every_way
@settings(max_examples=12)
@given(TREES, st.integers(0, 16))
def test_a_cancelled_caller_stops_its_whole_tree_and_leaves_the_duplex_usable(
    loop, way, tree, count
):
    tally = Tally()

    async def scenario():
        async with grow(tally, tree).open() as conn:
            await way(lambda: conn.call(ToolCall("x", stream_id="ann")), count)
            await passes(40)  # A call that nobody was awaiting is stopped after its parent.
            assert held_by(dispatcher_of(conn)) == {}
            assert tally.cleaned == tally.begun
            assert (await conn.call(fw.Describe())).error is None

    check(loop, scenario)


@every_way
@settings(max_examples=8)
@given(TREES, st.integers(0, 16))
def test_a_cancelled_host_closes_its_duplexes_and_answers_every_call_once(loop, way, tree, count):
    tally, sent = Tally(), {}

    async def host():
        async with grow(tally, tree).open() as conn:
            for name in "abc":
                await conn.send(ToolCall("x", call_id=name, stream_id="ann"))
                sent.setdefault(conn, []).append(name)
            await anyio.sleep_forever()

    async def scenario():
        await way(host, count)
        assert tally.cleaned == tally.begun
        for conn, names in sent.items():
            replies = [reply async for reply in conn]
            assert sorted(reply.call_id for reply in replies) == names
            assert {reply.error.code for reply in replies} <= {"closed", "cancelled"}

    check(loop, scenario)
