import gc
import linecache
import subprocess
import sys
import traceback
import uuid
from collections import Counter

import anyio
import pytest
from aiostream import pipe

import frameweave as fw
from frameweave import (
    Abort,
    Cancel,
    Frame,
    Text,
    Tick,
    ToolCall,
    TopologyScan,
    deduplicate,
    join,
    keep,
    map_async,
    route,
    run,
    source,
    stage,
    stamp,
    take,
    tee,
    transform,
)
from frameweave.combinators.engine.codegen import compiled
from frameweave.frames import BufferOverflowError, UsageError, WrongTypeError
from frameweave.testing import Probe
from tests.clocks import rest
from tests.combinators.support import Worker, asyncio_only, read_until_error, same, texts, words


async def test_every_kind_of_source():
    frames = texts(600)

    async def generate():
        for frame in frames:
            yield frame

    class Bare:
        def __aiter__(self):
            inner = generate()
            return type("Iterator", (), {"__anext__": lambda self: anext(inner)})()

    send, receive = anyio.create_memory_object_stream(len(frames))
    with send:
        for frame in frames:
            send.send_nowait(frame)
    for given in (frames, iter(frames), generate(), generate, lambda: frames, Bare(), receive):
        assert await source(given).collect() == frames
    assert receive.statistics().open_receive_streams == 0


async def test_a_flow_can_run_again_unless_its_source_is_one_shot():
    frames, dedupe = texts(3), deduplicate()
    flow = source(frames) | dedupe
    assert await flow.collect() == await flow.collect() == frames
    flow = source(iter(frames)) | dedupe
    assert await flow.collect() == frames
    with pytest.raises(UsageError, match="only once"):
        await flow.collect()


async def test_a_spent_generator_or_channel_is_not_taken_for_an_empty_one():
    async def generate():
        yield Text("a")

    sender, receiver = fw.channel()
    sender.close()
    for frames in (generate(), (frame for frame in texts(1)), receiver):
        await source(frames).collect()
        with pytest.raises(UsageError, match="only once"):
            await source(frames).collect()


async def test_transform_maps_drops_and_expands():
    def vary(frame):
        return [frame, None, [frame, Tick(), Text("more")], []][int(frame.text)]

    shout = transform(vary) | transform(lambda frame: Text(frame.text.upper()))
    got = await source(texts(4)).pipe(shout).collect()
    assert [getattr(frame, "text", frame.type) for frame in got] == ["0", "2", "TICK", "MORE"]


async def test_a_list_is_fed_in_as_room_appears():
    seen = []
    flow = source([Text("x")]) | transform(lambda _: texts(5000)) | fw.tap(seen.append)
    async with flow.stream():
        await rest()
        assert len(seen) == 257


async def test_user_functions_never_see_control_frames():
    async def nothing(frame):
        assert isinstance(frame, Text)

    controls = [Tick(), Cancel("c"), Abort()]
    for each in (
        keep(lambda f: f.text == ""),
        transform(lambda f: f.text and None),
        map_async(nothing),
        map_async(nothing, 3, False),
    ):
        assert await (source([Text("a"), *controls, Text("b")]) | each).collect() == controls


async def test_stamp_changes_the_id_only():
    class Own(Frame, frozen=True):
        number: int

    frames = [ToolCall("t", {"a": 1}, stream_id="s", metadata={"k": 1}), Own(1), Cancel("c")]
    for before, after in zip(frames, await (source(frames) | stamp()).collect(), strict=True):
        assert uuid.UUID(after.id).version == 7
        assert after.id != before.id
        assert fw.encode(after) == fw.encode(before).replace(before.id.encode(), after.id.encode())


async def test_stamped_ids_are_unique_and_sort_by_age():
    frames = [*texts(1000), Tick(), *texts(1000)]
    outputs = [await (source(frames) | stamp()).collect() for _ in range(2)]
    ids = [frame.id for output in outputs for frame in output]
    assert ids == sorted(set(ids))
    assert {(uuid.UUID(each).version, uuid.UUID(each).variant) for each in ids} == {
        (7, uuid.RFC_4122)
    }


async def test_deduplicate_remembers_its_window_and_no_more_than_twice_that():
    frames = texts(100)
    again = [*frames, *frames[-10:], frames[0]]
    assert await (source(again) | deduplicate(10)).collect() == [*frames, frames[0]]


async def test_deduplicate_by_key_compares_control_frames_by_id():
    tick = Tick()
    flow = source([Text("a"), tick, Text("A"), tick, Tick()]) | deduplicate(
        key=lambda f: f.text.lower()
    )
    assert [frame.type for frame in await flow.collect()] == ["TEXT", "TICK", "TICK"]


async def test_take_pulls_no_more_than_it_needs_and_lets_later_stages_finish():
    probe = Probe()
    got = await (source(probe) | take(3) | stage(Totals)).collect()
    assert (words(got), probe.pulled, probe.closed) == (["3 in all"], 3, True)


async def test_a_chain_far_longer_than_one_fused_loop():
    flow = source(texts(5)).pipe(*[transform(lambda frame: [frame])] * 150, *[stamp()] * 1500)
    assert words(await flow.collect()) == words(texts(5))


async def test_either_branch_of_a_tee_may_lead_by_its_capacity():
    probe = Probe()
    async with run(*tee(source(probe), 2, capacity=4)) as (left, right):
        assert words([await left.receive() for _ in range(4)]) == words(texts(4))
        await rest()
        assert probe.pulled == 5
        assert words([await right.receive() for _ in range(8)]) == words(texts(8))


@pytest.mark.parametrize(
    ("policy", "kept"), [("drop_oldest", ["98", "99"]), ("drop_newest", ["0", "1"])]
)
async def test_a_lossy_branch_does_not_hold_back_the_others(policy, kept):
    branches = tee(source(texts(100)), 2, capacity=2, overflow=("block", policy))
    async with run(*branches) as (whole, lossy):
        assert len([frame async for frame in whole]) == 100
        assert words([frame async for frame in lossy]) == kept
        assert sum(edge.dropped for edge in whole.scan().edges) == 98


@pytest.mark.parametrize("policy", ["drop_oldest", "drop_newest", "fail"])
async def test_a_reader_that_keeps_up_loses_nothing_to_a_policy(policy):
    frames = texts(500)
    assert await (source(frames) | fw.buffer(4, overflow=policy)).collect() == frames


async def test_a_branch_that_overflows_fails_alone():
    async with run(*tee(source(texts(50)), 2, capacity=2, overflow=("block", "fail"))) as (a, b):
        assert len([frame async for frame in a]) == 50
        assert words([await b.receive(), await b.receive()]) == ["0", "1"]
        with pytest.raises(BufferOverflowError):
            await b.receive()


async def test_the_source_closes_when_its_last_branch_has_gone():
    probe = Probe()
    left, right = tee(source(probe), 2, capacity=1)
    async with run(left | transform(lambda frame: 1 / 0), right) as (failing, reading):
        for _ in range(1000):
            await reading.receive()
        with pytest.raises(ZeroDivisionError):
            await failing.receive()
        assert not probe.closed
        await reading.aclose()
        await rest()
        assert probe.closed


async def test_route_sends_data_one_way_and_control_every_way():
    frames = [Text("a"), ToolCall("t"), Tick(), fw.Start(), Text("long"), fw.End()]
    branches = route(source(frames), lambda f: getattr(f, "text", "") == "long", Text | ToolCall)
    async with run(*branches) as outs:
        got = [[frame.type async for frame in out] for out in outs]
    assert got == [["TICK", "TEXT"], ["TEXT", "TOOL_CALL", "TICK"], ["TICK", "START", "END"]]


async def test_ready_inputs_of_a_join_get_equal_shares():
    flow = join([source(texts(2000, prefix)) for prefix in "abc"]) | take(1500)
    shares = Counter(word[0] for word in words(await flow.collect()))
    assert all(400 <= shares[prefix] <= 600 for prefix in "abc"), shares


async def test_a_join_fails_when_one_input_does_however_busy_the_others():
    endless = Probe()
    failing = Probe(texts(3, "x"), error=ConnectionError())
    got, error = await read_until_error(join([source(endless), source(failing)]))
    assert isinstance(error, ConnectionError)
    assert [word for word in words(got) if word[0] == "x"] == ["x0", "x1", "x2"]
    assert endless.closed


async def test_the_in_band_scan_gathers_its_path():
    left, right = tee(source([TopologyScan()], name="in"), 2)
    onward = right | map_async(same) | Worker(name="worker") | fw.batch(2)
    async with run(left | stamp(), onward) as (a, b):
        assert (await a.receive()).path == ("in", "tee[0]", "stamp")
        assert (await b.receive()).path == ("in", "tee[1]", "same", "worker", "batch")


async def test_a_join_forwards_one_copy_of_a_scan_even_if_restamped():
    left, right = tee(source([TopologyScan(), TopologyScan()]), 2)
    got = await join([left | stamp(), right | stamp()]).collect()
    assert [frame.path[-1] for frame in got] == ["join", "join"]


async def test_counters_add_up():
    flow = (
        source([*texts(10), Tick()], name="in")
        | keep(lambda frame: int(frame.text) % 2, name="odd")
        | transform(lambda frame: [frame] * 3, name="triple")
        | map_async(same, 2)
        | deduplicate()
    )
    async with flow.stream() as out:
        assert len([frame async for frame in out]) == 6
        counts = [(node.name, node.frames_in, node.frames_out) for node in out.scan().nodes]
    assert counts[:5] == [
        ("in", 0, 11),
        ("odd", 11, 6),
        ("triple", 6, 16),
        ("same", 16, 16),
        ("deduplicate", 16, 6),
    ]


class Totals:
    def __init__(self):
        self.count = 0

    def __call__(self, frame):
        self.count += 1

    def finish(self):
        return Text(f"{self.count} in all")


async def test_a_class_stage_is_made_afresh_for_each_run():
    flow = source(texts(3)) | stage(Totals)
    assert words(await flow.collect()) == words(await flow.collect()) == ["3 in all"]


async def test_a_generator_stage_sees_data_only_and_control_keeps_its_place():
    async def doubled(frames):
        async for frame in frames:
            yield Text(frame.text * 2)

    got = await (source([Text("a"), Tick(), Text("b")]) | stage(doubled)).collect()
    assert [getattr(frame, "text", frame.type) for frame in got] == ["aa", "TICK", "bb"]


async def test_a_generator_cannot_swallow_a_later_stages_failure():
    async def careless(frames):
        try:
            async for frame in frames:
                yield frame
        except Exception:
            return

    _, error = await read_until_error(source(texts(1)) | stage(careless) | keep(lambda f: 1 / 0))
    assert isinstance(error, ZeroDivisionError)


@asyncio_only
async def test_aiostream_operators_are_stages(anyio_backend):
    probe = Probe()
    flow = source(probe) | stage(pipe.skip(2)) | stage(pipe.chunks(2)) | stage(pipe.take(2))
    assert [words(batch.frames) for batch in await flow.collect()] == [["2", "3"], ["4", "5"]]
    assert probe.closed


@pytest.mark.parametrize("anyio_backend", ["trio"])
async def test_aiostream_on_trio_says_what_to_do(anyio_backend):
    with pytest.raises(UsageError, match="need asyncio"):
        await (source(texts(1)) | stage(pipe.skip(1))).collect()


async def test_a_traceback_shows_the_fused_line_and_the_users():
    def broken(frame):
        raise KeyError("oops")

    _, error = await read_until_error(source(texts(1)) | stamp() | transform(broken))
    shown = "".join(traceback.format_exception(error))
    assert "frame = call_1(frame)" in shown
    assert 'raise KeyError("oops")' in shown
    assert f"stage 'broken', made at {__file__}" in shown


def test_a_loop_that_has_left_the_cache_leaves_no_source_lines_behind():
    loop = compiled.__wrapped__((), "one", False)
    filename = loop.__code__.co_filename
    assert linecache.getlines(filename)
    del loop
    gc.collect()
    assert filename not in linecache.cache


EMPTY = source([])


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: join([]), "at least one flow"),
        (lambda: join(EMPTY), "a list of flows"),
        (lambda: join([[Text("a")]]), r"source\(\.\.\.\)"),
        (lambda: run(), "at least one flow"),
        (lambda: tee(EMPTY, 0), "n must be at least 1"),
        (lambda: tee(None, 2), "takes a flow"),
        (lambda: tee(EMPTY, 2, capacity=0), "capacity must be at least 1"),
        (lambda: tee(EMPTY, 2, overflow="drop"), "'drop_oldest'"),
        (lambda: tee(EMPTY, 3, overflow=["block", "fail"]), "2 values for 3 branches"),
        (lambda: route(EMPTY, str), "frame classes"),
        (lambda: source(Text("a")), "put it in a list"),
        (lambda: source("abc"), "not str"),
        (lambda: source(EMPTY.stream()), "enter it with `async with`"),
        (lambda: source(fw.watchdog(None)), "enter it with `async with`"),
        (lambda: source(fw.channel()[0]), "not Sender$"),
        (lambda: EMPTY | stamp, "call it"),
        (lambda: transform(same), "map_async"),
        (lambda: keep(same), "map_async"),
        (lambda: map_async(same, 0), "concurrency must be at least 1"),
        (lambda: map_async(same, retry=3), "Backoff"),
        (lambda: deduplicate(0), "window must be at least 1"),
        (lambda: fw.channel(0), "capacity must be at least 1"),
        (lambda: fw.throttle(0), "more than 0"),
        (lambda: fw.debounce(float("nan")), "more than 0"),
        (lambda: fw.slice_turns(1.5), "whole number"),
        (lambda: fw.replace_dialog_meta(0, 1, roles="user"), "list of strings"),
        (lambda: stage(same), "map_async"),
        (lambda: stage(dict), "__call__"),
    ],
)
def test_a_bad_argument_fails_at_once_with_advice(mistake, advice):
    with pytest.raises((UsageError, WrongTypeError), match=advice):
        mistake()


async def test_a_connection_in_a_flow_is_refused_with_advice_that_works():
    request = ToolCall("work")
    async with Worker().open() as conn:
        with pytest.raises(WrongTypeError, match="enter it with `async with`"):
            source(conn.stream(request))
        with pytest.raises(WrongTypeError, match="enter it with `async with`"):
            await source(lambda: conn.stream(request)).collect()
        with pytest.raises(WrongTypeError, match=r"the duplex itself.*conn\.stream\(request\)"):
            source([request]) | conn
        async with conn.stream(request) as frames:
            *_, reply = await source(frames).collect()
    assert reply.call_id == request.call_id


@pytest.mark.parametrize(
    ("flow", "advice"),
    [
        (source(["a"], name="raw"), "'raw' gave str"),
        (source(texts(1)) | transform(lambda f: f.text, name="bad"), "'bad' gave str"),
        (source(texts(1)) | transform(lambda f: [f, 1], name="bad"), "'bad' gave int"),
        (source(texts(1)) | transform(lambda f: same(f)), "use map_async"),
        (source(texts(1)) | map_async(lambda f: f), "use transform"),
        (source(texts(1)) | stage(lambda f: 1), "use transform"),
        (tee(EMPTY, 2, name="split")[0], "branch 1 of 'split'"),
        (join([EMPTY, EMPTY]), "read twice"),
    ],
)
async def test_a_mistake_found_at_run_time_names_its_stage(flow, advice):
    with pytest.raises((UsageError, WrongTypeError), match=advice):
        await flow.collect()


def test_aiostream_is_not_loaded_by_a_flow_that_does_not_use_it():
    program = """
import asyncio, sys
import frameweave as fw

async def same(frames):
    async for frame in frames:
        yield frame

assert len(asyncio.run((fw.source([fw.Tick()]) | fw.stage(same)).collect())) == 1
assert "aiostream" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
