"""Interruptions at random moments in random graphs. `INTERRUPT_SEEDS=5000` runs the long proof."""

import itertools
import os
import random
from collections import Counter

import anyio
import pytest

import frameweave as fw
from frameweave import Batch, End, Start, Text, Tick
from tests.clocks import run_virtually
from tests.combinators.support import Worker

SEEDS = int(os.environ.get("INTERRUPT_SEEDS", "60"))


async def uneven(frame):
    await anyio.sleep(frame.metadata.get("n", 0) % 4 * 0.01)
    return frame


def unpack(batch):
    return list(batch.frames)


async def unpack_slowly(batch):
    await anyio.sleep(0.02)
    return unpack(batch)


def thrice(frame):
    return [frame] * 3 if isinstance(frame, Text) else frame


def diamond(flow, rng):
    branches = fw.tee(flow, capacity=[rng.randint(1, 5), rng.randint(1, 5)])
    return fw.join([branches[0], branches[1] | fw.map_async(uneven)]) | fw.deduplicate()


def by_stream(flow, rng):
    branches = fw.route(flow, lambda f: f.stream_id == "b", capacity=rng.randint(1, 5))
    flows = [grow(branch, rng, 1) for branch in branches]
    return fw.join(flows, whole_turns=rng.random() < 0.5)


async def around_a_wait(frame):
    await uneven(frame)
    yield frame
    await uneven(frame)


async def one_by_one(batch):
    for frame in batch.frames:
        yield await uneven(frame)


async def relay(frames):
    async for frame in frames:
        yield await uneven(frame)


def with_padding(combine, count):
    """Pairs each frame with one of a stream that nobody interrupts, and takes them apart again."""

    def part(flow, rng):
        padding = fw.source([Text("padding", stream_id="z")] * count)
        pairs = combine(padding, flow) | fw.buffer(rng.randint(1, 5))
        return pairs | fw.transform(unpack) | fw.keep(lambda frame: frame.stream_id != "z")

    return part


def windows(**options):
    return lambda flow, rng: flow | fw.window(**options) | fw.buffer(2) | fw.transform(unpack)


def event_time_windows(flow, rng):
    times = itertools.count()
    return windows(size=7, time=lambda frame: next(times), lateness=9)(flow, rng)


PARTS = [
    lambda flow, rng: flow | fw.buffer(rng.randint(1, 5)),
    lambda flow, rng: flow | fw.buffer(max_bytes=rng.randint(1, 60)),
    lambda flow, rng: flow | fw.map_async(uneven),
    lambda flow, rng: flow | fw.map_async(uneven, 3, capacity=rng.randint(0, 4)),
    lambda flow, rng: flow | fw.batch(rng.randint(1, 7)) | fw.buffer(2) | fw.transform(unpack),
    lambda flow, rng: (
        flow | fw.batch(5, timeout=0.02) | fw.map_async(unpack_slowly, rng.randint(1, 2))
    ),
    lambda flow, rng: flow | fw.transform(thrice) | fw.buffer(1) | fw.deduplicate(),
    lambda flow, rng: flow | fw.throttle(70),
    lambda flow, rng: flow | fw.idle_timeout(1000),
    lambda flow, rng: flow | fw.mark_system_prompt(),
    lambda flow, rng: flow | fw.slice_turns(-1000),
    lambda flow, rng: flow | Worker(),
    diamond,
    by_stream,
    lambda flow, rng: flow | fw.transform(thrice, dead_letter=fw.channel()[0]) | fw.deduplicate(),
    lambda flow, rng: flow | fw.flat_map(around_a_wait),
    lambda flow, rng: flow | fw.batch(5, timeout=0.02) | fw.flat_map(one_by_one),
    lambda flow, rng: flow | fw.flat_map(lambda frame: fw.source([frame]) | fw.map_async(uneven)),
    lambda flow, rng: flow | fw.switch_map(lambda frame: [frame]),
    lambda flow, rng: flow | fw.accumulate(lambda last, frame: frame, None),
    windows(count=4),
    windows(size=0.03),
    windows(gap=0.015),
    event_time_windows,
    lambda flow, rng: flow | fw.per_key(fw.deduplicate()),
    lambda flow, rng: flow | fw.per_key(fw.map_async(uneven), idle=rng.choice([None, 0.02])),
    lambda flow, rng: flow | fw.per_key(fw.stage(relay)),
    lambda flow, rng: flow | fw.per_key(fw.batch(4) | fw.transform(unpack)),
    with_padding(fw.zip_flows, 500),
    with_padding(fw.combine_latest, 1),
]


def grow(flow, rng, count):
    for part in rng.choices(PARTS, k=count):
        flow = part(flow, rng)
    return flow


def conversation(rng):
    """Interleaved turns of three streams. Each frame has its position in `metadata`."""
    frames, inside = [], set()
    for stream in rng.choices("abc", k=rng.randint(10, 120)):
        if stream in inside and rng.random() < 0.75:
            frames.append(Tick() if rng.random() < 0.05 else Text("word", stream_id=stream))
        else:
            inside ^= {stream}
            frames.append((Start if stream in inside else End)(stream_id=stream))
    frames += [End(stream_id=stream) for stream in sorted(inside)]
    return [frame.with_metadata(n=n) for n, frame in enumerate(frames)]


async def trial(seed):
    """Returns how many frames were dropped."""
    rng = random.Random(seed)
    frames, sent, stale, got = conversation(rng), [], set(), []
    sender, receiver = fw.channel(rng.randint(1, 20))
    flow = grow(fw.source(receiver), rng, rng.randint(1, 5))
    if rng.random() < 0.3:
        flow |= fw.batch(3)

    async def write():
        await anyio.sleep(0.01)  # So that `combine_latest` has its padding.
        with sender:
            for frame in frames:
                sent.append(frame)
                await sender.send(frame)
                if rng.random() < 0.3:
                    await anyio.sleep(0.01)

    async def interrupt():
        for _ in range(4):
            await anyio.sleep(rng.randrange(25) * 0.01)
            for _ in range(rng.randrange(4)):
                await anyio.lowlevel.checkpoint()
            stream = rng.choice("ac")
            out.interrupt(stream)
            stale.update(frame.id for frame in sent if frame.stream_id == stream)

    with anyio.fail_after(500):
        async with flow.stream() as out, anyio.create_task_group() as group:
            group.start_soon(write)
            group.start_soon(interrupt)
            async for item in out:
                for frame in item.frames if isinstance(item, Batch) else [item]:
                    assert frame.id not in stale, f"seed {seed}: an older frame came"
                    got.append(frame)
                await anyio.sleep(rng.choice([0, 0.01, 0.03]))

    return check(seed, frames, stale, got)


def check(seed, frames, stale, got):
    arrived = Counter(frame.id for frame in got)
    for frame in frames:
        if frame.id not in stale:
            assert arrived[frame.id] == 1 or (frame.is_control and arrived[frame.id]), (
                f"seed {seed}"
            )
    for stream in "abc":
        own = [frame for frame in got if frame.stream_id == stream]
        # An `End` that a stage owes after an interruption is its own, and has no position.
        places = [frame.metadata["n"] for frame in own if frame.metadata]
        assert places == sorted(places), f"seed {seed}: out of order"
        markers = [type(frame) for frame in own if not isinstance(frame, Text)]
        assert markers == [Start, End] * (len(markers) // 2), f"seed {seed}: a broken turn"
    return len(frames) - len(arrived)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_no_older_frame_arrives_and_nothing_else_is_lost(backend):
    dropped = [run_virtually(backend, trial, seed) for seed in range(SEEDS)]
    assert sum(count > 0 for count in dropped) > SEEDS / 2
