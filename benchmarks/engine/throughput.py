"""Workloads that push frames as fast as they will go. Each contender returns what came out."""

import asyncio
from functools import partial

import aiostream
import streamable

import frameweave as fw

from . import frameworks, handmade, work
from .work import gather, produce


async def read(flow):
    async with flow.stream() as out:
        return [frame async for frame in out]


def chain_flow(frames):
    return (
        fw.source(frames)
        | fw.keep(work.first_sight())
        | fw.keep(work.wanted)
        | fw.transform(work.shout)
        | fw.transform(work.restamp)
    )


def diamond_flow(frames):
    joined = fw.join(fw.tee(fw.source(frames), 2))
    return joined | fw.keep(work.first_sight()) | fw.transform(work.restamp)


async def _aiostream(frames, *pipes):
    stream = aiostream.stream.iterate(produce(frames))
    for pipe in pipes:
        stream |= pipe
    async with stream.stream() as out:
        return await gather(out)


async def _by_hand(kind, steps, frames):
    async with kind() as pipes:
        return await handmade.drain(pipes.through(*pipes.feed(produce(frames)), steps()))


async def _chain_aiostream(frames):
    pipe = aiostream.pipe
    filters = pipe.filter(work.first_sight()), pipe.filter(work.wanted)
    return await _aiostream(frames, *filters, pipe.map(work.shout), pipe.map(work.restamp))


async def _chain_streamable(frames):
    stream = streamable.stream(produce(frames)).filter(work.first_sight()).filter(work.wanted)
    return await gather(stream.map(work.shout).map(work.restamp))


async def _chain_one_task(frames):
    is_new, wanted, shout, restamp = work.first_sight(), work.wanted, work.shout, work.restamp

    async def stages(put):
        async for frame in produce(frames):
            if is_new(frame) and wanted(frame):
                await put(restamp(shout(frame)))

    async with handmade.one_task(stages) as get:
        return await handmade.drain(get)


async def _chain_loop(frames):
    """No source, no tasks and no buffers: only the work."""
    out, is_new, wanted, shout, restamp = (
        [],
        work.first_sight(),
        work.wanted,
        work.shout,
        work.restamp,
    )
    for frame in frames:
        if is_new(frame) and wanted(frame):
            out.append(restamp(shout(frame)))
    return out


CHAIN = {
    "frameweave": lambda frames: read(chain_flow(produce(frames))),
    "plain loop": _chain_loop,
    "one task": _chain_one_task,
    "streamable": _chain_streamable,
    "aiostream": _chain_aiostream,
    "asyncio.Queue": partial(_by_hand, handmade.queues, work.chain_steps),
    "langgraph": lambda frames: gather(
        frameworks.langgraph_stream(produce(frames), work.chain_steps())
    ),
    "anyio streams": partial(_by_hand, handmade.streams, work.chain_steps),
    "pipecat": frameworks.pipecat_chain,
}


async def _diamond_by_hand(kind, frames):
    async with kind() as pipes:
        merged = pipes.merge(pipes.feed(produce(frames), 2))
        steps = [work.only(work.first_sight()), work.restamp]
        return await handmade.drain(pipes.through(merged, steps))


async def _diamond_aiostream(frames):
    """It has no tee, so it merges two readings of the input."""
    pipe = aiostream.pipe
    merge = pipe.merge(aiostream.stream.iterate(produce(frames)))
    return await _aiostream(frames, merge, pipe.filter(work.first_sight()), pipe.map(work.restamp))


async def _diamond_loop(frames):
    out, is_new, restamp = [], work.first_sight(), work.restamp
    for frame in frames:
        for copy in (frame, frame):
            if is_new(copy):
                out.append(restamp(copy))
    return out


DIAMOND = {
    "frameweave": lambda frames: read(diamond_flow(produce(frames))),
    "plain loop": _diamond_loop,
    "asyncio.Queue": partial(_diamond_by_hand, handmade.queues),
    "aiostream": _diamond_aiostream,
    "anyio streams": partial(_diamond_by_hand, handmade.streams),
    "pipecat": frameworks.pipecat_diamond,
}


async def long_chain(stages, frames):
    return await read(fw.source(produce(frames)).pipe(*[fw.transform(work.unchanged)] * stages))


async def _long_streamable(frames):
    stream = streamable.stream(produce(frames))
    for _ in range(32):
        stream = stream.map(work.unchanged)
    return await gather(stream)


async def _long_loop(frames):
    out, steps = [], [work.unchanged] * 32
    for frame in frames:
        for step in steps:
            frame = step(frame)
        out.append(frame)
    return out


LONG_CHAIN = {
    "frameweave": partial(long_chain, 32),
    "plain loop": _long_loop,
    "streamable": _long_streamable,
    "aiostream": lambda frames: _aiostream(frames, *[aiostream.pipe.map(work.unchanged)] * 32),
    "asyncio.Queue": partial(_by_hand, handmade.queues, lambda: [work.unchanged] * 32),
}


def _agreed(branches):
    if any(len(branch) != len(branches[0]) for branch in branches):
        raise SystemExit("the branches of a fan-out differ")
    return branches[-1]


async def fan_out(branches, frames):
    async with fw.run(*fw.tee(fw.source(produce(frames)), branches)) as outs:
        return _agreed(await asyncio.gather(*map(gather, outs)))


async def _fan_out_by_hand(kind, frames):
    async with kind() as pipes:
        return _agreed(await asyncio.gather(*map(handmade.drain, pipes.feed(produce(frames), 64))))


FAN_OUT = {
    "frameweave": partial(fan_out, 64),
    "asyncio.Queue": partial(_fan_out_by_hand, handmade.queues),
    "anyio streams": partial(_fan_out_by_hand, handmade.streams),
}
