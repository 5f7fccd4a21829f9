"""`window`, against an oracle that keeps its open windows in a plain list."""

import math
import random
from datetime import datetime
from operator import itemgetter

import anyio
import pytest

import frameweave as fw
from frameweave import Abort, Text, Tick, ToolCall, Value
from frameweave.frames import ProtocolError, UsageError, WrongTypeError
from tests.clocks import rest
from tests.combinators.support import read_until_error, texts, words

KINDS = [{"size": 4}, {"size": 6, "every": 2}, {"size": 5, "every": 2}, {"gap": 3}]


def at(frame):
    return frame.value[0]


def user(frame):
    return frame.value[1]


def spans(time, size, every=None):
    every = every or size
    starts = range(int(time - size) // every * every, int(time) + 1, every)
    return [(start, start + size) for start in starts if start <= time < start + size]


def oracle(events, lateness=0, gap=None, **fixed):
    """The windows, as `(end, start, key, events)`, and the late events."""
    windows, late, watermark = [], [], -math.inf
    for event in events:
        time, key, _ = event
        mine = [w for w in windows if w[2] == key and w[0] > watermark]
        if gap is None:
            wanted = [span for span in spans(time, **fixed) if span[1] > watermark]
            for start, end in wanted:
                if not (same := [w for w in mine if w[1] == start]):
                    windows += (same := [(end, start, key, [])])
                same[0][3].append(event)
        elif wanted := time >= watermark or any(w[1] <= time < w[0] for w in mine):
            parts = [w for w in mine if w[1] < time + gap and time < w[0]]
            windows = [w for w in windows if w not in parts]
            ends, starts, _, members = zip(*parts, (time + gap, time, key, [event]), strict=True)
            merged = sorted((each for part in members for each in part), key=itemgetter(2))
            windows.append((max(ends), min(starts), key, merged))
        if wanted:
            watermark = max(watermark, time - lateness)
        else:
            late.append(event)
    return sorted(windows), late


def view(windows):
    assert [w.end for w in windows] == sorted(w.end for w in windows)
    return sorted((w.end, w.start, w.key, [f.value for f in w.frames]) for w in windows)


def random_events(seed, disorder):
    rng, time, events = random.Random(seed), -10, []
    for number in range(60):
        time += rng.choice([0, 0, 0.5, 1, 1, 7])
        events.append(
            (time - rng.choice([0, 0, rng.randint(0, disorder)]), rng.choice("abc"), number)
        )
    return events


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("lateness", [0, 4])
async def test_event_time(kind, lateness):
    late_in_all = 0
    for seed in range(25):
        events = random_events(seed, disorder=12)
        expected, late = oracle(events, lateness, **kind)
        sender, receiver = fw.channel()
        for dead_letter in (None, sender):
            stage = fw.window(**kind, time=at, key=user, lateness=lateness, dead_letter=dead_letter)
            assert view(await (fw.source(events, parse=Value) | stage).collect()) == expected
        assert [frame.value async for frame in receiver] == late
        late_in_all += len(late)
    assert late_in_all


@pytest.mark.parametrize("kind", KINDS, ids=str)
async def test_arrival_time_closes_each_window_at_its_end(kind):
    async def arriving(events):
        for time, key, number in events:
            await anyio.sleep_until(time)
            yield Value((time, key, number))
        await anyio.sleep(100)

    for seed in range(4):
        base = math.ceil(anyio.current_time()) + 20.25
        events = [(base + time, *more) for time, *more in random_events(seed, disorder=0)]
        got = []
        async with (fw.source(arriving(events)) | fw.window(**kind, key=user)).stream() as out:
            async for window in out:
                assert anyio.current_time() == pytest.approx(window.end)
                got.append(window)
        assert view(got) == oracle(events, **kind)[0]


async def test_counted():
    for seed in range(20):
        events, count = random_events(seed, disorder=12), 1 + seed % 5
        stage = fw.window(count=count, key=user, time=at)
        got = await (fw.source(events, parse=Value) | stage).collect()
        for key in "abc":
            mine = [event for event in events if event[1] == key]
            groups = [mine[n : n + count] for n in range(0, len(mine), count)]
            assert [(w.start, w.end, [f.value for f in w.frames]) for w in got if w.key == key] == [
                (min(group)[0], max(group)[0], group) for group in groups
            ]


async def test_fractions_of_a_second_put_each_frame_in_one_window():
    flow = fw.source([n / 10 for n in range(300)], parse=Value)
    got = await (flow | fw.window(0.1, time=lambda frame: frame.value)).collect()
    assert sum(len(w.frames) for w in got) == 300
    assert all(w.start <= frame.value < w.end for w in got for frame in w.frames)


async def test_it_is_fused_and_a_scan_counts_late_frames(caplog):
    flow = fw.source([(9, "a"), (1, "a"), (2, "a")], parse=Value) | fw.window(2, time=at)
    async with flow.stream() as out:
        await rest()
        scan = out.scan()
    assert scan.edges[0].kind == "fused"
    assert ["2 frames" in f.message for f in scan.findings if f.kind == "late_frames"] == [True]
    assert caplog.text.count("late frame") == 1


@pytest.mark.parametrize("kind", [{"size": 9}, {"gap": 9}, {"count": 5}], ids=str)
@pytest.mark.parametrize("limit", ["max_windows", "max_held"])
async def test_limits(kind, limit):
    events = [(0, key) for key in range(9)]
    options = {**kind, "time": at, "key": user, limit: 5}
    with pytest.raises(ProtocolError, match=f"raise {limit}"):
        await (fw.source(events, parse=Value) | fw.window(**options)).consume()
    flow = fw.source(events, parse=Value) | fw.window(**options, overflow="close_oldest")
    assert [window.key for window in await flow.collect()] == list(range(9))


@pytest.mark.parametrize("kind", [{"size": 9}, {"gap": 9}, {"count": 5}], ids=str)
async def test_an_interruption_takes_one_stream_out_of_open_windows(kind):
    sender, receiver = fw.channel()
    async with (fw.source(receiver) | fw.window(**kind, key=type)).stream() as out:
        for frame in (
            Text("old", stream_id="a"),
            Text("other", stream_id="b"),
            Value(1, stream_id="a"),
        ):
            await sender.send(frame)
        await rest()
        out.interrupt("a")
        await sender.send(Text("new", stream_id="a"))
        sender.close()
        assert [words(window.frames) async for window in out] == [["other", "new"]]


async def test_an_abort_closes_only_the_windows_that_hold_a_request():
    flow = fw.source([Text("a"), ToolCall("t"), Tick(), Abort()]) | fw.window(gap=9, key=type)
    got = [getattr(frame, "key", type(frame)) for frame in await flow.collect()]
    assert got == [Tick, ToolCall, Abort, Text]


async def test_open_windows_come_before_a_failure():
    def failing():
        yield from texts(2)
        raise OSError

    got, error = await read_until_error(fw.source(failing) | fw.window(count=5))
    assert (words(got[0].frames), type(error)) == (["0", "1"], OSError)


@pytest.mark.parametrize(
    ("time", "message"),
    [
        (datetime(2020, 1, 1), "timestamp"),
        (None, "NoneType"),
        (math.nan, "finite"),
        (1e300, "seconds"),
    ],
)
@pytest.mark.parametrize("kind", [{"size": 1}, {"gap": 1}], ids=str)
async def test_a_bad_time(kind, time, message):
    with pytest.raises(fw.FrameweaveError, match=message):
        await (fw.source(texts(1)) | fw.window(**kind, time=lambda _: time)).consume()


@pytest.mark.parametrize(
    "options",
    [
        {}, {"size": 1, "gap": 1}, {"size": 0}, {"size": "1"}, {"size": math.inf}, {"count": 0},
        {"size": 1, "every": 2}, {"gap": 1, "every": 1}, {"size": 1, "lateness": 1},
        {"size": 1, "time": "at"}, {"size": 1, "time": at, "lateness": -1},
        {"size": 1, "time": at, "dead_letter": []}, {"size": 1, "overflow": "drop"},
        {"size": 1e9, "every": 1}, {"count": 9, "max_held": 8},
    ],
    ids=lambda options: " ".join(options),
)  # fmt: skip
def test_a_bad_argument(options):
    with pytest.raises((UsageError, WrongTypeError)):
        fw.window(**options)
