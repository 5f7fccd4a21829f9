"""Runs a whole host under random cancellations, failures and stalls, and exits 1 on any fault.

    python -m benchmarks.soak [--seconds 600] [--seed 1]

A fault is a lost or stale frame, a call without exactly one reply, a tool that ran twice or without
its approval, anything logged as a warning, a leftover task, thread or file handle, or growing
memory. Linux only: it reads /proc.
"""

import argparse
import asyncio
import gc
import logging
import os
import random
import sys
import tempfile
import threading
from pathlib import Path
from statistics import median

from frameweave.stores import open_store

from .host import Host
from .parts import PlantedError, require

SAMPLES = 20
GROWTH = 0.05
# Caches take a while to fill, so a shorter run cannot tell a leak from warming up.
LONG_ENOUGH = 120
MUST_HAPPEN = ["replies: ok", "conversations finished", "barge-ins", "hang-ups", "web turns: done"]


class Complaints(logging.Handler):
    def __init__(self):
        super().__init__(logging.WARNING)
        self.seen = []

    def emit(self, record):
        # A handler's crash is logged, and the soak plants some.
        if not (record.exc_info and isinstance(record.exc_info[1], PlantedError)):
            self.seen.append(self.format(record))


def memory():
    """Resident MiB, and live Python blocks in thousands."""
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20, sys.getallocatedblocks() / 1000


def open_files():
    return len(os.listdir("/proc/self/fd"))


async def soak(folder, seconds, seed, conversations):
    samples = []
    async with open_store(Path(folder, "soak.db")) as store, asyncio.TaskGroup() as group:
        host = Host(random.Random(seed), store)
        group.create_task(host.run(conversations))
        for _ in range(SAMPLES):
            await asyncio.sleep(seconds / SAMPLES)
            if seconds >= LONG_ENOUGH:
                samples.append(memory())
        host.running = False
    await asyncio.sleep(0)
    left = asyncio.all_tasks() - {asyncio.current_task()}
    require(not left, f"tasks are left over: {left}")
    return host.counts, samples


def check_flat(samples):
    quarter = SAMPLES // 4
    for unit, series in zip(
        ("MiB resident", "thousand blocks"), zip(*samples, strict=True), strict=True
    ):
        early, late = median(series[quarter : 2 * quarter]), median(series[-quarter:])
        print(f"second quarter {early:.1f}, last quarter {late:.1f} {unit}")
        require(late <= early * (1 + GROWTH), "memory is growing")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--conversations", type=int, default=8, help="how many run at once")
    arguments = parser.parse_args()
    logging.getLogger().addHandler(complaints := Complaints())
    logging.captureWarnings(True)
    files = open_files()
    with tempfile.TemporaryDirectory() as folder:
        run = soak(folder, arguments.seconds, arguments.seed, arguments.conversations)
        counts, samples = asyncio.run(run)
    for name, count in sorted(counts.items()):
        print(f"{count:9,} {name}")
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join(5)  # A sync tool whose call was answered may still be finishing.
    require(threading.active_count() == 1, f"threads are left over: {threading.enumerate()}")
    require(open_files() == files, f"{open_files() - files} file handles are left over")
    require(not complaints.seen, "\n".join(complaints.seen[:5]))
    for name in MUST_HAPPEN:
        require(counts[name], f"there were no {name}")
    if samples:
        check_flat(samples)
    print("no lost frame, unanswered call, or leftover task, thread or file handle")


if __name__ == "__main__":
    main()
