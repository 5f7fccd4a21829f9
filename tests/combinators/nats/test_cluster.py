"""Durable edges with three replicas, on whichever nats-server is first on the path."""

# ruff: noqa: E402
import asyncio
from contextlib import suppress

import pytest

nats = pytest.importorskip("nats")

from frameweave import deduplicate, take
from frameweave.combinators.nats import DurableEdge
from frameweave.frames import CallError

from .servers import Cluster
from .test_edges import read, texts, write


@pytest.fixture(scope="module")
def cluster(program, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


async def eventually(attempt):
    """A cluster refuses or ignores requests while it elects a leader."""
    async with asyncio.timeout(60):
        while True:
            with suppress(nats.errors.Error, CallError):
                if result := await attempt():
                    return result
            await asyncio.sleep(0.1)


async def settled_stream(url, subject):
    """The edge's stream, given three replicas by hand, once all of them are up to date."""

    async def attempt():
        js = client.jetstream(timeout=1)
        await js.account_info()
        await write(DurableEdge(url, subject), [])
        info = await js.stream_info(await js.find_stream_name_by_subject(subject))
        if info.config.num_replicas != 3:
            await js.update_stream(info.config.evolve(num_replicas=3))
        followers = info.cluster.replicas or []
        return info.cluster.leader and [f.current for f in followers] == [True, True] and info

    async with await nats.connect(url.split(",")) as client:
        return await eventually(attempt)


async def replicated(cluster, subject, **limits):
    await settled_stream(cluster.url, subject)
    return DurableEdge(cluster.url, subject, **limits)


async def test_repeated_frames_are_stored_once_and_the_edge_goes_on(cluster, subject):
    edge, frames = await replicated(cluster, subject), texts(300)
    await write(edge, frames[:100])
    await write(edge, frames[50:60] + frames[100:150] + frames[149:200] + frames[:10])
    await asyncio.gather(write(edge, frames[200:]), write(edge, frames[200:]))
    assert await read(edge) == frames


async def test_several_writers_keep_their_order_through_a_full_edge(cluster, subject):
    edge = await replicated(cluster, subject, capacity=100)
    await write(edge, [])
    sent = {name: texts(200, stream_id=name) for name in "abc"}
    got, *_ = await asyncio.gather(
        (edge.source() | take(600)).collect(), *(write(edge, frames) for frames in sent.values())
    )
    assert {name: [f for f in got if f.stream_id == name] for name in sent} == sent


async def test_a_replicated_stream_is_never_told_which_message_to_expect(cluster, subject):
    """From server 2.12 on, a mismatch would stop it for good. Older servers do not show that."""
    edge = await replicated(cluster, subject)
    async with await nats.connect(cluster.url.split(",")) as client:
        await write(edge, texts(50))
        js = client.jetstream()
        info = await js.stream_info(await js.find_stream_name_by_subject(subject))
        stored = [await js.get_msg(info.config.name, n) for n in range(1, 51)]
    assert not any("Nats-Expected-Last-Msg-Id" in message.headers for message in stored)


async def test_nothing_is_lost_or_reordered_when_the_leader_is_killed(cluster, subject):
    edge, frames, got = await replicated(cluster, subject, capacity=300), texts(900), []
    leader = cluster.servers[(await settled_stream(cluster.url, subject)).cluster.leader]
    await write(edge, [])
    writer = asyncio.create_task(write(edge, frames))
    async with (edge.source() | deduplicate() | take(len(frames))).stream() as out:
        async for frame in out:
            got.append(frame)
            if len(got) == 300:
                await asyncio.to_thread(leader.stop)
                await asyncio.to_thread(leader.start)
    await writer
    assert got == frames
