"""How many conversations at 50 tokens a second one process holds, with a p99 delay under 50 ms.

A conversation starts its next turn as soon as one ends. A token's delay runs from when the server
was due to send it until the host's code has it, so a late server counts against the contender.
"""

import asyncio
import gc
import multiprocessing
import os
import resource
from math import inf, sqrt
from time import monotonic, process_time
from typing import NamedTuple

from .contenders import MOST_AT_ONCE

TOKENS, GAP_MS, LIMIT_MS = 100, 20, 50
TURN_SECONDS = TOKENS * GAP_MS / 1000
WATCHED_SECONDS = 3
TRIALS = 7
DELIVERED = 0.9
"""The share of the full rate that must arrive: a host that starts turns late gets fewer."""


class Trial(NamedTuple):
    conversations: int
    p99_ms: float
    delivered: float
    processor: float

    @property
    def held(self):
        return self.p99_ms < LIMIT_MS and self.delivered >= DELIVERED

    def __str__(self):
        return (
            f"{self.conversations:5} conversations: p99 {self.p99_ms:.1f} ms, "
            f"{self.delivered:.0%} of the tokens, {self.processor:.0%} of a core"
        )


async def watch(contender, conversations, results):
    """Send one `Trial` to `results`, and end the process with its turns still running."""
    delays = []

    def note(text):
        now = monotonic()
        for due in text.split():
            delays.append(now - float(due))

    async def converse(number):
        await asyncio.sleep(TURN_SECONDS * number / conversations)
        while True:
            await turn(note)

    async with contender as turn, asyncio.TaskGroup() as group:
        for number in range(conversations):
            group.create_task(converse(number))
        await asyncio.sleep(TURN_SECONDS + 0.2)
        delays.clear()
        began, spent = monotonic(), process_time()
        await asyncio.sleep(WATCHED_SECONDS)
        seconds, spent = monotonic() - began, process_time() - spent
        p99 = sorted(delays)[len(delays) * 99 // 100] * 1000 if delays else inf
        delivered = len(delays) / (conversations * seconds * 1000 / GAP_MS)
        results.send(Trial(conversations, p99, delivered, spent / seconds))
        os._exit(0)


def try_holding(contender, conversations, run):
    """In a process of its own, so that an overloaded trial leaves nothing to the next."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    fork = multiprocessing.get_context("fork")
    process = fork.Process(target=lambda: run(watch(contender, conversations, sender)))
    process.start()
    sender.close()
    trial = receiver.recv()
    process.join()
    return trial


async def warm_up(contender):
    async with contender as turn:
        await turn(len)


def allow_many_sockets():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4 * MOST_AT_ONCE), most))


def find_capacity(contender_at, url, run):
    """The largest trial that held, or None. Each trial halves the range, on a logarithmic scale."""
    run(warm_up(contender_at(f"{url}/{TOKENS}/0")))
    gc.collect()
    gc.freeze()
    low, high, best = 1, MOST_AT_ONCE, None
    for _ in range(TRIALS):
        conversations = round(sqrt(low * high))
        if conversations in (low, high):
            break
        trial = try_holding(contender_at(f"{url}/{TOKENS}/{GAP_MS}"), conversations, run)
        print(f"    {trial}", flush=True)
        if trial.held:
            low, best = conversations, trial
        else:
            high = conversations
    return best
