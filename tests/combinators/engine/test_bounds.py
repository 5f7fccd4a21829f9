"""Buffers that count a batch as its frames, or count bytes, and what scans say of them."""

import random
from array import array
from dataclasses import dataclass

import anyio
import pytest

import frameweave as fw
from frameweave import Batch, Text, Tick, Value
from frameweave.frames import BufferOverflowError, UsageError, WrongTypeError
from frameweave.frames.sizes import count_bytes
from frameweave.testing import Probe
from tests.clocks import rest
from tests.combinators.support import Worker, same, texts, words


def sized(*sizes):
    return [Text("x" * size) for size in sizes]


async def stalled(build):
    """The frames pulled from an endless source while nothing reads, and a scan."""
    probe = Probe()
    async with build(fw.source(probe)).stream() as out:
        await rest()
        return probe.pulled, out.scan()


@pytest.mark.parametrize(
    ("build", "most"),
    [
        (lambda flow: flow, 257),
        (lambda flow: flow | fw.map_async(same) | fw.batch(100) | fw.map_async(same), 1300),
        (lambda flow: flow | fw.map_async(same, 4) | fw.batch(100) | fw.map_async(same, 4), 2200),
        (lambda flow: flow | fw.batch(1000), 2300),
        (lambda flow: flow | fw.batch(10) | fw.batch(10), 1100),
        (lambda flow: flow | fw.batch(100) | Worker(), 1300),
        (lambda flow: fw.join(fw.tee(flow | fw.batch(10), capacity=3)), 600),
    ],
)
async def test_batches_count_as_their_frames_and_a_scan_gives_a_bound(build, most):
    pulled, topology = await stalled(build)
    assert pulled <= most
    assert pulled <= topology.max_frames == fw.scan(build(fw.source([]))).max_frames
    assert topology.edges[-1].blocked
    assert all(edge.depth <= edge.capacity for edge in topology.edges)


def by_last_digit(frame):
    return frame.text[-1]


@pytest.mark.parametrize(
    "build",
    [
        lambda flow: flow | fw.transform(lambda frame: frame, dead_letter=fw.channel()[0]),
        lambda flow: flow | fw.flat_map(lambda frame: [frame]),
        lambda flow: flow | fw.flat_map(lambda frame: [frame], 4) | fw.stamp(),
        lambda flow: flow | fw.switch_map(lambda frame: [frame], max_streams=1),
        lambda flow: flow | fw.accumulate(lambda last, frame: frame, None, max_streams=1),
        lambda flow: flow | fw.window(count=7, key=by_last_digit, max_held=70),
        lambda flow: flow | fw.window(9, time=lambda frame: int(frame.text), max_held=10),
        lambda flow: flow | fw.window(gap=5, max_held=10, overflow="close_oldest"),
        lambda flow: flow | fw.per_key(fw.stamp(), key=by_last_digit, max_keys=10),
        lambda flow: flow | fw.per_key(fw.batch(9), key=by_last_digit, max_keys=10),
        lambda flow: fw.zip_flows(*fw.tee(flow)),
        lambda flow: fw.combine_latest(flow, fw.source(texts(1))),
    ],
)
async def test_each_operator_stays_within_the_bound_that_a_scan_gives(build):
    pulled, topology = await stalled(build)
    assert 256 < pulled <= topology.max_frames < 15_000


async def test_a_capacity_that_was_given_counts_items():
    pulled, topology = await stalled(lambda flow: flow | fw.batch(100) | fw.buffer(20))
    assert pulled == topology.max_frames == 21 * 100 + 257
    pulled, _ = await stalled(lambda f: f | fw.batch(100) | fw.map_async(same, 2, capacity=20))
    assert pulled > 2200


async def test_batches_of_any_size_all_arrive():
    batches = [Batch(tuple(texts(size))) for size in (0, 1, 255, 256, 257, 1000, 3)]
    assert await (fw.source(batches) | fw.map_async(same, 3)).collect() == batches


@dataclass
class Point:
    x: float
    label: str


def test_what_counts_as_bytes():
    loop = ["abc"]
    loop.append(loop)
    assert count_bytes(Text("é\ud800", "user", stream_id="long", metadata={"k": "vv"})) == 12
    assert count_bytes(fw.Media("audio/pcm", bytes(100))) == 109
    assert count_bytes(Batch(tuple(sized(3, 4)))) == 7
    values = (memoryview(array("i", range(5))), array("i", range(5)), Point(1, "ab"), loop, Point)
    assert [count_bytes(Value(value)) for value in values] == [20, 20, 10, 3, 0]
    assert count_bytes(fw.Cancel("an id")) == 0


async def test_a_channel_is_full_at_max_bytes_and_a_large_frame_passes_alone():
    sender, receiver = fw.channel(max_bytes=10)
    for frame in (*sized(6, 4), Tick()):
        sender.send_nowait(frame)
    with pytest.raises(anyio.WouldBlock, match="10 bytes"):
        sender.send_nowait(Text("x"))
    async with anyio.create_task_group() as group:
        group.start_soon(sender.send, Text("x" * 50))
        for left in (3, 2):
            await rest()
            assert len(receiver._frames) == left
            receiver.receive_nowait()
    assert [frame.type for frame in receiver._frames] == ["TICK", "TEXT"]
    with pytest.raises(anyio.WouldBlock):
        sender.send_nowait(Text("x"))


@pytest.mark.parametrize(
    ("overflow", "left"), [("drop_oldest", [2, 8]), ("drop_newest", [3, 4, 2])]
)
async def test_dropping_makes_room_in_bytes(overflow, left):
    sender, receiver = fw.channel(overflow=overflow, max_bytes=10)
    with sender:
        for frame in sized(3, 4, 2, 8):
            sender.send_nowait(frame)
    assert [len(frame.text) async for frame in receiver] == left


async def test_an_overflow_names_the_limit_in_bytes():
    sender, _ = fw.channel(overflow="fail", max_bytes=10)
    sender.send_nowait(Text("x" * 9))
    with pytest.raises(BufferOverflowError, match="at 10 bytes"):
        sender.send_nowait(Text("xx"))


async def test_a_join_reads_on_after_a_drop_has_emptied_its_input():
    lossy = fw.source(sized(*[9] * 50)) | fw.buffer(overflow="drop_oldest", max_bytes=10)
    other = fw.source(texts(3)) | fw.throttle(1)
    assert words(await fw.join([lossy, other]).collect())[-2:] == ["1", "2"]


@pytest.mark.parametrize(
    "split",
    [
        lambda flow: [flow | fw.buffer(max_bytes=100)],
        lambda flow: fw.tee(flow, max_bytes=[100, None]),
        lambda flow: fw.route(flow, Text, max_bytes=100),
    ],
)
async def test_a_scan_shows_the_bytes(split):
    async with fw.run(*split(fw.source(sized(*[30] * 9)))) as outs:
        await rest()
        edge = next(edge for edge in outs[0].scan().edges if edge.max_bytes)
        assert (edge.depth, edge.bytes, edge.max_bytes, edge.blocked) == (3, 90, 100, True)


@pytest.mark.parametrize("seed", range(10))
async def test_many_senders_lose_nothing_and_never_pass_the_limit(seed):
    rng = random.Random(seed)
    sender, receiver = fw.channel(5, max_bytes=20)
    sent = [[Text("x" * rng.randint(1, 25), stream_id=s) for _ in range(40)] for s in "abc"]

    async def write(frames):
        for frame in frames:
            await sender.send(frame)
            held = [len(each.text) for each in receiver._frames]
            assert len(held) <= 1 or (len(held) <= 5 and sum(held) <= 20)

    got = []
    with anyio.fail_after(100):
        async with anyio.create_task_group() as group:
            for frames in sent:
                group.start_soon(write, frames)
            while len(got) < 120:
                got.append(await receiver.receive())
                if rng.random() < 0.5:
                    await rest()
    assert [[frame for frame in got if frame.stream_id == s] for s in "abc"] == sent


@pytest.mark.parametrize(("value", "error"), [(0, UsageError), ("1", WrongTypeError)])
def test_a_bad_max_bytes(value, error):
    for make in (fw.channel, fw.buffer, lambda **limit: fw.tee(fw.source([]), **limit)):
        with pytest.raises(error, match="max_bytes"):
            make(max_bytes=value)
