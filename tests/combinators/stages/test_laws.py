"""The shipped law checks pass on every stock stage, and fail on stages that break a law."""

import asyncio
import itertools
import logging

import anyio
import pytest
from aiostream import pipe

import frameweave as fw
from frameweave import Duplex, Param, Text, ToolCall
from frameweave.combinators.engine.worker import TaskSpec
from frameweave.testing import check_duplex, check_stage
from tests.combinators.support import Worker, asyncio_only, real_clock, same, turn

TURNS = [*turn(Text("be brief", "system")), *turn("a", Param("k", 1)), *turn("b", ToolCall("t"))]


async def relay(frames):
    async for frame in frames:
        yield frame


class Identity:
    def __call__(self, frame):
        return frame


def looped(flow):
    sender, receiver = fw.channel(overflow="drop_newest")
    return fw.join([flow, fw.source(receiver)]) | fw.feedback(sender, when=ToolCall)


async def twice(frame):
    yield frame
    yield await same(frame)


def picky(frame):
    return 1 / 0 if isinstance(frame, Param) else frame


def unread_channel():
    return fw.channel(overflow="drop_oldest")[0]


EARLY = "close_oldest"
members = fw.transform(lambda window: window.frames)  # Its times differ from run to run.

STOCK = {
    "transform": fw.transform(lambda frame: [frame, frame]),
    "keep": fw.keep(lambda frame: not isinstance(frame, Param)),
    "tap": fw.tap(repr),
    "take": fw.take(3),
    "stamp": fw.stamp(),
    "deduplicate": fw.deduplicate(),
    "map_async": fw.map_async(same, retry=fw.Backoff()),
    "overlapping": fw.map_async(same, 4),
    "buffer": fw.buffer(4),
    "lossy buffer": fw.buffer(16, overflow="drop_oldest"),
    "batch": fw.batch(3, timeout=1),
    "throttle": fw.throttle(1e6),
    "debounce": fw.debounce(1),
    "idle_timeout": fw.idle_timeout(5),
    "generator": fw.stage(relay),
    "class": fw.stage(Identity),
    "slice_turns": fw.slice_turns(1, -1),
    "slice from the end": fw.slice_turns(-2),
    "last_turns": fw.last_turns(2),
    "mark_system_prompt": fw.mark_system_prompt(),
    "replace_dialog_meta": fw.replace_dialog_meta(0, 1),
    "bumper": fw.bumper(),
    "dead letters": lambda flow: flow | fw.transform(picky, dead_letter=unread_channel()),
    "flat_map": fw.flat_map(twice),
    "flat_map of flows": fw.flat_map(lambda frame: fw.source([frame]) | fw.map_async(same)),
    "switch_map": fw.switch_map(lambda frame: [frame]),
    "accumulate": fw.accumulate(lambda count, frame: count + 1, 0),
    "counted window": fw.window(count=3, time=lambda frame: 0),
    "event-time window": fw.window(2, every=1, time=lambda frame: 0, max_held=8, overflow=EARLY),
    "timed window": lambda flow: flow | fw.window(gap=1, max_held=8, overflow=EARLY) | members,
    "per_key, inline": fw.per_key(fw.stamp() | fw.stage(Identity), key=type, idle=1),
    "per_key": fw.per_key(fw.stage(relay) | fw.stamp()),
    "zip_flows": fw.zip_flows,
    "combine_latest": fw.combine_latest,
    "tee and join": lambda flow: fw.join(fw.tee(flow, 2)) | fw.deduplicate(),
    "whole turns": lambda flow: fw.join([flow], whole_turns=True),
}


@pytest.mark.parametrize("name", STOCK)
async def test_a_stock_stage(name):
    await check_stage(STOCK[name], TURNS)


async def test_a_route():
    await check_stage(
        lambda flow: fw.join(fw.route(flow, fw.Batch)) | fw.deduplicate(), ordered=False
    )


@pytest.mark.parametrize(
    "stage",
    [
        fw.flat_map(twice, 4),
        fw.per_key(fw.map_async(same), key=type),
        fw.per_key(fw.map_async(same), key=type, max_keys=2, overflow=EARLY),
        lambda flow: fw.zip_flows(flow, fw.source(lambda: itertools.repeat(Text("b")))),
    ],
)
async def test_a_stage_that_mixes_streams(stage):
    await check_stage(stage, TURNS, ordered=False)


async def test_a_feedback_loop():
    await check_stage(looped)


@asyncio_only
async def test_an_aiostream_operator(anyio_backend):
    await check_stage(fw.stage(pipe.skip(1)))


@real_clock
async def test_on_each_real_event_loop(anyio_backend, tmp_path):
    await check_stage(STOCK["overlapping"] | fw.record(tmp_path / "t", overwrite=True) | fw.stamp())
    await check_duplex(Worker(), ToolCall("t", {"progress": 2}), slow=ToolCall("t", {"sleep": 60}))


@pytest.mark.parametrize("options", [{}, {"max_concurrency": 1}, {"policy": "busy"}])
async def test_a_duplex(options):
    await check_duplex(Worker(**options), ToolCall("t"), slow=ToolCall("t", {"sleep": 60}))


SEEN = set()


async def hoards(frames):
    for frame in [frame async for frame in frames]:
        yield frame


async def swallows(frames):
    try:
        async for frame in frames:
            yield frame
    except ConnectionError:
        return


async def leaks(frames):
    SEEN.add(asyncio.ensure_future(anyio.sleep(1000)))
    async for frame in frames:
        yield frame


async def drops_control(ports):
    async for frame in ports.inlet:
        await ports.feed([] if frame.is_control else [frame])


def remembers(frame):
    SEEN.add(object())
    return Text(str(len(SEEN)))


def configures(frame):
    logging.getLogger().setLevel(3)
    return frame


LAWBREAKERS = [
    (1, fw.stage(hoards)),
    (3, fw.stage(swallows)),
    (4, fw.stage(leaks)),
    (5, fw.Stage(TaskSpec("rogue", None, drops_control))),
    (6, fw.transform(remembers)),
    (6, fw.transform(configures)),
]


@asyncio_only
@pytest.mark.parametrize(("law", "stage"), LAWBREAKERS, ids=repr)
async def test_a_stage_that_breaks_a_law_is_caught(law, stage, anyio_backend, caplog):
    caplog.set_level(logging.WARNING)  # So that the root logger's level is put back afterwards.
    with pytest.raises(AssertionError, match=f"law {law} "):
        await check_stage(stage)


async def test_a_duplex_that_never_answers_is_caught():
    class Mute(Duplex):
        async def handle(self, request, call):
            await anyio.sleep_forever()

    with pytest.raises(AssertionError, match="did not finish"):
        await check_duplex(Mute(), ToolCall("t"))
