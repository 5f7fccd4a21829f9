"""`Output.interrupt`, stage by stage."""

import anyio
import pytest

import frameweave as fw
from frameweave import Batch, Cancel, End, Start, Text, Tick, ToolCall, ToolResult
from frameweave.frames import WrongTypeError
from tests.clocks import rest
from tests.combinators.support import Worker, asyncio_only, same, turn, words

overlaps = pytest.mark.parametrize("concurrency", [1, 3])


def a(text):
    return Text(text, stream_id="a")


def b(text):
    return Text(text, stream_id="b")


def shape(frames):
    return [frame.text if isinstance(frame, Text) else frame.type for frame in frames]


async def interrupted(stage, before, after=(), stream_id="a"):
    """All that comes out, if nothing is read until after the interruption."""
    sender, receiver = fw.channel(2000)
    async with (fw.source(receiver) | stage).stream() as out:
        for frame in before:
            sender.send_nowait(frame)
        await rest()
        out.interrupt(stream_id)
        with sender:
            for frame in after:
                sender.send_nowait(frame)
        return [frame async for frame in out]


async def test_every_buffer_is_purged_and_other_frames_stay():
    before = [frame for n in range(600) for frame in (a("old"), b(str(n)))]
    got = await interrupted(fw.map_async(same), [*before, Tick(stream_id="a")], [a("new")])
    assert shape(got) == [*map(str, range(600)), "TICK", "new"]


async def test_none_is_the_stream_of_frames_without_one():
    assert words(await interrupted(fw.stamp(), [Text("x"), a("y")], stream_id=None)) == ["y"]


async def test_a_stream_id_must_be_text():
    with pytest.raises(WrongTypeError, match=r"interrupt\(\) takes a stream_id, not int"):
        await interrupted(fw.stamp(), [], stream_id=3)


async def test_batches_lose_only_that_stream():
    got = await interrupted(fw.batch(2), [a("1"), b("2"), a("3"), a("4"), a("5")], [b("6")])
    assert [words(batch.frames) for batch in got] == [["2"], ["6"]]


@pytest.mark.parametrize("stage", [fw.throttle(1), fw.debounce(1), fw.idle_timeout(1)])
async def test_timing_stages(stage):
    assert words(await interrupted(stage, [a("1"), a("2"), b("3")], [a("4")])) == ["3", "4"]


async def test_debounce_does_not_release_another_stream_early():
    sender, receiver = fw.channel()
    async with (fw.source(receiver) | fw.debounce(10)).stream() as out:
        await sender.send(a("1"))
        await anyio.sleep(5)
        await sender.send(b("2"))
        began = anyio.current_time()
        out.interrupt("a")
        assert (await out.receive()).text == "2"
        assert anyio.current_time() - began == pytest.approx(10, abs=0.01)


async def test_frames_that_are_being_recorded(tmp_path):
    def redact(frame):
        if frame.text == "2":
            out.interrupt("a")
        return frame

    flow = fw.source([a("1"), b("2")]) | fw.record(tmp_path / "log", redact=redact)
    async with flow.stream() as out:
        assert words([frame async for frame in out]) == ["2"]


@overlaps
async def test_work_is_cancelled_at_once(concurrency):
    async def work(frame):
        await anyio.sleep(100 if frame.text == "old" else 0)
        return frame

    began = anyio.current_time()
    got = await interrupted(fw.map_async(work, concurrency), [a("old"), b("1")], [a("new")])
    assert words(got) == ["1", "new"]
    assert anyio.current_time() - began < 1


@asyncio_only
@overlaps
async def test_cancelled_work_may_await_in_its_clean_up_and_its_result_is_dropped(concurrency):
    async def stubborn(frame):
        try:
            await anyio.sleep(100)
        except anyio.get_cancelled_exc_class():
            out.interrupt("b")
            await anyio.sleep(1)
            cleaned.append(frame.text)
        return frame

    cleaned = []
    async with (fw.source([a("old")]) | fw.map_async(stubborn, concurrency)).stream() as out:
        for _ in range(2):
            await rest()
            out.interrupt("a")
        assert [frame async for frame in out] == []
    assert cleaned == ["old"]


@overlaps
async def test_leaving_right_after_an_interruption_still_stops_the_work(concurrency, caplog):
    work = fw.map_async(lambda _: anyio.sleep_forever(), concurrency)
    async with (fw.source([a("1"), b("2")]) | work).stream() as out:
        await rest()
        out.interrupt("a")
    assert not caplog.records


@overlaps
@pytest.mark.parametrize("passes_markers", [True, False])
async def test_work_on_an_end_is_cancelled_and_the_turn_stays_whole(concurrency, passes_markers):
    async def answer_at_the_end(frame):
        marker = [frame] if passes_markers else []
        if isinstance(frame, Start):
            return marker
        await anyio.sleep(100)
        return [a("stale"), *marker]

    sender, receiver = fw.channel()
    flow = fw.source(receiver) | fw.map_async(answer_at_the_end, concurrency)
    async with flow.stream() as out:
        with sender:
            for frame in turn(stream_id="a"):
                await sender.send(frame)
        await rest()
        out.interrupt("a")
        with anyio.fail_after(1):
            assert shape([frame async for frame in out]) == ["START", "END"] * passes_markers


@overlaps
async def test_work_on_a_batch_of_two_streams_goes_on(concurrency):
    async def unpack(batch):
        await anyio.sleep(1)
        return batch.frames

    mixed = Batch((a("1"), b("2")))
    assert words(await interrupted(fw.map_async(unpack, concurrency), [mixed])) == ["2"]


@overlaps
async def test_a_function_may_interrupt_its_own_stream(concurrency):
    async def listen(frame):
        if frame.text == "stop":
            out.interrupt("a")
        return await same(frame)

    flow = fw.source([a("1"), a("stop")]) | fw.map_async(listen, concurrency)
    async with flow.stream() as out:
        await rest()
        assert words([frame async for frame in out]) == ["stop"]


async def test_each_call_that_a_duplex_has_taken_gets_one_reply():
    calls = [
        ToolCall("t", {"sleep": sleep, "progress": 2}, call_id=f"{stream}{n}", stream_id=stream)
        for n, (stream, sleep) in enumerate([("a", 0), ("a", 9), ("a", 9), ("a", 9), ("b", 1)])
    ]
    got = await interrupted(Worker(max_concurrency=2), calls)
    replies = {f.call_id: f.error and f.error.code for f in got if isinstance(f, ToolResult)}
    assert replies == {"a0": None, "a1": "aborted", "a2": "aborted", "a3": "aborted", "b4": None}
    assert [f.stream_id for f in got if not isinstance(f, ToolResult)] == ["b", "b"]


async def test_a_class_is_reset():
    class Sentences:
        def __init__(self):
            self.so_far = {}

        def __call__(self, frame):
            text = self.so_far[frame.stream_id] = self.so_far.get(frame.stream_id, "") + frame.text
            return Text(text) if text.endswith(".") else None

        def reset(self, stream_id):
            self.so_far.pop(stream_id, None)

    got = await interrupted(fw.stage(Sentences), [a("x"), b("y")], [a("z."), b(".")])
    assert words(got) == ["z.", "y."]


async def test_a_reset_that_fails_is_raised_after_the_rest_is_done():
    class Waits:
        def __call__(self, frame):
            return frame

        async def reset(self, stream_id): ...

    sender, receiver = fw.channel()
    async with (fw.source(receiver) | fw.stage(Waits) | fw.batch(9)).stream() as out:
        await sender.send(a("1"))
        await rest()
        with pytest.raises(WrongTypeError, match=r"Waits\.reset"):
            out.interrupt("a")
        sender.close()
        assert [frame async for frame in out] == []


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        (fw.last_turns(3), "START 3 END START 3 4 END"),
        (fw.slice_turns(-2), "START 3 END START 4 END"),
        (fw.slice_turns(0, 2), "START 3 END START 4 END"),
        (fw.mark_system_prompt(), "START 3 END START 4 END"),
        (fw.replace_dialog_meta(0), "START 3 END START META 4 END"),
        (fw.bumper("p"), "START p 3 END START p 4 END"),
    ],
)
async def test_conversation_stages_forget_and_keep_turns_whole(stage, expected):
    frames = [*turn("1", stream_id="a"), *turn("2", "3", stream_id="a"), *turn("4", stream_id="a")]
    assert shape(await interrupted(stage, frames[:5], frames[5:])) == expected.split()


async def test_a_cancel_that_waited_behind_a_dropped_request_still_comes():
    before = [Start(stream_id="a"), ToolCall("t", {}, stream_id="a"), Cancel("c")]
    got = await interrupted(fw.mark_system_prompt(), before, [Tick(), End(stream_id="a")])
    assert shape(got) == ["CANCEL", "TICK", "START", "END"]


async def test_a_start_that_came_by_two_paths_is_still_deduplicated():
    sender, receiver = fw.channel()
    fast, slow = fw.tee(fw.source(receiver))
    async with (
        fw.join([fast, slow | fw.debounce(1) | fw.throttle(1)]) | fw.deduplicate()
    ).stream() as out:
        for frame in (Start(stream_id="b"), Start(stream_id="a")):
            await sender.send(frame)
        await rest()
        out.interrupt("a")
        sender.close()
        assert [frame.stream_id async for frame in out] == ["b", "a"]
