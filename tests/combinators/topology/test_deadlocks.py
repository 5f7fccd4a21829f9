import anyio
import pytest

import frameweave as fw
from tests.clocks import rest

from .parts import found, message, read, stuck, texts


async def scan_while(out, *jobs):
    async with anyio.create_task_group() as tasks:
        for job in jobs:
            tasks.start_soon(*job)
        await anyio.sleep(0.05)
        topology = out.scan()
        tasks.cancel_scope.cancel()
    return topology


def causes(topology):
    """A busy machine can make any stage seem to block the loop."""
    return [(f.kind, f.nodes) for f in topology.findings if f.kind != "blocking"]


def branches():
    return fw.run(*fw.tee(texts(50), capacity=2))


async def test_reading_one_branch_only():
    async with branches() as (a, _):
        topology = await scan_while(a, (read, a))
    assert found(topology, "deadlock") == [("reader#2", "reader", "tee")]
    assert __file__ in message(topology, "deadlock")
    assert not found(topology, "bottleneck")


async def test_a_reader_that_timed_out_can_ask_why():
    async with branches() as (a, _):
        with anyio.move_on_after(1):
            await read(a)
        assert found(a.scan(), "deadlock")


async def test_one_task_that_read_both_and_now_waits_for_one():
    async def lopsided(a, b):
        await b.receive()
        await read(a)

    async with branches() as (a, b):
        assert found(await scan_while(a, (lopsided, a, b)), "deadlock")


async def test_the_cycle_passes_through_stages():
    a, b = fw.tee(texts(50), capacity=2)
    async with fw.run(a | fw.idle_timeout(9), b | fw.buffer(1)) as (a, _):
        topology = await scan_while(a, (read, a))
    assert found(topology, "deadlock") == [("reader#2", "reader", "idle_timeout", "tee", "buffer")]


async def test_a_branch_that_another_task_reads_slowly_is_only_a_bottleneck():
    async with branches() as (a, b):
        topology = await scan_while(a, (read, a), (read, b, 100))
    assert causes(topology) == [("bottleneck", ("reader#2",))]


async def test_a_branch_with_a_stuck_stage_is_only_a_bottleneck():
    a, b = fw.tee(texts(50), capacity=2)
    async with fw.run(a, b | stuck()) as (a, _):
        topology = await scan_while(a, (read, a))
    assert causes(topology) == [("bottleneck", ("stuck",))]


async def test_a_reader_that_waits_for_an_unrelated_idle_source_is_in_no_cycle():
    async with fw.run(fw.source(fw.channel()[1]), texts(9) | fw.buffer(1)) as (a, _):
        assert not found(await scan_while(a, (read, a)), "deadlock")


def doubling(receiver):
    return fw.source(receiver, name="loop") | fw.transform(lambda f: [f, f]) | fw.buffer(1)


async def test_a_full_feedback_cycle():
    sender, receiver = fw.channel(2)
    async with (doubling(receiver) | fw.feedback(sender, when=fw.Text)).stream() as out:
        await rest()
        assert causes(out.scan()) == []
        await sender.send(fw.Text("a"))
        await rest()
        topology = out.scan()
    assert causes(topology) == [("deadlock", ("feedback", "loop", "transform", "buffer"))]
    assert [(e.source, e.target) for e in topology.edges if e.kind == "back"] == [
        ("feedback", "loop")
    ]


@pytest.mark.parametrize("concurrency", [1, 3])
async def test_a_cycle_made_by_hand(concurrency):
    sender, receiver = fw.channel(2)
    again = fw.map_async(sender.send, concurrency, name="again")
    async with (doubling(receiver) | again).stream() as out:
        await sender.send(fw.Text("a"))
        await rest()
        assert found(out.scan(), "deadlock") == [("again", "loop", "transform", "buffer")]


@pytest.mark.parametrize("reads_first", [True, False])
async def test_a_reader_that_sends_to_its_own_flow(reads_first):
    sender, receiver = fw.channel(2)
    scans = []

    async def host():
        async with doubling(receiver).stream() as out:
            scans.append(out.scan)
            await sender.send(fw.Text("a"))
            if reads_first:
                await out.receive()
            while True:
                await sender.send(fw.Text("a"))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(host)
        await rest()
        topology = scans[0]()
        tasks.cancel_scope.cancel()
    assert "Send in one task and read in another" in message(topology, "deadlock")


async def test_a_full_channel_fed_from_outside_is_no_cycle():
    sender, receiver = fw.channel(2)

    async def feed():
        while True:
            await sender.send(fw.Text("a"))

    async with (doubling(receiver) | stuck()).stream() as out:
        topology = await scan_while(out, (feed,))
    assert causes(topology) == [("bottleneck", ("stuck",))]
