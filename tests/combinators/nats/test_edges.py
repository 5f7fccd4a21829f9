"""Durable edges: what is stored, in which order, and when it is acknowledged."""

# ruff: noqa: E402
import asyncio
import random
import signal
from contextlib import suppress

import pytest

nats = pytest.importorskip("nats")

from frameweave import (
    Abort,
    Batch,
    Duplex,
    Frame,
    Text,
    Tick,
    ToolCall,
    batch,
    channel,
    deduplicate,
    feedback,
    flat_map,
    join,
    keep,
    last_turns,
    map_async,
    per_key,
    run,
    source,
    stage,
    stamp,
    take,
    tee,
    transform,
    window,
)
from frameweave.combinators.nats import DurableEdge, streams, writing
from frameweave.combinators.nats.client import cancellable
from frameweave.frames import (
    ClosedError,
    EncodeError,
    ProtocolError,
    ReaderGoneError,
    UsageError,
    decode,
)
from frameweave.testing import Probe, check_stage, settle

from .servers import Server, until


@pytest.fixture
def edge(url, subject):
    return DurableEdge(url, subject)


def texts(n, **fields):
    return [Text(str(k), **fields) for k in range(n)]


async def write(edge, frames):
    await (source(frames) | edge.sink()).collect()
    return frames


async def read(edge, **options):
    return await edge.source(until_empty=True, **options).collect()


def backlog(out):
    return next((e.depth for e in out.scan().edges if e.target.startswith("nats:")), None)


def acknowledged(out):
    return next(n.frames_out for n in out.scan().nodes if n.name.startswith("nats:"))


class Cost(Frame, frozen=True):
    cents: int


async def test_an_interruption_stops_frames_that_are_being_stored_from_going_on(edge):
    frames = [Text(str(n), stream_id="ab"[n % 2]) for n in range(700)]
    sender, receiver = channel(700)
    with sender:
        for frame in frames:
            sender.send_nowait(frame)
    async with (source(receiver) | edge.sink()).stream() as out:
        await until(lambda: any(e.blocked and e.target == "reader" for e in out.scan().edges))
        out.interrupt("a")
        assert [frame async for frame in out] == frames[1::2]


async def test_the_sink_keeps_the_stage_laws(edge):
    await check_stage(edge.sink())


async def test_frames_come_out_as_they_went_in_and_only_once(url, subject):
    edge = DurableEdge(url, subject, types=[Cost])
    odd_ids = ["", " ", "a", "a ", "a\r\nb: c", "é", "x" * 5000]
    frames = [Cost(3), Tick(), Abort(stream_id="s"), Batch((Text("é\n"), Cost(1)))]
    frames += [Text("odd", id=name) for name in odd_ids] + texts(3000, metadata={"k": [1]})
    assert await read(edge) == []
    assert await (source(frames) | edge.sink()).collect() == frames
    assert await read(edge) == frames
    assert await read(edge) == []


async def test_ids_drive_the_duplicate_window_and_deduplicate(url, subject, edge):
    frames = texts(40)
    await write(edge, frames[:30])
    await write(edge, frames[20:] + frames[-1:])
    assert await read(edge) == frames

    brief = DurableEdge(url, f"{subject}.brief", duplicate_window=0.1)
    async with await nats.connect(url) as client:
        while await stored(client, brief) < 2:
            await write(brief, frames[:1])
    assert await (brief.source(until_empty=True) | deduplicate()).collect() == frames[:1]


async def stored(client, edge):
    infos = await client.jetstream().streams_info()
    return sum(i.state.messages for i in infos if i.config.subjects == [edge._address.subject])


async def test_a_slow_reader_holds_back_the_writer_and_order_holds(url, subject, edge):
    frames = texts(2000)
    probe = Probe(frames)
    assert await read(edge) == []  # The stream is there already, with other limits.
    async with (source(probe) | DurableEdge(url, subject, capacity=50).sink()).stream() as out:
        passed = []

        async def drain():
            async for frame in out:
                passed.append(frame)

        writer = asyncio.create_task(drain())
        await until(lambda: passed and backlog(out) == len(passed))
        assert len(passed) == 50
        assert probe.pulled <= len(passed) + writing.WINDOW + 257
        assert [f.nodes[0] for f in out.scan().findings if f.kind == "bottleneck"] == [
            "durable_sink"
        ]
        assert await (edge.source() | take(2000)).collect() == frames
        await writer
    assert await read(edge) == []


async def test_each_of_several_writers_keeps_its_order(url, subject):
    edge = DurableEdge(url, subject, capacity=300)
    sent = {name: texts(1000, stream_id=name) for name in "abc"}
    got, *_ = await asyncio.gather(
        (edge.source() | take(3000)).collect(), *(write(edge, frames) for frames in sent.values())
    )
    assert {name: [f for f in got if f.stream_id == name] for name in sent} == sent


async def later(frame):
    await asyncio.sleep(random.Random(frame.text).random() / 500)
    return frame


async def passing(frames):
    async for frame in frames:
        yield frame


def twice(frame):
    return [frame, frame]


SHAPES = {
    "plain": lambda flow: flow,
    "fused": lambda flow: flow | stamp() | transform(twice),
    "one at a time": lambda flow: flow | map_async(later),
    "overlapping": lambda flow: flow | map_async(later, concurrency=8, ordered=False),
    "generator": lambda flow: flow | stage(passing),
    "diamond": lambda flow: join([(both := tee(flow, 2))[0] | map_async(later), both[1]]),
    "flattened": lambda flow: flow | flat_map(twice),
    "keyed": lambda flow: flow | per_key(map_async(later)),
    "batched": lambda flow: flow | batch(7, timeout=0.01) | transform(lambda b: list(b.frames)),
}


@pytest.mark.parametrize("shape", SHAPES)
async def test_only_what_the_reader_has_dealt_with_is_acknowledged(edge, shape):
    frames = await write(edge, texts(100))
    copies = 2 if shape in ("fused", "diamond", "flattened") else 1
    dealt = []
    async with SHAPES[shape](edge.source(window=20)).stream() as out:
        async for frame in out:
            if len(dealt) == 50 * copies:
                await settle(lambda: acknowledged(out))
                break
            dealt.append(frame.text)
    left = await read(edge)
    assert left == frames[100 - len(left) :]
    assert all(dealt.count(frame.text) == copies for frame in frames[: 100 - len(left)])
    assert len(left) == 50 if shape in ("plain", "fused") else 50 <= len(left) <= 70


@pytest.mark.parametrize("shape", SHAPES)
async def test_a_flow_that_is_read_to_its_end_leaves_nothing(edge, shape):
    frames = await write(edge, texts(100))
    got = await SHAPES[shape](edge.source(window=20, until_empty=True)).collect()
    assert {frame.text for frame in got} == {frame.text for frame in frames}
    assert await read(edge) == []


async def test_dropped_frames_are_acknowledged_and_a_failed_one_is_not(edge):
    frames = await write(edge, texts(10))
    flow = edge.source() | keep(lambda frame: 1 / (7 - int(frame.text)) > 0.3)
    with pytest.raises(ZeroDivisionError):
        await flow.collect()
    assert await read(edge) == frames[7:]


async def test_a_request_is_acknowledged_only_once_it_is_answered(edge):
    started = asyncio.Event()

    class Stuck(Duplex):
        async def handle(self, request, call):
            started.set()
            await asyncio.Event().wait()

    frames = await write(edge, [ToolCall("slow"), Text("passes")])
    async with (edge.source() | Stuck()).stream() as out:
        await out.receive()
        await started.wait()
        waiting = asyncio.create_task(anext(out, None))
        await until(lambda: backlog(out) == 2)
        await settle(lambda: acknowledged(out))
        waiting.cancel()
    assert await read(edge) == frames


async def test_a_relay_acknowledges_only_what_the_next_edge_has_stored(url, subject, edge):
    onward = DurableEdge(url, f"{subject}.onward", capacity=25)
    frames = await write(edge, texts(100))
    async with (edge.source(window=10) | onward.sink()).stream() as out:
        for _ in range(25):
            await out.receive()
        waiting = asyncio.create_task(anext(out, None))
        await settle(lambda: acknowledged(out))
        waiting.cancel()
    left = await read(edge)
    assert 75 <= len(left) <= 85
    assert await read(onward) == frames[:25]


async def test_every_branch_must_deal_with_a_frame(edge):
    frames = await write(edge, texts(10))
    async with run(*tee(edge.source(), 2)) as (fast, slow):
        rest = asyncio.create_task(rest_of(fast))
        for _ in range(4):
            await slow.receive()
        await until(lambda: acknowledged(slow) == 3)
        await slow.aclose()
        with pytest.raises(ReaderGoneError, match="stay in the edge"):
            await rest
    assert await read(edge) == frames[3:]


async def rest_of(out):
    return [frame async for frame in out]


class Totals:
    def __call__(self, frame):
        return None

    def finish(self):
        return Text("all")


def looped(flow):
    sender, receiver = channel(4)
    return join([flow, source(receiver)]) | feedback(sender, when=Cost)


@pytest.mark.parametrize(
    "shape",
    [
        lambda flow: flow | batch(5),
        lambda flow: flow | last_turns(1),
        lambda flow: flow | stage(Totals),
        lambda flow: join([flow, source([])], whole_turns=True),
        looped,
        lambda flow: flow | window(gap=1),
        lambda flow: flow | per_key(stage(Totals)),
    ],
)
async def test_stages_that_keep_frames_back_are_refused(edge, shape):
    with pytest.raises(UsageError, match=r"edge\.reader\(\)"):
        await shape(edge.source(until_empty=True)).collect()


async def test_a_reader_acknowledges_by_hand_and_is_held_to_its_window(edge):
    frames = await write(edge, texts(20))
    async with edge.reader(window=8) as reader, source(reader).stream() as out:
        got = [await out.receive() for _ in range(8)]
        await until(lambda: backlog(out) == 20)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(out.receive(), 0.1)
        reader.ack(got[6])
        reader.ack(got[3], earlier=True)
        with pytest.raises(UsageError, match="waiting to be acknowledged"):
            reader.ack(got[0])
        assert await out.receive() == frames[8]
    with pytest.raises(ClosedError):
        reader.ack(got[7])
    assert await read(edge) == frames[4:6] + frames[7:]


async def test_a_new_reader_takes_over_from_the_oldest_frame(edge):
    frames = await write(edge, texts(10))
    async with edge.source().stream() as first:
        await first.receive()
        assert await read(edge) == frames
        with pytest.raises(ProtocolError, match="taken over"):
            await rest_of(first)


async def test_what_cannot_be_decoded_becomes_a_dead_letter(url, subject, edge, caplog):
    before = await write(edge, [Text("before"), Cost(5)])
    junk = [b"", b"\xff{", b'{"type":"TEXT"}', b"[" * 2**20]
    async with await nats.connect(url) as client:
        for data in junk:
            await client.jetstream().publish(subject, data)
    after = await write(edge, [Text("after")])
    assert await read(edge, window=2) == [before[0], *after]
    assert "dead_letters()" in caplog.text
    cost, *letters = await edge.dead_letters(until_empty=True).collect()
    assert "types=" in cost.reason
    assert decode(cost.data, types=[Cost]) == before[1]
    assert [letter.data for letter in letters] == [data[: 2**20 - 512] for data in junk]
    assert await read(edge) == await edge.dead_letters(until_empty=True).collect() == []


async def test_unread_dead_letters_give_way_to_newer_ones(url, subject, edge, monkeypatch):
    monkeypatch.setattr(streams, "DEAD_LETTERS", 3)
    await write(edge, [Cost(n) for n in range(4)])
    assert await read(edge) == []
    letters = await edge.dead_letters(until_empty=True).collect()
    assert [decode(letter.data, types=[Cost]).cents for letter in letters] == [1, 2, 3]


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (Text("x" * 2**20), "max_payload"),
        (Text("x", metadata={"odd": object()}), "cannot encode"),
    ],
    ids=["message", "value"],
)
async def test_a_frame_that_cannot_be_stored_fails_after_those_before(edge, frame, words):
    frames = texts(3)
    with pytest.raises(EncodeError, match=words):
        await write(edge, [*frames, frame, Text("after")])
    assert await read(edge) == frames


async def test_more_large_frames_than_the_client_may_buffer(edge):
    frames = await write(edge, [Text(f"{n:x>{2**20 - 700}}") for n in range(150)])
    assert [frame.id for frame in await read(edge)] == [frame.id for frame in frames]


@pytest.mark.parametrize("kill", [True, False])
async def test_both_ends_go_on_after_a_restart(server, subject, kill):
    edge, frames, got = DurableEdge(server.url, subject, capacity=2000), texts(5000), []
    writer = asyncio.create_task(write(edge, frames))
    async with (edge.source() | deduplicate() | take(5000)).stream() as out:
        async for frame in out:
            got.append(frame)
            if len(got) == 1000:
                await asyncio.to_thread(server.stop, kill=kill)
                await asyncio.to_thread(server.start)
    await writer
    assert got == frames


async def test_a_deleted_stream_is_made_again(url, subject, edge):
    await write(edge, texts(3))
    async with edge.source().stream() as out, await nats.connect(url) as client:
        for _ in range(3):
            await out.receive()
        js = client.jetstream()
        await js.delete_stream(await js.find_stream_name_by_subject(subject))
        frames = await write(edge, texts(2))
        assert [await out.receive(), await out.receive()] == frames


@pytest.mark.parametrize("change", [{"max_bytes": 10_000}, {"max_age": 600}, {"discard": "old"}])
async def test_a_stream_that_could_drop_frames_is_refused(url, subject, edge, change):
    await read(edge)
    async with await nats.connect(url) as client:
        js = client.jetstream()
        info = await js.stream_info(await js.find_stream_name_by_subject(subject))
        await js.update_stream(info.config.evolve(**change))
    with pytest.raises(UsageError, match="could drop frames"):
        await write(edge, texts(1))


async def test_a_server_out_of_storage_holds_back_the_writer(program, tmp_path, subject, caplog):
    frames = [Text(f"{n:x>10000}") for n in range(100)]
    with Server(tmp_path, "jetstream { max_file_store: 200000 }") as server:
        edge = DurableEdge(server.url, subject)
        writer = asyncio.create_task(write(edge, frames))
        await until(lambda: "will be tried again" in caplog.text)
        assert await (edge.source() | take(100)).collect() == frames
        await writer


async def test_a_sink_that_cannot_write_says_why_and_then_recovers(server, subject, caplog):
    def failed():
        return [node.name for node in out.scan().nodes if node.state == "failed"]

    edge, frames = DurableEdge(server.url, subject), texts(2)
    sender, receiver = channel(4)
    async with (source(receiver) | edge.sink()).stream() as out:
        await sender.send(frames[0])
        await out.receive()
        server.process.send_signal(signal.SIGSTOP)
        await sender.send(frames[1])
        await until(lambda: "the stream does not answer" in caplog.text)
        assert failed() == [f"nats:{subject}", "cannot write: the stream does not answer"]
        server.process.send_signal(signal.SIGCONT)
        assert await out.receive() == frames[1]
        assert failed() == []
    assert caplog.text.count("cannot write") == 1
    assert await read(edge) == frames


async def test_leaving_at_any_moment_of_the_start_stops_everything(edge, caplog):
    before = asyncio.all_tasks()
    for passes in range(0, 120, 2):
        async with run(edge.source(), source(Probe([], hang=True)) | edge.sink(), grace=30):
            for _ in range(passes):
                await asyncio.sleep(0.0001 if passes % 4 else 0)
    await asyncio.sleep(0)
    assert asyncio.all_tasks() <= before
    assert not caplog.text


async def test_a_swallowed_cancellation_is_repeated():
    started = asyncio.Event()

    async def stubborn():
        started.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    task = asyncio.create_task(cancellable(stubborn()))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
