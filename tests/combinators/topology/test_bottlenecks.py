import inspect
import time
from contextlib import asynccontextmanager
from itertools import count

import anyio
import pytest
from anyio.lowlevel import checkpoint

import frameweave as fw
from benchmarks.scans import CULPRIT, WAITING, blamed, false_alarms, large_graph, scan_faulty
from tests.clocks import rest

from .parts import Forwarding, Hanging, found, hang, message, read, states, stuck, texts


async def test_a_stuck_stage_is_named_with_its_line_and_those_waiting_are_not():
    stage, line = fw.map_async(hang, name="embed"), inspect.currentframe().f_lineno
    async with (texts(50) | fw.buffer(4) | stage | fw.stamp()).stream() as out:
        await anyio.sleep(3)
        topology = out.scan()
    assert found(topology, "bottleneck") == [("embed",)]
    assert f"{__file__}:{line}" in message(topology, "bottleneck")
    assert "3.0 s" in message(topology, "bottleneck")
    assert [(n.name, n.state, n.frames_in, n.frames_out) for n in topology.nodes] == [
        ("texts", "blocked", 0, 6),
        ("buffer", "blocked", 6, 6),
        ("embed", "busy", 1, 0),
        ("stamp", "idle", 0, 0),
        ("reader", "idle", 0, 0),
    ]
    assert [(e.kind, e.depth, e.capacity, e.blocked) for e in topology.edges] == [
        ("fused", 0, 0, False),
        ("buffer", 4, 4, True),
        ("fused", 0, 0, False),
        ("buffer", 0, 256, False),
    ]


@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize("frames", [1, 5, 300])
async def test_a_stuck_stage_shows_before_any_time_has_passed(frames, concurrency):
    async with (texts(frames) | stuck(concurrency=concurrency)).stream() as out:
        for _ in range(20):
            await checkpoint()
        assert blamed(out.scan()) == ["stuck"]


async def test_two_stuck_stages_are_both_named():
    async with fw.join([texts(1) | stuck("a"), texts(300) | stuck("b")]).stream() as out:
        await anyio.sleep(0.05)
        assert sorted(blamed(out.scan())) == ["a", "b"]


async def test_the_slower_of_two_slow_stages_is_named():
    def slow(name, seconds):
        async def wait(frame):
            await anyio.sleep(seconds)
            return frame

        return fw.map_async(wait, name=name)

    for flow in (slow("a", 1) | slow("worst", 5), slow("worst", 5) | slow("a", 1)):
        async with (texts(100) | flow).stream() as out:
            await anyio.sleep(20.5)
            assert blamed(out.scan()) == ["worst"]


async def test_a_reader_that_has_stopped_is_named_and_not_the_slow_stage_it_blocks():
    async def slow(frame):
        await anyio.sleep(1)
        return frame

    async with (texts(50) | fw.map_async(slow) | fw.buffer(2)).stream(name="ui") as out:
        await out.receive()
        await anyio.sleep(10)
        assert blamed(out.scan()) == ["ui"]


async def test_a_reader_that_holds_nobody_up_is_named_only_after_a_while():
    async with texts(3).stream() as out:
        await rest()
        assert out.scan().findings == ()
        await anyio.sleep(2)
        assert blamed(out.scan()) == ["reader"]


async def test_idle_and_finished_flows_have_no_findings():
    sender, receiver = fw.channel(2)
    flow = fw.source(receiver) | fw.batch(10) | fw.debounce(100)
    async with flow.stream() as out:
        await sender.send(fw.Text("a"))
        await anyio.sleep(60)
        assert out.scan().findings == ()
        assert set(states(out.scan()).values()) == {"idle"}
        sender.close()
        await read(out)
        assert out.scan().findings == ()
        assert set(states(out.scan()).values()) == {"finished"}


async def test_a_throttle_is_named():
    async with (texts(9) | fw.throttle(1)).stream() as out:
        await rest()
        assert blamed(out.scan()) == ["throttle"]


async def test_a_slow_fused_step_is_found_by_its_timings():
    def parse(frame):
        time.sleep(0.02)
        return frame

    frames = fw.source(fw.Text("a") for _ in count())
    async with (frames | fw.keep(bool) | fw.transform(parse) | fw.tap(id)).stream() as out:
        for _ in range(4):
            await out.receive()
        assert blamed(out.scan()) == ["parse"]


async def test_a_duplex_that_never_opens_is_named():
    class Unopened(Hanging):
        @asynccontextmanager
        async def lifespan(self):
            yield await anyio.sleep_forever()

    async with (texts(1) | Unopened(name="server")).stream() as out:
        await rest()
        assert blamed(out.scan()) == ["server"]


async def test_blame_follows_calls_down_to_the_duplex_that_does_not_answer():
    outer = Forwarding(name="outer", uses=[Hanging(name="inner")])
    async with (fw.source([fw.ToolCall("a")]) | outer).stream() as out:
        await rest()
        assert blamed(out.scan()) == ["inner"]


@pytest.mark.parametrize("fault", WAITING)
async def test_random_graphs(fault):
    for seed in range(8):
        assert blamed(await scan_faulty(seed, fault, (80, 300))) == [CULPRIT], seed


async def test_healthy_random_graphs():
    for seed in range(10):
        assert await false_alarms(seed, (5, 30)) == [], seed


@pytest.mark.parametrize("shape", ["deep", "wide"])
async def test_a_thousand_nodes(shape):
    async with large_graph(shape, 1000) as out:
        topology = out.scan()
    assert blamed(topology) == [CULPRIT]
    assert len(topology.nodes) > 1000
    assert topology.to_html().count('<g class="node') == len(topology.nodes)
    assert max(map(len, str(topology).splitlines())) < 1000
