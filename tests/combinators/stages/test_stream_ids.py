"""A frame that user code makes stays in the conversation of the frame that it was made from."""

import anyio
import pytest
from aiostream import pipe

import frameweave as fw
from frameweave import Abort, Batch, Text
from tests.combinators.support import asyncio_only

pytestmark = pytest.mark.anyio

STREAMS = ["ann", "bob", None, "ann"]
SAID = [Text(str(stream), stream_id=stream) for stream in STREAMS]


def each_kind_of_stage(function):
    async def awaited(frame):
        await anyio.sleep(frame.stream_id == "ann")
        return function(frame)

    async def generator(frames):
        async for frame in frames:
            result = function(frame)
            for made in result if isinstance(result, list) else [result]:
                yield made

    class Stateful:
        def __call__(self, frame):
            return function(frame)

    return [
        fw.transform(function),
        fw.map_async(awaited),
        fw.map_async(awaited, 4, retry=fw.Backoff()),
        fw.stage(generator),
        fw.stage(Stateful),
    ]


async def streams_after(stage):
    return [frame.stream_id for frame in await (fw.source(SAID) | stage).collect()]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda frame: Text("new"), STREAMS),
        (lambda frame: [Text("a"), Text("b")], [stream for stream in STREAMS for _ in "ab"]),
        (lambda frame: fw.ToolCall("x"), STREAMS),
        (lambda frame: Text("new", stream_id="own"), ["own"] * 4),
        (lambda frame: Abort(), [None] * 4),
        (lambda frame: [Abort(), Text("a")], [s for stream in STREAMS for s in (None, stream)]),
    ],
    ids=["frame", "list", "request", "its own", "control", "control in a list"],
)
async def test_data_frames_with_no_stream_inherit_one(function, expected):
    for stage in each_kind_of_stage(function):
        assert await streams_after(stage) == expected, stage


async def test_a_shared_frame_is_copied_not_changed():
    stock = Text("hello")
    for stage in each_kind_of_stage(lambda frame: stock):
        assert await streams_after(stage) == STREAMS
    assert stock.stream_id is None


async def test_what_is_made_after_the_input_has_ended_is_nobodys():
    async def summarise(frames):
        yield Text(" ".join([frame.text async for frame in frames]))

    assert await streams_after(fw.stage(summarise)) == [None]


async def test_a_generator_that_gave_up_waiting_is_handling_no_frame():
    async def heartbeat(frames):
        await anext(frames)
        with anyio.move_on_after(1):
            await anext(frames)
        yield Text("still here")

    sender, receiver = fw.channel()
    await sender.send(SAID[0])
    (beat,) = await (fw.source(receiver) | fw.stage(heartbeat)).collect()
    assert beat.stream_id is None


@asyncio_only
async def test_an_aiostream_operator_never_gives_a_frame_the_wrong_stream():
    async def copy(frame):
        await anyio.sleep(1)
        return Text(frame.text)

    assert await streams_after(pipe.map(lambda frame: Text("new"))) == STREAMS
    for frame in await (fw.source(SAID) | pipe.map(copy, task_limit=4)).collect():
        assert frame.stream_id in (None, frame.text)
    first, _ = await (fw.source(SAID) | pipe.chunks(2)).collect()
    assert isinstance(first, Batch)
    assert first.stream_id is None


async def test_a_redacted_frame_is_recorded_in_its_stream(tmp_path):
    path = tmp_path / "turns.jsonl"
    await streams_after(fw.record(path, redact=lambda frame: Text("[hidden]")))
    assert [frame.stream_id for frame in await fw.replay(path).collect()] == STREAMS
