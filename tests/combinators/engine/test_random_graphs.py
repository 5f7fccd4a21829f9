"""The laws, over random graphs, capacities and stopping points."""

from collections import Counter

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import frameweave as fw
from frameweave import Text, Tick
from frameweave.testing import Probe
from tests.clocks import rest, run_virtually
from tests.combinators.support import Worker, same, texts

backends = pytest.mark.parametrize("backend", ["asyncio", "trio"])

SIMPLE = st.sampled_from(["stamp", "double", "map", "overlap", "generator", "duplex", "batch"])
CAPACITY = st.integers(1, 5)
SHAPES = st.recursive(
    st.lists(SIMPLE | CAPACITY, max_size=3),
    lambda inner: st.lists(
        SIMPLE | st.tuples(CAPACITY, st.lists(inner, min_size=1, max_size=3)), max_size=3
    ),
    max_leaves=5,
)


async def uneven(frame):
    await anyio.sleep(int(frame.text) % 3 * 1e-6)
    return frame


async def relay(frames):
    async for frame in frames:
        yield frame


def marked(mark):
    def add(frame):
        return Text(frame.text, f"{frame.role or ''}{mark}")

    return add


STAGES = {
    "stamp": fw.stamp(),
    "double": fw.transform(lambda frame: [marked("a")(frame), marked("b")(frame)]),
    "map": fw.map_async(same),
    "overlap": fw.map_async(uneven, 3, capacity=2),
    "generator": fw.stage(relay),
    "duplex": Worker(),
    "batch": fw.batch(3, timeout=1e-5) | fw.transform(lambda batch: batch.frames),
}


def build(flow, shape):
    """A shape is a list of stage names, buffer sizes and diamonds. `role` records the way taken."""
    for item in shape:
        if isinstance(item, str):
            flow |= STAGES[item]
        elif isinstance(item, int):
            flow |= fw.buffer(item)
        else:
            capacity, inner = item
            branches = fw.tee(flow, len(inner), capacity=capacity)
            flow = fw.join(
                build(branch | fw.transform(marked(n)), inner[n])
                for n, branch in enumerate(branches)
            )
    return flow


def ways(shape, *, data=True):
    count = 1
    for item in shape:
        if isinstance(item, tuple):
            count *= sum(ways(inner, data=data) for inner in item[1])
        elif item == "double" and data:
            count *= 2
    return count


def by_way(frames):
    lanes = {}
    for frame in frames:
        if isinstance(frame, Text):
            lanes.setdefault(frame.role, []).append(int(frame.text))
    return lanes


SMALL = SHAPES.filter(lambda shape: ways(shape) <= 12)


@backends
@settings(max_examples=80)
@given(SMALL, st.integers(0, 25), st.sampled_from([1e-7, 1e-6, 1]))
def test_every_way_through_is_lossless_and_ordered(backend, shape, count, patience):
    async def main():
        got = []
        async with build(fw.source([Tick(), *texts(count), Tick()]), shape).stream() as out:
            while not got or got[-1] is not None:
                with anyio.move_on_after(patience):
                    got.append(await anext(out, None))
        return got[:-1]

    got = run_virtually(backend, main)
    assert list(by_way(got).values()) == [list(range(count))] * (ways(shape) if count else 0)
    assert Counter(frame.type for frame in got)["TICK"] == 2 * ways(shape, data=False)
    assert got[0].type == got[-1].type == "TICK"


@backends
@settings(max_examples=60)
@given(SMALL, st.integers(0, 12))
def test_a_failure_arrives_as_itself_after_whole_earlier_frames(backend, shape, count):
    failure, got = ConnectionError(), []

    async def main():
        async with build(fw.source(Probe(texts(count), error=failure)), shape).stream() as out:
            async for frame in out:
                got.append(frame)

    with pytest.raises(ConnectionError) as caught:
        run_virtually(backend, main)
    assert caught.value is failure
    assert all(lane == list(range(len(lane))) for lane in by_way(got).values())
    assert [len(lane) for lane in by_way(got).values()] == [count] * (ways(shape) if count else 0)


@backends
@settings(max_examples=60)
@given(SMALL, st.integers(0, 30), st.booleans())
def test_cancelling_anywhere_leaves_nothing_behind(backend, shape, passes, reading):
    async def main():
        probe, before = Probe(), len(anyio.get_running_tasks())

        async def host():
            async with build(fw.source(probe), shape).stream() as out:
                while reading:
                    await out.receive()
                await anyio.sleep_forever()

        async with anyio.create_task_group() as group:
            group.start_soon(host)
            for _ in range(passes):
                await anyio.lowlevel.checkpoint()
            group.cancel_scope.cancel()
        assert probe.closed
        assert len(anyio.get_running_tasks()) == before
        assert anyio.current_time() < 1  # No clean-up had to be cut off.

    run_virtually(backend, main)


@backends
@settings(max_examples=25)
@given(SMALL)
def test_a_stalled_reader_stops_the_source(backend, shape):
    async def main():
        probe = Probe()
        async with build(fw.source(probe), shape).stream() as out:
            await anyio.sleep(1)
            pulled, topology = probe.pulled, out.scan()
            await rest()
            assert probe.pulled == pulled
            assert all(edge.depth <= edge.capacity for edge in topology.edges)
            assert pulled <= 4 * 256 * len(topology.nodes)

    run_virtually(backend, main)
