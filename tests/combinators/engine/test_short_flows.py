"""What is put off or skipped to make short and paced flows cheap must change no behaviour."""

import asyncio
import gc
import time
import warnings
import weakref
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from anyio.streams.memory import MemoryObjectReceiveStream

from frameweave import Text, Value, buffer, channel, keep, source, transform
from tests.clocks import rest
from tests.combinators.support import asyncio_only, words


async def one_word():
    yield Text("sent")


@pytest.mark.parametrize("read", [anext, lambda out: out.receive()])
async def test_the_reader_takes_its_frames_from_what_the_memory_stream_delivers(monkeypatch, read):
    deliver = MemoryObjectReceiveStream.receive_nowait

    def swap(stream):
        assert words(deliver(stream)) == ["sent"]
        return deque([Text("swapped")])

    monkeypatch.setattr(MemoryObjectReceiveStream, "receive_nowait", swap)
    async with source(one_word).stream() as out:
        assert (await read(out)).text == "swapped"


async def test_frames_follow_a_chunk_that_was_interrupted_before_it_was_received():
    sender, receiver = channel()
    async with source(receiver).stream() as out:
        for text in ("stale", "stale too"):
            await sender.send(Text(text))
            await rest()
            out.interrupt(None)
        await sender.send(Text("fresh"))
        assert (await out.receive()).text == "fresh"


def test_a_dropped_channel_is_freed_in_silence_even_if_its_frames_refer_to_it():
    sender, receiver = channel()
    sender.send_nowait(Value(sender))
    alive = weakref.ref(sender)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        del sender, receiver
        gc.collect()
    assert alive() is None
    assert not [warning for warning in caught if "Unclosed <" in str(warning.message)]


@asyncio_only
async def test_a_flow_of_one_task_is_freed_without_the_garbage_collector():
    def twice(frame):
        return [frame, frame]

    alive = weakref.ref(twice)
    await (source(one_word) | keep(bool) | transform(lambda f: [f, f])).collect()  # Compiles it.
    gc.disable()
    try:
        assert len(await (source(one_word) | keep(bool) | transform(twice)).collect()) == 2
        del twice
        await asyncio.sleep(0)
        assert alive() is None
    finally:
        gc.enable()


async def test_a_flow_that_is_first_scanned_after_its_end_shows_its_edges():
    async with (source(one_word) | keep(bool, name="kept")).stream() as out:
        assert words([frame async for frame in out]) == ["sent"]
    for _ in range(2):
        edges = [(edge.source, edge.target, edge.kind) for edge in out.scan().edges]
        assert edges == [("one_word", "kept", "fused"), ("kept", "reader", "buffer")]


async def test_the_first_slow_frame_of_a_quick_flow_is_blamed_on_its_stage():
    def stall(frame):
        if frame.text == "slow":
            time.sleep(0.3)
        return frame

    sender, receiver = channel()
    flow = source(receiver) | keep(bool) | transform(stall) | keep(bool)
    async with flow.stream() as out:
        for text in ("quick", "quick", "slow"):
            await sender.send(Text(text))
            await out.receive()
        blamed = [finding.nodes for finding in out.scan().findings if finding.kind == "blocking"]
    assert ("stall",) in blamed


@asyncio_only
async def test_a_scope_cancels_a_reader_that_is_woken_on_every_pass_of_the_loop():
    sender, receiver = channel()
    loop, read = asyncio.get_running_loop(), 0

    def send():
        nonlocal sending
        if not receiver._frames:
            sender.send_nowait(Text("again"))
        sending = loop.call_soon(send)

    sending = loop.call_soon(send)
    with anyio.CancelScope() as scope:
        while read < 1000:
            await receiver.receive()
            read += 1
            scope.cancel()
    sending.cancel()
    assert scope.cancelled_caught
    assert read <= 17


async def test_one_hiccup_among_quick_frames_does_not_make_a_stage_the_bottleneck():
    def hiccup(frame):
        if frame.text == "30":
            time.sleep(0.02)
        return True

    frames = [Text(str(n)) for n in range(1000)]
    async with (source(frames) | buffer(8) | keep(hiccup) | buffer(32)).stream() as out:
        await rest()
        assert ("hiccup",) not in [f.nodes for f in out.scan().findings if f.kind == "bottleneck"]


async def test_an_iterator_class_is_a_function_that_makes_a_source():
    closed = []

    class Empty:
        def __aiter__(self):
            return self

        async def __anext__(self):
            raise StopAsyncIteration

        async def aclose(self):
            closed.append(self)

    flow = source(Empty)
    assert await flow.collect() == await flow.collect() == []
    assert len(closed) == 2


async def test_a_failure_names_its_stage_as_a_later_scan_does():
    flow = source(one_word) | transform(lambda f: f) | transform(lambda _: 1 / 0)
    async with flow.stream(name="transform") as out:
        with pytest.raises(ZeroDivisionError) as caught:
            await out.receive()
        states = {node.name: node.state for node in out.scan().nodes}
    assert "stage 'transform#2'" in caught.value.__notes__[0]
    assert list(states) == ["one_word", "transform", "transform#2", "transform#3"]
    assert states["transform#2"] == "failed"


async def test_frames_dropped_before_and_after_the_first_scan_are_all_counted():
    sender, receiver = channel()
    async with (source(receiver) | keep(lambda f: f.text == "kept")).stream() as out:
        for turn in (1, 2):
            for text in ("dropped", "kept"):
                await sender.send(Text(text))
            await out.receive()
            node = out.scan().nodes[1]
            assert (node.frames_in, node.frames_out) == (2 * turn, turn)


def test_channels_that_borrow_the_same_streams_never_see_each_other_s_frames():
    def exchange(name):
        ends = [channel() for _ in range(300)]
        for turn in range(5):
            for n, (sender, _) in enumerate(ends):
                sender.send_nowait(Value((name, n, turn)))
            ends.pop()[1].close()  # Its chunk is never received.
            received = [receiver.receive_nowait().value for _, receiver in ends]
            assert received == [(name, n, turn) for n in range(len(ends))]

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(exchange, range(8)))
