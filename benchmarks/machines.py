"""Work over NATS: four workers beside one, and a durable edge beside the bare client.

    python -m benchmarks.machines [workers] [edge] [call]

It starts a `nats-server` of its own on loopback. Workers are separate processes. An edge's writer
and reader share this one, and the bare client moves the same bytes with the same guarantees: a
work queue on disk, an id on each message, every publish confirmed, every message acknowledged.
"""

import argparse
import asyncio
import tempfile
from itertools import count
from statistics import median
from time import perf_counter

import nats
from nats.js.api import ConsumerConfig

from frameweave import Text, ToolCall, encode, source, take
from frameweave.combinators.nats import DurableEdge, remote
from frameweave.tools import ToolRouter
from tests.combinators.nats.servers import Processes, Server

SLOTS, LATENCY = 16, 0.05
SUBJECTS = (f"bench{n}" for n in count())


async def wait(n: int, seconds: float) -> int:
    """Stands for a tool that waits on a network."""
    await asyncio.sleep(seconds)
    return n


router = ToolRouter([wait], max_concurrency=SLOTS)


async def start_workers(processes, url, workers):
    subject = next(SUBJECTS)
    for _ in range(workers):
        await processes.worker("benchmarks.machines:router", url, subject)
    return remote(url, subject)


async def calls_a_second(duplex, calls, seconds, callers=256):
    numbers = iter(range(calls))

    async def caller():
        for n in numbers:
            assert (await conn.call(ToolCall("wait", {"n": n, "seconds": seconds}))).value == n

    async with duplex.open() as conn:
        began = perf_counter()
        await asyncio.gather(*(caller() for _ in range(callers)))
        return calls / (perf_counter() - began)


async def workers(url, rounds):
    async with Processes() as processes:
        pools = {n: await start_workers(processes, url, n) for n in (1, 4)}
        rates = [
            [await calls_a_second(pool, 30 * SLOTS * n, LATENCY) for n, pool in pools.items()]
            for _ in range(rounds)
        ]
    print(f"A tool that waits {LATENCY * 1000:g} ms, {SLOTS} at a time on each worker, calls/s")
    report(["one worker", "four workers"], rates)


async def call(url, rounds):
    async with Processes() as processes:
        pool = await start_workers(processes, url, 1)
        alone = median([await calls_a_second(pool, 1000, 0, callers=1) for _ in range(rounds)])
        many = median([await calls_a_second(pool, 4000, 0) for _ in range(rounds)])
    print(f"A tool that returns at once: {1e6 / alone:,.0f} µs a call, or {many:,.0f} calls/s")


async def through_edge(url, frames):
    edge = DurableEdge(url, next(SUBJECTS))
    _, got = await asyncio.gather(
        (source(frames) | edge.sink()).collect(), (edge.source() | take(len(frames))).collect()
    )
    assert got == frames


async def through_client(url, frames, *, push):
    """The messages are encoded beforehand, and never decoded."""
    subject, got = next(SUBJECTS), []
    async with await nats.connect(url) as writer, await nats.connect(url) as reader:
        js = writer.jetstream(publish_async_max_pending=512)
        await js.add_stream(name=subject, subjects=[subject], retention="workqueue", discard="new")

        async def write():
            for identity, data in frames:
                await js.publish_async(subject, data, headers={"Nats-Msg-Id": identity})
            await js.publish_async_completed()

        async def deal_with(message):
            got.append(message.data)
            await message.ack()

        async def pull():
            consumer = await reader.jetstream().pull_subscribe(subject, "reader", config=config)
            while len(got) < len(frames):
                for message in await consumer.fetch(512):
                    await deal_with(message)

        async def be_pushed():
            done = asyncio.Event()

            async def receive(message):
                await deal_with(message)
                if len(got) == len(frames):
                    done.set()

            await reader.jetstream().subscribe(subject, cb=receive, config=config, manual_ack=True)
            await done.wait()

        config = ConsumerConfig(max_ack_pending=1024)
        await asyncio.gather(write(), be_pushed() if push else pull())
        await reader.flush()
    assert got == [data for _, data in frames]


async def edge(url, rounds):
    for size, number in (100, 20_000), (10_000, 4000):
        frames = [Text(f"{n:x>{size}}") for n in range(number)]
        raw = [(frame.id, encode(frame)) for frame in frames]
        rates = []
        for _ in range(rounds):
            pulled = await seconds_for(through_client(url, raw, push=False))
            pushed = await seconds_for(through_client(url, raw, push=True))
            ours = await seconds_for(through_edge(url, frames))
            rates.append([number / min(pulled, pushed), number / ours])
        print(f"Texts of {size:,} characters, frames/s")
        report(["bare client, the faster of pull and push", "durable edge"], rates)


async def seconds_for(work):
    began = perf_counter()
    await work
    return perf_counter() - began


def report(names, rates):
    for name, column in zip(names, zip(*rates, strict=True), strict=True):
        print(f"  {median(column):>8,.0f}  {name}")
    ratios = sorted(second / first for first, second in rates)
    print(f"  {median(ratios):>8.2f}  ratio ({ratios[0]:.2f} to {ratios[-1]:.2f})")


def main():
    parts = {part.__name__: part for part in (workers, edge, call)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        for name in arguments.parts:
            asyncio.run(parts[name](server.url, arguments.rounds))


if __name__ == "__main__":
    main()
