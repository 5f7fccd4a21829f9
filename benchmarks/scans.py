"""How often a scan names the fault planted in a random graph or host, and how long it takes.

    python -m benchmarks.scans [--graphs 200] [--hosts 100] [--first-seed 0] [--only PART]

Graphs run on the real clock, and a scan is taken 50 ms after the fault first has a frame. Healthy
graphs are scanned under load, with a watchdog on, and again once they are idle.

A host's fault is named rightly if the watchdog reports once, and both that report and a plain
scan's first finding give the conversation, the culprit and the exact line. The targets are 99%
named rightly, no stall on a healthy host, and under 100 ms for a scan of 10,000 pending calls.
"""

import argparse
import logging
import random
import time
from collections import Counter
from contextlib import asynccontextmanager
from itertools import count, cycle
from statistics import median

import anyio
from anyio.lowlevel import checkpoint

import frameweave as fw
from benchmarks import scan_hosts

CULPRIT = "culprit"
WAITING = ("stuck map_async", "slow map_async", "stuck generator", "slow generator", "stuck duplex")
FAULTS = (*WAITING, "slow transform")
CAPACITIES = (1, 2, 4, 16, 256)


async def quick(frame):
    await checkpoint()
    return frame


async def quick_generator(frames):
    async for frame in frames:
        yield frame


def healthy_stage(rng):
    return rng.choice(
        [
            fw.stamp(),
            fw.deduplicate(),
            fw.keep(lambda frame: True),
            fw.transform(lambda frame: frame),
            fw.buffer(rng.choice(CAPACITIES)),
            fw.map_async(quick),
            fw.map_async(quick, 4, ordered=rng.random() < 0.5),
            fw.stage(quick_generator),
        ]
    )


def faulty_stage(fault, rng, reached):
    """A stuck stage passes a few frames first. `reached` is set once the fault shows."""
    good, pause = rng.choice([0, 0, 3]), rng.uniform(0.03, 0.06)
    seen = count()

    async def delay(frame):
        if fault.startswith("slow"):
            reached.set()
            await anyio.sleep(pause)
        elif next(seen) >= good:
            reached.set()
            await anyio.sleep_forever()
        return frame

    def compute(frame):
        reached.set()
        time.sleep(pause / 5)
        return frame

    return (
        waiting_stage(fault, delay, rng)
        if fault in WAITING
        else fw.transform(compute, name=CULPRIT)
    )


def waiting_stage(fault, delay, rng):
    async def generator(frames):
        async for frame in frames:
            yield await delay(frame)

    class Handler(fw.Duplex):
        async def handle(self, request, call):
            await delay(request)

    if fault.endswith("map_async"):
        return fw.map_async(delay, rng.choice([1, 1, 3]), name=CULPRIT)
    if fault.endswith("generator"):
        return fw.stage(generator, name=CULPRIT)
    as_call = fw.transform(lambda frame: fw.ToolCall("work"))
    return as_call | Handler(name=CULPRIT, max_concurrency=rng.choice([1, 8]))


def random_source(rng, sizes):
    """It stays open after its last frame, as a live input does."""
    size = rng.choice(sizes)

    async def frames():
        for _ in count() if size is None else range(size):
            yield fw.Text("frame")
        await anyio.sleep_forever()

    return fw.source(frames)


def random_graph(rng, sizes, planted=None):
    """The outputs of a graph of sources, stages, tees, routes and joins."""
    flows = [random_source(rng, sizes) for _ in range(rng.randint(1, 3))]
    moves = ["stage"] * rng.randint(3, 12) + ["tee"] * rng.randint(0, 3)
    moves += ["route"] * rng.randint(0, 2) + ["join"] * rng.randint(0, 3) + ["plant"]
    rng.shuffle(moves)
    for move in moves:
        rng.shuffle(flows)
        flow, capacity = flows.pop(), rng.choice(CAPACITIES)
        if move == "tee":
            flows += fw.tee(flow, rng.randint(2, 3), capacity=capacity)
        elif move == "route":
            turns = cycle([True, False])
            flows += fw.route(flow, lambda _, turns=turns: next(turns), capacity=capacity)
        elif move == "join" and flows:
            flows.append(fw.join([flow, flows.pop()]))
        else:
            flows.append(flow | (planted if move == "plant" and planted else healthy_stage(rng)))
    return flows


@asynccontextmanager
async def being_read(flows):
    async def read(out):
        async for _ in out:
            pass

    async with fw.run(*flows) as outputs, anyio.create_task_group() as readers:
        for out in outputs:
            readers.start_soon(read, out)
        yield outputs[0]
        readers.cancel_scope.cancel()


def blamed(topology):
    stuck = (f for f in topology.findings if f.kind in ("bottleneck", "deadlock"))
    return [name for finding in stuck for name in finding.nodes]


async def scan_faulty(seed, fault, sizes):
    rng, reached = random.Random(seed), anyio.Event()
    async with being_read(random_graph(rng, sizes, faulty_stage(fault, rng, reached))) as out:
        await reached.wait()
        await anyio.sleep(0.05)
        return out.scan()


async def false_alarms(seed, sizes):
    """Stalls and deadlocks while a healthy graph runs, and any blame once it is idle."""
    alarms = []
    async with (
        being_read(random_graph(random.Random(seed), sizes)) as out,
        fw.watchdog(out, timeout=0.1, on_stall=lambda scan: alarms.append(scan.findings[0])),
    ):
        calm, passes = 0, count()
        while calm < 3:
            # Every early pass is scanned. Later ones are spaced out, as a scan costs many passes.
            await (checkpoint() if next(passes) < 100 else anyio.sleep(0.002))
            topology = out.scan()
            alarms += [finding for finding in topology.findings if finding.kind == "deadlock"]
            calm = calm + 1 if all(node.state == "idle" for node in topology.nodes) else 0
        await anyio.sleep(0.15)
        return alarms + [f for f in out.scan().findings if f.kind != "blocking"]


@asynccontextmanager
async def large_graph(shape, size):
    """The output of a graph of about `size` nodes, once its last stage is stuck."""
    reached = anyio.Event()

    async def hang(frame):
        reached.set()
        await anyio.sleep_forever()

    flow = random_source(random.Random(0), [3])
    if shape == "wide":
        flow = fw.join([branch | fw.stamp() for branch in fw.tee(flow, size, capacity=1)])
    else:
        flow = flow.pipe(*(fw.buffer(1) if n % 4 == 0 else fw.stamp() for n in range(size)))
    async with (flow | fw.map_async(hang, name=CULPRIT)).stream() as out:
        await reached.wait()
        await anyio.sleep(0.1)
        yield out


def scan_times(target):
    times = []
    for _ in range(15):
        began = time.process_time()
        target.scan()
        times.append(time.process_time() - began)
    return times


async def scan_seconds(shape, size):
    async with large_graph(shape, size) as out:
        return median(scan_times(out))


async def accuracy(seeds):
    tried, right = Counter(), Counter()
    for seed in seeds:
        fault = FAULTS[seed % len(FAULTS)]
        names = blamed(await scan_faulty(seed, fault, (80, 2000, None)))
        tried[fault] += 1
        right[fault] += names == [CULPRIT]
        if names != [CULPRIT]:
            print(f"seed {seed}, {fault}: blamed {names}")
    for fault in FAULTS:
        print(f"{fault:16} {right[fault]} of {tried[fault]}")
    print(f"named exactly    {right.total() / len(seeds):.1%}")


async def health(seeds):
    alarms = [alarm for seed in seeds for alarm in await false_alarms(seed, (10, 100))]
    print(f"false alarms     {len(alarms)} in {len(seeds)} healthy graphs", *alarms, sep="\n")


async def scaling(_):
    for shape in ("deep", "wide"):
        for size in (250, 500, 1000, 2000):
            seconds = await scan_seconds(shape, size)
            print(f"{shape} {size:5} nodes {seconds * 1e3:6.2f} ms {seconds / size * 1e6:5.1f} us")


async def hosts(seeds):
    tried, right = Counter(), Counter()
    for seed in seeds:
        fault = scan_hosts.FAULTS[seed % len(scan_hosts.FAULTS)]
        crowd = scan_hosts.CROWDS[seed % len(scan_hosts.CROWDS)]
        wrong = await scan_hosts.mistakes(seed, fault, crowd)
        for row in (fault, f"among {crowd:,}", "named rightly"):
            tried[row] += 1
            right[row] += not wrong
        if wrong:
            print(f"seed {seed}, {fault} among {crowd}:", *wrong[:3], sep="\n  ")
    for row in sorted(tried, key=lambda row: (row not in scan_hosts.FAULTS, row)):
        print(f"{row:17} {right[row]} of {tried[row]}")


async def healthy_hosts(seeds):
    seeds, stalls = seeds[: len(seeds) // 3], []
    for seed in seeds:
        crowd = scan_hosts.CROWDS[seed % len(scan_hosts.CROWDS)]
        stalls += await scan_hosts.mistakes(seed, None, crowd)
    print(f"stalls            {len(stalls)} in {len(seeds)} healthy hosts", *stalls, sep="\n")


async def pending(_):
    for shape in ("running", "queued", "agent turns"):
        async with scan_hosts.many_pending(shape, 10_000) as conn:
            times = scan_times(conn)
            calls = sum(node.pending for node in conn.scan().nodes)
        typical, first = median(times) * 1e3, times[0] * 1e3
        print(f"{calls:,} calls, {shape:12} {typical:5.1f} ms, the first scan {first:5.1f} ms")


def main():
    on_hosts = (hosts, healthy_hosts)
    parts = {part.__name__: part for part in (accuracy, health, scaling, *on_hosts, pending)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=200)
    parser.add_argument("--hosts", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    logging.getLogger("frameweave").setLevel(logging.ERROR)  # Each blocked loop would be logged.
    for name in [options.only] if options.only else parts:
        size = options.hosts if parts[name] in on_hosts else options.graphs
        anyio.run(parts[name], range(options.first_seed, options.first_seed + size))


if __name__ == "__main__":
    main()
