"""`flat_map` and `switch_map`, against timetables worked out from plain lists."""

import itertools
import random

import anyio
import pytest

import frameweave as fw
from frameweave import Abort, End, Start, Text, Tick, ToolCall, ToolResult, Value
from frameweave.frames import ProtocolError, WrongTypeError
from tests.clocks import rest
from tests.combinators.support import Worker, read_until_error, texts, words


def random_jobs(seed):
    """Each is an arrival time, a stream, and the pauses before its results. No two times tie."""
    rng = random.Random(seed)
    times = itertools.accumulate(rng.uniform(0, 2) for _ in range(15))
    return [(t, rng.choice("ab"), [rng.random() for _ in range(rng.randint(0, 4))]) for t in times]


def timetable(number, start, pauses):
    return [(start + t, number, n) for n, t in enumerate(itertools.accumulate(pauses))]


async def results(stage, jobs, as_flow):
    began, unclosed = anyio.current_time(), set()

    async def arriving():
        for number, (time, stream_id, _) in enumerate(jobs):
            await anyio.sleep_until(began + time)
            yield Value(number, stream_id=stream_id)

    async def work(frame):
        unclosed.add(frame.value)
        try:
            for n, pause in enumerate(jobs[frame.value][2]):
                await anyio.sleep(pause)
                yield Value((frame.value, n))
        finally:
            unclosed.remove(frame.value)

    fn = (lambda frame: fw.source(work(frame))) if as_flow else work
    got = await (fw.source(arriving) | stage(fn)).collect()
    assert not unclosed
    assert all(frame.stream_id == jobs[frame.value[0]][1] for frame in got)
    return [frame.value for frame in got]


@pytest.mark.parametrize("as_flow", [False, True])
@pytest.mark.parametrize("concurrency", [1, 3])
async def test_flat_map(concurrency, as_flow):
    for jobs in map(random_jobs, range(5)):
        free, expected = [0] * concurrency, []
        for number, (time, _, pauses) in enumerate(jobs):
            start = max(time, free.pop(0))
            expected += timetable(number, start, pauses)
            free = sorted([*free, start + sum(pauses)])
        got = await results(lambda fn: fw.flat_map(fn, concurrency), jobs, as_flow)
        assert got == [entry[1:] for entry in sorted(expected)]


@pytest.mark.parametrize("as_flow", [False, True])
async def test_switch_map(as_flow):
    for jobs in map(random_jobs, range(5)):
        expected = []
        for number, (time, stream_id, pauses) in enumerate(jobs):
            cut = next((job[0] for job in jobs[number + 1 :] if job[1] == stream_id), 1e9)
            expected += [entry for entry in timetable(number, time, pauses) if entry[0] < cut]
        got = await results(fw.switch_map, jobs, as_flow)
        assert got == [entry[1:] for entry in sorted(expected)]


async def speak(frame):
    yield Start()
    for n in range(3):
        yield Text(f"{frame.text}{n}")
        await anyio.sleep(1)
    yield End()


def shape(frames):
    return [getattr(frame, "text", frame.type) for frame in frames]


async def test_a_switch_ends_the_open_turn():
    got = await (fw.source([Text("a"), Text("b")]) | fw.switch_map(speak)).collect()
    assert shape(got) == ["START", "a0", "END", "START", "b0", "b1", "b2", "END"]


@pytest.mark.parametrize("operator", [lambda fn: fw.flat_map(fn, 2), fw.switch_map])
@pytest.mark.parametrize("fn", [speak, lambda frame: fw.source(speak(frame)) | fw.buffer()])
async def test_an_interruption_cancels_one_streams_work(operator, fn):
    sender, receiver = fw.channel()
    async with (fw.source(receiver) | operator(fn)).stream() as out:
        await sender.send(Text("old", stream_id="a"))
        assert shape([await anext(out)]) == ["START"]
        await sender.send(Text("other", stream_id="b"))
        await anyio.sleep(1.5)
        out.interrupt("a")
        await sender.send(Text("new", stream_id="a"))
        sender.close()
        got = [frame async for frame in out]
    a, b = (shape(frame for frame in got if frame.stream_id == name) for name in "ab")
    assert a == ["END", "START", "new0", "new1", "new2", "END"]
    assert b == ["START", "other0", "other1", "other2", "END"]


@pytest.mark.parametrize("after", [(), (fw.tap(repr),)], ids=["last", "before a fused step"])
async def test_an_interruption_behind_a_stalled_reader(after):
    async def long_turn(frame):
        for result in (Start(), *texts(900, frame.text), End()):
            yield result

    frames = [Text("a", stream_id="a"), Tick(), Text("b", stream_id="b"), Text("c", stream_id="b")]
    async with (fw.source(frames) | fw.flat_map(long_turn)).pipe(*after).stream() as out:
        await rest()
        out.interrupt("a")
        got = shape([frame async for frame in out])
    turns = [word for name in "bc" for word in ("START", *words(texts(900, name)), "END")]
    assert got == ["START", "END", "TICK", *turns]


async def test_an_interruption_ends_a_turn_whose_end_is_being_worked_on():
    async def answer(frame):
        if isinstance(frame, End):
            await anyio.sleep(9)
            yield Text("stale")
        yield frame

    async with (fw.source([Start(), End()]) | fw.flat_map(answer)).stream() as out:
        await rest()
        out.interrupt(None)
        assert shape([frame async for frame in out]) == ["START", "END"]


@pytest.mark.parametrize("method", ["interrupt", "abort"])
async def test_a_call_in_an_inner_flow_gets_its_one_reply(method):
    calls = fw.source([ToolCall("t", {"sleep": 60}, stream_id="a")])
    flow = calls | fw.flat_map(lambda call: fw.source([call]) | Worker() | fw.buffer())
    async with flow.stream() as out:
        await rest()
        getattr(out, method)("a")
        assert [(type(f), f.error.code) async for f in out] == [(ToolResult, "aborted")]


async def test_an_endless_iterable_is_read_as_room_appears():
    numbers = itertools.count()
    async with (fw.source(texts(1)) | fw.flat_map(lambda _: map(Value, numbers))).stream():
        await rest()
    assert next(numbers) < 600


async def test_only_an_abort_or_cancel_waits_for_earlier_work():
    async def slow(frame):
        await anyio.sleep(1)
        yield frame

    got = await (fw.source([Text("a"), Tick(), Abort()]) | fw.flat_map(slow, 4)).collect()
    assert shape(got) == ["TICK", "a", "ABORT"]


async def test_a_failure_comes_after_earlier_frames_and_stops_other_work():
    async def work(frame):
        yield frame
        await anyio.sleep(1 if frame.text == "1" else 1e9)
        raise OSError

    got, error = await read_until_error(fw.source(texts(2)) | fw.flat_map(work, 2))
    assert (sorted(words(got)), type(error)) == (["0", "1"], OSError)
    assert "'work'" in error.__notes__[0]


async def test_a_scan_names_the_line_that_waits():
    async with (fw.source([Text("a"), Text("b")]) | fw.flat_map(speak)).stream() as out:
        await rest()
        [node] = [node for node in out.scan().nodes if node.kind == "flat_map"]
    assert (node.state, node.pending) == ("busy", 1)
    assert __file__ in node.waiting_at


async def test_too_many_streams():
    flow = fw.source([Text("a", stream_id=name) for name in "abc"])
    with pytest.raises(ProtocolError, match="max_streams"):
        await (flow | fw.switch_map(speak, max_streams=2)).consume()


@pytest.mark.parametrize("result", [Text("a"), "text", 3, ["text"], [[Text("a")]]])
async def test_a_bad_result(result):
    with pytest.raises(WrongTypeError, match="'flat_map' g"):
        await (fw.source(texts(1)) | fw.flat_map(lambda _: result)).consume()


@pytest.mark.parametrize("operator", [fw.flat_map, fw.switch_map])
@pytest.mark.parametrize("fn", [None, anyio.sleep])
def test_a_bad_function(operator, fn):
    with pytest.raises(WrongTypeError):
        operator(fn)


@pytest.mark.parametrize("operator", [fw.flat_map, fw.switch_map])
async def test_an_interruption_reaches_the_work_on_a_batch_of_several_streams(operator):
    async def later(batch):
        await anyio.sleep(1)
        for frame in batch.frames:
            yield frame

    start, other = Start(stream_id="a"), Text("kept", stream_id="b")
    flow = fw.source([fw.Batch((start, Text("stale", stream_id="a"), other))]) | operator(later)
    async with flow.stream() as out:
        await anyio.sleep(0.5)
        out.interrupt("a")
        marker, *others = [frame async for frame in out]
    assert isinstance(marker, Start)
    assert marker.id != start.id
    assert others == [other]
