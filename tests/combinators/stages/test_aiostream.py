"""Each of aiostream's pipe operators gives what it gives without us, or is refused clearly."""

import inspect

import pytest
from aiostream import pipe, stream

import frameweave as fw
from frameweave import Batch, Text, Tick, Value, decode, encode
from tests.clocks import rest
from tests.combinators.support import asyncio_only, same, texts

FRAMES = texts(4)


def other():
    return stream.iterate(texts(2, "other")) | pipe.delay(1)


def twice(frame):
    return stream.iterate([frame, frame])


def joined(first, second):
    return Text(first.text + second.text)


def is_early(frame):
    return frame.text < "2"


def after(first, second):
    """Two operators in one stage, so that what passes between them need not be a frame."""
    return lambda frames: second(first(frames))


WORKING = {
    "accumulate": pipe.accumulate(joined),
    "action": pipe.action(repr),
    "amap": pipe.amap(same),
    "chain": pipe.chain(other()),
    "chunks": pipe.chunks(3),
    "concat": after(pipe.smap(twice), pipe.concat()),
    "concatmap": pipe.concatmap(twice),
    "delay": pipe.delay(1),
    "dropwhile": pipe.dropwhile(is_early),
    "enumerate": after(pipe.enumerate(), pipe.starmap(lambda n, frame: Text(f"{n}{frame.text}"))),
    "filter": pipe.filter(is_early),
    "flatmap": pipe.flatmap(twice, task_limit=1),
    "flatten": after(pipe.smap(twice), pipe.flatten(task_limit=1)),
    "getitem": pipe.getitem(slice(1, 3)),
    "list": after(pipe.list(), pipe.smap(tuple)),
    "map": pipe.map(lambda frame: joined(frame, frame)),
    "merge": pipe.merge(other()),
    "print": pipe.print(),
    "reduce": pipe.reduce(joined),
    "skip": pipe.skip(1),
    "skiplast": pipe.skiplast(1),
    "smap": pipe.smap(lambda frame: joined(frame, frame)),
    "spaceout": pipe.spaceout(1),
    "starmap": after(pipe.chunks(2), pipe.starmap(joined)),
    "switch": after(pipe.smap(lambda frame: twice(frame) | pipe.delay(1)), pipe.switch()),
    "switchmap": pipe.switchmap(lambda frame: twice(frame) | pipe.delay(1)),
    "take": pipe.take(2),
    "takelast": pipe.takelast(2),
    "takewhile": pipe.takewhile(is_early),
    "timeout": pipe.timeout(1),
    "until": pipe.until(lambda frame: frame.text == "2"),
    "zip": pipe.zip(other()),
    "ziplatest": pipe.ziplatest(other(), partial=False),
}

REFUSED = {
    "concat": (pipe.concat(), "flat_map"),
    "cycle": (pipe.cycle(), "only once"),
    "flatten": (pipe.flatten(), "flat_map"),
    "starmap": (pipe.starmap(joined), "transform"),
    "switch": (pipe.switch(), "switch_map"),
}


def view(item):
    items = item.frames if isinstance(item, Batch) else item
    return item.text if isinstance(item, Text) else [frame.text for frame in items]


def test_none_is_left_out():
    operators = {name for name, value in vars(pipe).items() if inspect.isroutine(value)}
    assert operators == {*WORKING, *REFUSED}


@asyncio_only
@pytest.mark.parametrize("name", WORKING)
async def test_an_operator_that_works(name, anyio_backend):
    expected = await stream.list(stream.iterate(FRAMES) | WORKING[name])
    got = await (fw.source([tick := Tick(), *FRAMES]) | fw.stage(WORKING[name])).collect()
    got.remove(tick)
    assert [view(decode(encode(frame))) for frame in got] == [view(item) for item in expected] != []


@asyncio_only
async def test_list_alone_gives_the_frames_so_far(anyio_backend):
    got = await (fw.source(FRAMES[:2]) | fw.stage(pipe.list())).collect()
    assert [view(batch) for batch in got] == [[], ["0"], ["0", "1"]]


@asyncio_only
@pytest.mark.parametrize("name", REFUSED)
async def test_an_operator_that_is_refused(name, anyio_backend):
    operator, advice = REFUSED[name]
    with pytest.raises(fw.FrameweaveError, match=advice):
        await (fw.source(FRAMES) | fw.stage(operator)).consume()


@asyncio_only
@pytest.mark.parametrize(
    ("operator", "first"),
    [
        (pipe.enumerate(), (0, FRAMES[0])),
        (pipe.ziplatest(other()), (FRAMES[0], None)),
        (pipe.zip(stream.repeat({"a": 1})), (FRAMES[0], {"a": 1})),
    ],
)
async def test_a_group_keeps_its_plain_values_and_decodes(operator, first, anyio_backend):
    batch = (await (fw.source(FRAMES) | fw.stage(operator)).collect())[0]
    assert batch.frames == first
    (inner,) = decode(encode(Batch((batch,)))).frames
    assert tuple(f.value if isinstance(f, Value) else f for f in inner.frames) == first


@asyncio_only
async def test_an_interruption_leaves_no_number_without_its_frame(anyio_backend):
    frames = [Text("a", stream_id="a"), kept := Text("b", stream_id="b")]
    async with (fw.source(frames) | fw.stage(pipe.enumerate())).stream() as out:
        await rest()
        out.interrupt("a")
        assert [batch.frames async for batch in out] == [(1, kept)]


class Pair(fw.Frame, frozen=True):
    first: Text
    second: Text

    def __iter__(self):
        return iter((self.first, self.second))

    async def __aiter__(self):
        for frame in self:
            yield frame


@asyncio_only
@pytest.mark.parametrize("name", ["concat", "flatten", "starmap", "switch"])
async def test_frames_that_can_be_iterated_over_are_not_refused(name, anyio_backend):
    got = await (fw.source([Pair(*FRAMES[:2])]) | fw.stage(REFUSED[name][0])).collect()
    assert "".join(frame.text for frame in got) == "01"


@asyncio_only
async def test_an_operator_may_come_back_to_an_input_that_has_ended(anyio_backend):
    def with_a_break(frames):
        return stream.chain(stream.take(frames, 9), stream.just(Text("-")), frames)

    got = await (fw.source(FRAMES) | fw.stage(with_a_break)).collect()
    assert "".join(frame.text for frame in got) == "0123-"
