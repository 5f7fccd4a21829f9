"""Stages that wait: for a function, for the clock, or for a loop to come to rest."""

import anyio
import pytest

import frameweave as fw
from frameweave import (
    Backoff,
    CallError,
    End,
    Text,
    Tick,
    ToolCall,
    ToolResult,
    channel,
    feedback,
    join,
    map_async,
    source,
    transform,
)
from frameweave.frames import BufferOverflowError, IdleTimeoutError, UsageError
from frameweave.testing import Probe
from tests.clocks import rest
from tests.combinators.support import Worker, read_until_error, same, texts, words


def at(*script):
    """A source in which a number is a pause and a string is a text."""

    async def play():
        for item in script:
            if isinstance(item, int | float):
                await anyio.sleep(item)
            else:
                yield Text(item) if isinstance(item, str) else item

    return source(play)


def label(frame):
    if isinstance(frame, fw.Batch):
        return "".join(words(frame.frames))
    return getattr(frame, "text", frame.type)


async def timeline(flow):
    began = anyio.current_time()
    async with flow.stream() as out:
        return [(label(frame), round(anyio.current_time() - began, 2)) async for frame in out]


async def nap(frame):
    await anyio.sleep(int(frame.text))
    return frame


async def test_map_async_overlaps_in_order_or_as_finished():
    flow = at("3", "1", "2", "1")
    assert await timeline(flow | map_async(nap, 3)) == [("3", 3), ("1", 3), ("2", 3), ("1", 3)]
    loose = at("4", "1", "2", "3") | map_async(nap, 2, False)
    assert await timeline(loose) == [("1", 1), ("2", 3), ("4", 4), ("3", 6)]


async def test_a_control_frame_keeps_its_place_among_unordered_results():
    got = await timeline(at("2", "1", Tick(), "0") | map_async(nap, 4, ordered=False))
    assert [name for name, _ in got] == ["1", "2", "TICK", "0"]


async def test_ordered_work_goes_on_behind_one_slow_item_within_its_bound():
    started = []

    async def work(frame):
        started.append(frame)
        await anyio.sleep(1000 if frame.text == "0" else 0)
        return frame

    async with (source(Probe()) | map_async(work, 2, capacity=10)).stream() as out:
        await anyio.sleep(1)
        assert len(started) == 12
        assert words([await out.receive() for _ in range(30)]) == words(texts(30))


async def test_retries_back_off_and_then_go_to_the_dead_letters():
    tries = []

    async def flaky(frame):
        tries.append((frame.text, anyio.current_time()))
        if frame.text == "refused":
            raise CallError("invalid_arguments", "no")
        if frame.text == "bad" or len(tries) == 1:
            raise ConnectionError("down")
        return frame

    sender, dead = channel()
    retry = Backoff(attempts=4, delay=1, max_delay=3, jitter=0)
    flow = at("good", "bad", "refused") | map_async(flaky, retry=retry, dead_letter=sender)
    assert words(await flow.collect()) == ["good"]
    assert [round(time) for _, time in tries] == [0, 1, 1, 2, 4, 7, 7]
    assert [(frame.text, *frame.metadata.values()) async for frame in dead] == [
        ("bad", "ConnectionError: down", 4),
        ("refused", "CallError: invalid_arguments: no", 1),
    ]
    with pytest.raises(ConnectionError):
        await (at("bad") | map_async(flaky, retry=Backoff(on=KeyError))).collect()


async def test_a_batch_goes_when_full_late_interrupted_or_last():
    flow = at(*"abcd", 0.5, "e", 2, "f", Tick(), "g") | fw.batch(3, timeout=1)
    assert await timeline(flow) == [("abc", 0), ("de", 1), ("f", 2.5), ("TICK", 2.5), ("g", 2.5)]


@pytest.mark.parametrize("stage", [fw.batch(5), fw.debounce(1)])
async def test_what_is_held_goes_on_before_a_failure(stage):
    got, error = await read_until_error(source(Probe(texts(1), error=OSError())) | stage)
    assert ([label(frame) for frame in got], type(error)) == (["0"], OSError)


async def test_throttle_allows_a_burst_and_saves_up_no_more():
    got = await timeline(at(*"abcd", 10, *"efg") | fw.throttle(2, burst=2))
    assert [time for _, time in got] == [0, 0, 0.5, 1, 10, 10, 10.5]


async def test_debounce_keeps_the_last_of_each_streams_burst():
    other = Text("x", stream_id="other")
    flow = at("a", other, 0.5, "b", Tick(), 2, "c", End(), "d") | fw.debounce(1)
    assert await timeline(flow) == [
        ("TICK", 0.5),
        ("x", 1),
        ("b", 1.5),
        ("c", 2.5),
        ("END", 2.5),
        ("d", 2.5),
    ]


async def test_idle_timeout_blames_a_quiet_source_but_not_a_slow_reader():
    got, error = await read_until_error(at("a", 0.9, "b", 1.1, "c") | fw.idle_timeout(1))
    assert (words(got), type(error)) == (["a", "b"], IdleTimeoutError)
    async with (source(texts(2000)) | fw.idle_timeout(1)).stream() as out:
        await anyio.sleep(5)
        assert len([frame async for frame in out]) == 2000


def count_down(frame):
    left = int(frame.text)
    return Text(str(left - 1), frame.role) if left else Text("done", frame.role)


def unfinished(frame):
    return frame.text != "done"


async def dawdle(frame):
    await anyio.sleep(1)
    return frame


async def drop_threes(frame):
    await anyio.sleep(1)
    return None if frame.role == "3" else frame


@pytest.mark.parametrize(
    "inside",
    [
        fw.stamp(),
        map_async(same),
        map_async(dawdle, 3),
        fw.buffer(1),
        fw.throttle(1),
        fw.batch(2, timeout=1) | transform(lambda batch: batch.frames),
        transform(lambda f: ToolCall(f"{f.text} {f.role}", {"sleep": 1}))
        | Worker()
        | transform(lambda reply: Text(*reply.value.split())),
    ],
    ids=repr,
)
async def test_a_loop_ends_by_itself_once_all_is_through(inside):
    sender, receiver = channel()
    questions = at(Text("3", "a"), 20, Text("1", "b"), Text("5", "c"))
    flow = join([questions, source(receiver)]) | inside | transform(count_down)
    got = await (flow | feedback(sender, when=unfinished)).collect()
    assert sorted((frame.role, frame.text) for frame in got) == [(role, "done") for role in "abc"]


async def test_a_loop_ends_when_its_last_frame_is_dropped():
    sender, receiver = channel()
    flow = join([at(Text("3", "3")), source(receiver)]) | map_async(drop_threes, 2)
    assert await (flow | feedback(sender, when=Text)).collect() == []


@pytest.mark.parametrize("early", [True, False])
async def test_a_loop_fed_by_hand_ends_after_its_sender_closes(early):
    sender, receiver = channel()
    sender.send_nowait(Text("4"))
    if early:
        sender.close()
    flow = source(receiver) | map_async(dawdle) | transform(count_down)
    async with (flow | feedback(sender, when=unfinished)).stream() as out:
        await rest()
        sender.close()
        assert words([frame async for frame in out]) == ["done"]


async def test_a_loop_from_a_model_to_tools_and_back():
    def model(frame):
        if isinstance(frame, ToolResult):
            return ToolCall("second") if frame.value == "first" else Text("answer")
        return ToolCall("first")

    sender, receiver = channel()
    flow = join([at("question"), source(receiver)]) | transform(model) | Worker()
    assert words(await (flow | feedback(sender, when=ToolResult)).collect()) == ["answer"]


async def test_a_loop_that_multiplies_can_fail_instead_of_jamming():
    sender, receiver = channel(4, overflow="fail")
    flow = join([at("a"), source(receiver)]) | transform(lambda frame: [frame, frame])
    with pytest.raises(BufferOverflowError):
        await (flow | feedback(sender, when=Text)).collect()


async def test_feedback_to_a_channel_that_is_not_read_is_refused():
    with pytest.raises(UsageError, match="does not read"):
        await (at("a") | feedback(channel()[0], when=Text)).collect()
