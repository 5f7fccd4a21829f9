"""Runs the same work on frameweave and on each peer, checks that outputs agree, prints ratios.

    python -m benchmarks.engine [WORKLOAD ...] [--uvloop] [--json FILE]

Contenders take turns within each round, and a ratio is the median of the rounds' ratios.
"""

import argparse
import asyncio
import gc
import json
import tracemalloc
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from time import process_time

from frameweave import Text, deduplicate, join, source, stamp, tee

from . import latency, operators, throughput, work

# Each workload's contenders, and how many frames each is given.
RACES = {
    "chain": (throughput.CHAIN, 100_000),
    "diamond": (throughput.DIAMOND, 100_000),
    "32-stages": (throughput.LONG_CHAIN, 20_000),
    "fan-out-64": (throughput.FAN_OUT, 5000),
    "flat-map": (operators.FLAT_MAP, 2000),
    "tumbling-windows": (operators.TUMBLING, 50_000),
    "gap-windows": (operators.GAPS, 50_000),
    "lone-frame": (latency.LONE_FRAME, 200),
    "call": (latency.CALL, 3000),
    "start": (latency.START, 500),
    "paced": (latency.PACED, 20_000),
}
REPORTS = ("token-streams", "scaling", "memory")


def installed(contenders):
    missing = [
        name
        for name in ("pipecat", "langgraph", "bytewax")
        if name in contenders and not find_spec(name)
    ]
    for name in missing:
        print(f"  {name} is not installed, so it is left out")
    return {name: run for name, run in contenders.items() if name not in missing}


async def timed(contender, frames):
    """Processor seconds a frame, and the output. A contender that times itself returns both."""
    gc.collect()
    began = process_time()
    out = await contender(frames)
    seconds = process_time() - began
    if isinstance(out, tuple):
        out, seconds = out
    return seconds / len(frames), [getattr(each, "text", each) for each in out]


async def race(contenders, count, rounds):
    contenders, frames = installed(contenders), work.make_frames(count)
    times, shares = {name: [] for name in contenders}, {}
    for name, contender in contenders.items():
        await timed(contender, frames[:20])
        # The slowest get fewer frames, so that a run stays short. All are compared by the frame.
        seconds, _ = await timed(contender, frames[:200])
        shares[name] = frames if seconds * count < 1.5 else frames[: count // 10]
    gc.freeze()  # Else every contender pays for collecting what the others have imported.
    expected = {
        len(share): (await timed(contenders["frameweave"], share))[1] for share in shares.values()
    }
    for _ in range(rounds):
        for name, contender in contenders.items():
            seconds, out = await timed(contender, shares[name])
            if out != expected[len(shares[name])]:
                raise SystemExit(f"{name} and frameweave gave different outputs")
            times[name].append(seconds)
    results = {}
    for name, theirs in times.items():
        ratio = median(a / b for a, b in zip(theirs, times["frameweave"], strict=True))
        each = median(theirs)
        results[name] = {"microseconds": each * 1e6, "our_speed": ratio}
        print(f"  {name:14} {each * 1e6:9.2f} µs  {1 / each:11,.0f} a second  we are {ratio:.2f}x")
    return results


async def token_streams(rounds):
    print("  1,000 flows of two stages, each given a token every 100 ms")
    contenders, results = installed(latency.TOKEN_STREAMS), {}
    runs = {name: [] for name in contenders}
    gc.freeze()
    for _ in range(min(rounds, 3)):
        for name, contender in contenders.items():
            p50, p99 = await latency.token_streams(contender, 1000, 15, 0.1)
            _, cold = await latency.token_streams(contender, 1000, 15, 0.1, cold=True)
            runs[name].append((p50 * 1e3, p99 * 1e3, cold * 1e3))
    for name, contender in contenders.items():
        p50, p99, cold = map(median, zip(*runs[name], strict=True))
        size = await latency.weigh(contender, 200) / 1024
        results[name] = {"p50_ms": p50, "p99_ms": p99, "cold_p99_ms": cold, "kib_a_flow": size}
        delays = f"p50 {p50:7.2f} ms  p99 {p99:7.2f} ms  cold p99 {cold:7.2f} ms"
        print(f"  {name:14} {delays}  {size:6.1f} KiB a flow")
    return results


async def scaling(rounds):
    """If cost is linear, the figure stays level along each row."""
    few, chain, results = work.make_frames(5000), throughput.CHAIN["frameweave"], {}
    rows = {
        "frames": {n: (chain, work.make_frames(n), 1) for n in (10_000, 100_000, 1_000_000)},
        "stages": {n: (partial(throughput.long_chain, n), few, n) for n in (8, 32, 128, 512)},
        "branches": {n: (partial(throughput.fan_out, n), few, n) for n in (4, 16, 64, 256)},
    }
    for row, cases in rows.items():
        results[row] = {
            n: median([(await timed(run, frames))[0] for _ in range(min(rounds, 3))]) / parts * 1e9
            for n, (run, frames, parts) in cases.items()
        }
        print(f"  {row:9}", *(f"{n:>9,}: {ns:5.0f} ns" for n, ns in results[row].items()))
    return results


async def memory(rounds):
    """Peak memory while a diamond of stock stages runs over frames made as they are needed."""
    results = {}
    for count in (100_000, 1_000_000):
        frames = (Text("token", "user") for _ in range(count))
        tracemalloc.start()
        await (join(tee(source(work.produce(frames)), 2)) | deduplicate() | stamp()).consume()
        results[count] = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        print(f"  {count:>9,} frames: peak {results[count]:.1f} MiB")
    return results


async def run(workloads, rounds):
    reports = dict(zip(REPORTS, (token_streams, scaling, memory), strict=True))
    results = {}
    for name in workloads:
        print(name, flush=True)
        results[name] = await (
            race(*RACES[name], rounds) if name in RACES else reports[name](rounds)
        )
    return results


def main():
    everything = [*RACES, *REPORTS]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "workloads", nargs="*", help=f"any of {', '.join(everything)}; by default all"
    )
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--uvloop", action="store_true")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(everything):
        parser.error(f"no such workload: {', '.join(unknown)}")
    factory = __import__("uvloop").new_event_loop if arguments.uvloop else None
    with asyncio.Runner(loop_factory=factory) as runner:
        results = runner.run(run(arguments.workloads or everything, arguments.rounds))
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
