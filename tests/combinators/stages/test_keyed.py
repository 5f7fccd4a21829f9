"""`per_key` and `accumulate`, against running each key's frames by themselves."""

import gc
import itertools
import os
import random
import sys

import anyio
import pytest

import frameweave as fw
from frameweave import Abort, Cancel, End, Meta, Start, Text, ToolCall, Value
from frameweave.frames import ProtocolError, UsageError, WrongTypeError
from tests.clocks import rest
from tests.combinators.support import Worker, asyncio_only, read_until_error, same, turn, words

KEYS = int(os.environ.get("FRAMEWEAVE_KEYS", 1000))


class Total:
    def __init__(self):
        self.total = 0

    def __call__(self, frame):
        self.total += frame.value
        return frame

    def finish(self):
        return Value(-self.total)


async def total(frames):
    so_far = 0
    async for frame in frames:
        so_far += frame.value
        await anyio.sleep(0.3)
        yield frame
    await anyio.sleep(5)  # The key's next run may be due by now.
    yield Value(-so_far)


BOTH_KINDS = pytest.mark.parametrize("inner", [Total, total])


def random_frames(seed):
    rng = random.Random(seed)
    times = itertools.accumulate(rng.choice([0, 0, 1, 3]) for _ in range(30))
    return [(time, Value(rng.randint(1, 99), stream_id=rng.choice("abc"))) for time in times]


async def arriving(timed):
    began = anyio.current_time()
    for time, frame in timed:
        await anyio.sleep_until(began + time)
        yield frame


def bursts(timed, key, idle):
    groups, last = [], None
    for time, frame in timed:
        if frame.stream_id == key:
            if last is None or (idle and time - last > idle):
                groups.append([])
            groups[-1].append(frame.value)
            last = time
    return groups


def values(frames, key):
    return [frame.value for frame in frames if frame.stream_id == key]


@BOTH_KINDS
@pytest.mark.parametrize("idle", [None, 2.5])
async def test_per_key(inner, idle):
    for timed in map(random_frames, range(5)):
        got = await (fw.source(arriving(timed)) | fw.per_key(fw.stage(inner), idle=idle)).collect()
        for key in "abc":
            expected = [n for group in bursts(timed, key, idle) for n in (*group, -sum(group))]
            assert values(got, key) == expected


@pytest.mark.parametrize("idle", [None, 2.5])
async def test_accumulate(idle):
    stage = fw.accumulate(lambda total, frame: total + frame.value, 0, idle=idle)
    for timed in map(random_frames, range(5)):
        got = await (fw.source(arriving(timed)) | stage).collect()
        for key in "abc":
            groups = map(itertools.accumulate, bursts(timed, key, idle))
            assert values(got, key) == [n for group in groups for n in group]


async def test_accumulate_starts_again_after_an_interruption_or_a_conversation():
    def append(seen, frame):
        seen.append(frame.text)
        return seen

    sender, receiver = fw.channel()
    async with (fw.source(receiver) | fw.accumulate(append, [], max_streams=2)).stream() as out:

        async def say(text, stream_id):
            await sender.send(Text(text, stream_id=stream_id))
            return (await anext(out)).value

        assert [await say("1", "a"), await say("2", "b")] == [["1"], ["2"]]
        out.interrupt("a")
        assert [await say("3", "a"), await say("4", "b")] == [["3"], ["2", "4"]]
        await sender.send(over := Meta("type", "conversation-end", stream_id="b"))
        assert [await anext(out), await say("5", "c")] == [over, ["5"]]
        with pytest.raises(ProtocolError, match="max_streams"):
            await say("6", "d")


async def test_an_idle_key_is_finished_on_time():
    timed = [(0, Value(1)), (100, Value(2))]
    began = anyio.current_time()
    async with (fw.source(arriving(timed)) | fw.per_key(fw.stage(Total), idle=5)).stream() as out:
        got = [(frame.value, round(anyio.current_time() - began)) async for frame in out]
    assert got == [(1, 0), (-1, 5), (2, 100), (-2, 100)]


async def stuck_on_a(frame):
    await anyio.sleep(1e6 if frame.stream_id == "a" else 0)
    return frame


@pytest.mark.parametrize(("backlog", "others_go_on"), [(200, True), (900, False)])
async def test_a_slow_key_holds_up_others_only_once_it_is_full(backlog, others_go_on):
    frames = [*[Text("slow", stream_id="a")] * backlog, Text("quick", stream_id="b")]
    async with (fw.source(frames) | fw.per_key(fw.map_async(stuck_on_a))).stream() as out:
        with anyio.move_on_after(9) as scope:
            assert (await anext(out)).text == "quick"
        assert scope.cancelled_caught != others_go_on
        scan = out.scan()
    assert "run" in [node.kind for node in scan.nodes]
    if not others_go_on:
        assert scan.findings[0].nodes == ("per_key",)
        assert scan.findings[0].waiting_at.endswith(f":{stuck_on_a.__code__.co_firstlineno + 1}")


@pytest.mark.parametrize("inner", [fw.take(1), fw.buffer() | fw.take(1)])
async def test_a_run_that_ends_by_itself(inner):
    frames = [Text(str(n), stream_id="ab"[n % 2]) for n in range(2000)]
    got = await (fw.source([*frames, Abort()]) | fw.per_key(inner)).collect()
    assert (sorted(words(got)), got[-1].type) == (["0", "1"], "ABORT")


@BOTH_KINDS
async def test_too_many_keys(inner):
    flow = fw.source([Value(n, stream_id=key) for n, key in enumerate("abac", 1)])
    got, error = await read_until_error(flow | fw.per_key(fw.stage(inner), max_keys=2))
    assert (sorted(frame.value for frame in got), type(error)) == ([1, 2, 3], ProtocolError)
    got = await (flow | fw.per_key(fw.stage(inner), max_keys=2, overflow="close_oldest")).collect()
    assert [values(got, key) for key in "abc"] == [[1, 3, -4], [2, -2], [4, -4]]


@pytest.mark.parametrize("lead", [fw.stamp(), fw.buffer()])
async def test_a_failed_run_fails_the_flow(lead):
    inner = lead | fw.transform(lambda f: [f, Value(0)]) | fw.tap(lambda f: 1 / f.value, name="odd")
    got, error = await read_until_error(fw.source([Value(1)]) | fw.per_key(inner))
    assert (values(got, None), type(error)) == ([1], ZeroDivisionError)
    assert "'odd'" in error.__notes__[0]


async def test_a_cancel_reaches_its_call_and_comes_out_once():
    calls = [ToolCall("t", {"sleep": 60}, stream_id=key) for key in "ab"]
    got = await (fw.source([*calls, Cancel(calls[0].call_id)]) | fw.per_key(Worker())).collect()
    assert [frame.type for frame in got].count("CANCEL") == 1
    codes = {f.stream_id: f.value or f.error.code for f in got if not f.is_control}
    assert codes == {"a": "cancelled", "b": "t"}


async def test_an_abort_keeps_its_place_among_the_frames_it_could_end():
    async def slow(frame):
        await anyio.sleep(frame.value)
        return frame

    frames = [Value(5, stream_id="a"), abort := Abort(), abort, Value(0, stream_id="b")]
    got = await (fw.source(frames) | fw.per_key(fw.deduplicate() | fw.map_async(slow))).collect()
    assert got == frames


async def test_dead_letters_stay_open_until_every_run_is_over():
    sender, receiver = fw.channel()
    inner = fw.transform(lambda frame: 1 / 0, dead_letter=sender)
    await (
        fw.source(arriving([(0, Text("a")), (9, Text("b"))])) | fw.per_key(inner, idle=1)
    ).consume()
    assert words([frame async for frame in receiver]) == ["a", "b"]


async def sentences(frames):
    held = []
    async for frame in frames:
        if isinstance(frame, Text):
            held.append(frame.text)
            continue
        if held:
            yield Text(" ".join(held))
            held = []
        yield frame


async def test_an_interruption_reaches_what_a_generator_holds():
    sender, receiver = fw.channel()
    async with (fw.source(receiver) | fw.per_key(fw.stage(sentences))).stream() as out:
        a, b = turn("old", "new", stream_id="a"), turn("kept", "too", stream_id="b")
        for frame in (*a[:2], *b[:2]):
            await sender.send(frame)
        await rest()
        out.interrupt("a")
        for frame in (*a[2:], *b[2:]):
            await sender.send(frame)
        sender.close()
        got = [frame async for frame in out]
    assert sorted(words(got)) == ["kept too", "new"]
    assert [type(f) for f in got if f.stream_id == "a"] == [Start, End, Start, Text, End]


async def test_an_interruption_resets_fused_steps():
    sender, receiver = fw.channel()
    async with (fw.source(receiver) | fw.per_key(fw.window(count=9), key=type)).stream() as out:
        for key in "ab":
            await sender.send(Text(key, stream_id=key))
        await rest()
        out.interrupt("a")
        sender.close()
        assert [words(window.frames) async for window in out] == [["b"]]


@pytest.mark.parametrize("method", ["interrupt", "abort"])
@pytest.mark.parametrize("lead", [fw.stamp(), fw.stage(sentences)])
async def test_a_call_that_a_run_has_taken_gets_its_one_reply(method, lead):
    calls = [ToolCall("t", {"sleep": 60}, stream_id=key) for key in "ab"]
    async with (fw.source(calls) | fw.per_key(lead | Worker())).stream() as out:
        await rest()
        getattr(out, method)("a")
        got = [(frame.stream_id, frame.value or frame.error.code) async for frame in out]
    assert got == [("a", "aborted"), ("b", "t")]


async def step_down(frame):
    await anyio.sleep(1)
    return [Value(frame.value - 1)] if frame.value else []


@pytest.mark.parametrize(
    "stage",
    [
        fw.per_key(fw.map_async(step_down), key=lambda frame: frame.value),
        fw.flat_map(lambda frame: fw.source([frame]) | fw.map_async(step_down)),
    ],
)
async def test_a_feedback_loop_ends(stage):
    seen, (back, again) = [], fw.channel()
    flow = fw.join([fw.source([Value(3)]), fw.source(again)]) | stage | fw.tap(seen.append)
    with anyio.fail_after(60):
        await (flow | fw.feedback(back, when=Value)).consume()
    assert values(seen, None) == [2, 1, 0]


SHORT_LIVED = {
    "accumulate": fw.accumulate(lambda count, frame: count + 1, 0, idle=1),
    "window": fw.window(1, time=lambda frame: frame.value / 50),
    "gap window": fw.window(gap=1),
    "per_key, inline": fw.per_key(fw.stage(Total), idle=1),
    "per_key": fw.per_key(fw.map_async(same), idle=1),
    "switch_map": fw.switch_map(lambda frame: [frame]),
}


@asyncio_only
@pytest.mark.parametrize("name", SHORT_LIVED)
async def test_short_lived_keys_leave_memory_flat(name, anyio_backend):
    """Set FRAMEWEAVE_KEYS=1000000 for the full size."""
    blocks = []

    async def keys():
        for n in range(KEYS + 1):
            if n % 50 == 0:
                await anyio.sleep(1)
            if n in (KEYS // 4, KEYS):
                gc.collect()
                blocks.append(sys.getallocatedblocks())
            yield Value(n, stream_id=str(n))

    await (fw.source(keys) | SHORT_LIVED[name]).consume()
    assert blocks[1] - blocks[0] < 500  # Keeping only each key's name would add 750.


@pytest.mark.parametrize(
    "make",
    [
        lambda: fw.per_key(len),
        lambda: fw.per_key(fw.stamp(), key="id"),
        lambda: fw.per_key(fw.stamp(), idle=0),
        lambda: fw.per_key(fw.stamp(), max_keys=0),
        lambda: fw.per_key(fw.stamp(), overflow="block"),
        lambda: fw.per_key(fw.record("a.jsonl")),
        lambda: fw.accumulate(same, 0),
        lambda: fw.accumulate(max, (n for n in ())),
        lambda: fw.accumulate(max, 0, idle=-1),
        lambda: fw.transform(repr, dead_letter=[]),
    ],
)
def test_a_bad_argument(make):
    with pytest.raises((UsageError, WrongTypeError)):
        make()
