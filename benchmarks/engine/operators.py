"""Keyed event-time windows beside bytewax's, and `flat_map` beside aiostream's."""

from datetime import UTC, datetime, timedelta
from functools import cache, partial
from operator import attrgetter
from time import perf_counter

import aiostream

import frameweave as fw

from .throughput import read
from .work import gather, produce

USERS, SECONDS, LATENESS = 1000, 60, 5
EPOCH = datetime.fromtimestamp(0, UTC)
BATCH = 10_000


async def pieces(frame):
    for _ in range(10):
        yield frame


async def _flatmap_aiostream(frames):
    stream = aiostream.stream.flatmap(produce(frames), pieces, task_limit=1)
    async with stream.stream() as out:
        return await gather(out)


FLAT_MAP = {
    "frameweave": lambda frames: read(fw.source(produce(frames)) | fw.flat_map(pieces)),
    "aiostream": _flatmap_aiostream,
}


class Click(fw.Frame, frozen=True):
    """Has its time in both forms, so that neither contender pays for converting it."""

    user: str
    seconds: float
    moment: datetime


@cache
def clicks(count):
    """64 a second, up to 3 s out of order. A fifth of the users are active at any one time."""
    made = []
    for n in range(count):
        seconds = 10 + n / 64 - n * 7 % 4
        user = (n * 7919 % (USERS // 5) + n // 2000 * 77) % USERS
        made.append(Click(str(user), seconds, EPOCH + timedelta(seconds=seconds)))
    return made


async def _windows(kind, frames):
    flow = fw.source(clicks(len(frames))) | fw.window(
        **{kind: SECONDS}, key=attrgetter("user"), time=attrgetter("seconds"), lateness=LATENESS
    )
    began = perf_counter()
    windows = await read(flow)
    seconds = perf_counter() - began
    return _view((window.key, window.frames) for window in windows), seconds


async def _windows_bytewax(kind, frames):
    """One worker, spared what work it can be: large batches, no sorting and no system clock."""
    from bytewax import operators, testing
    from bytewax.dataflow import Dataflow
    from bytewax.operators import windowing

    flow, out, length = Dataflow("clicks"), [], timedelta(seconds=SECONDS)
    source = operators.input("in", flow, testing.TestingSource(clicks(len(frames)), BATCH))
    clock = windowing.EventClock(
        attrgetter("moment"), timedelta(seconds=LATENESS), lambda: EPOCH, lambda _: None
    )
    windower = windowing.SessionWindower(length)
    if kind == "size":
        windower = windowing.TumblingWindower(length, EPOCH)
    keyed = operators.key_on("key", source, attrgetter("user"))
    windows = windowing.collect_window("window", keyed, clock, windower, ordered=False)
    operators.output("out", windows.down, testing.TestingSink(out))
    began = perf_counter()
    testing.run_main(flow)
    seconds = perf_counter() - began
    return _view((key, members) for key, (_, members) in out), seconds


def _view(windows):
    return sorted((key, sorted(click.id for click in members)) for key, members in windows)


TUMBLING = {"frameweave": partial(_windows, "size"), "bytewax": partial(_windows_bytewax, "size")}
GAPS = {"frameweave": partial(_windows, "gap"), "bytewax": partial(_windows_bytewax, "gap")}
