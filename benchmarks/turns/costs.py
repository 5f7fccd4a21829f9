"""The processor time of a turn and of a token, with the contenders taking turns."""

import asyncio
import gc
from contextlib import AsyncExitStack
from statistics import median
from time import process_time
from typing import NamedTuple

import anthropic
import openai

from frameweave.harness import AnthropicModel

from . import contenders as c

TOKENS, TURNS = 200, 4


class Workload(NamedTuple):
    contenders: dict
    """Ours comes first."""
    tokens: int = TOKENS
    per_token: bool = True
    together: bool = False


def frameworks(url):
    peers = {name: contender(url) for name, contender in c.FRAMEWORKS.items()}
    return {"frameweave": c.frameweave(url)} | peers


def from_openai(url):
    return frameworks(url) | {
        "plain SDK": c.openai_sdk(url),
        "SDK on aiohttp": c.openai_sdk(url, openai.DefaultAioHttpClient),
        "bare loop": c.bare_loop(url),
    }


def from_anthropic(url):
    return {
        "frameweave": c.frameweave(url, AnthropicModel),
        "plain SDK": c.anthropic_sdk(url),
        "SDK on aiohttp": c.anthropic_sdk(url, anthropic.DefaultAioHttpClient),
        "bare loop": c.bare_loop(url, "/v1/messages", c.messages_text),
    }


def run_beside_open(url):
    return {"agent.run": c.frameweave_run(url), "an open connection": c.frameweave(url)}


WORKLOADS = {
    "turn": lambda _: Workload(frameworks(None), per_token=False),
    "openai-burst": lambda url: Workload(from_openai(f"{url}/{TOKENS}/0")),
    "openai-paced": lambda url: Workload(from_openai(f"{url}/{TOKENS}/4"), together=True),
    "anthropic-burst": lambda url: Workload(from_anthropic(f"{url}/{TOKENS}/0")),
    "anthropic-paced": lambda url: Workload(from_anthropic(f"{url}/{TOKENS}/4"), together=True),
    "run": lambda url: Workload(run_beside_open(f"{url}/1/0"), tokens=1, per_token=False),
}


async def measure(workload, name, turn):
    """Microseconds for each token or turn."""
    answers = [[] for _ in range(TURNS)]
    began = process_time()
    if workload.together:
        await asyncio.gather(*(turn(answer.append) for answer in answers))
    else:
        for answer in answers:
            await turn(answer.append)
    spent = process_time() - began
    if any(len("".join(answer).split()) != workload.tokens for answer in answers):
        raise SystemExit(f"{name} did not stream the whole answer")
    return spent * 1e6 / TURNS / (workload.tokens if workload.per_token else 1)


async def compare(workload, rounds):
    """Print each contender's median cost, and the median of its cost over ours."""
    async with AsyncExitStack() as stack:
        turns = {
            n: await stack.enter_async_context(each) for n, each in workload.contenders.items()
        }
        for name, turn in turns.items():
            await measure(workload, name, turn)
        gc.collect()
        gc.freeze()  # So that nobody pays to collect another's modules.
        costs, order = {name: [] for name in turns}, list(turns)
        for _ in range(rounds):
            for name in order:
                gc.collect()
                costs[name].append(await measure(workload, name, turns[name]))
            order.reverse()
    ours, unit = next(iter(costs.values())), "token" if workload.per_token else "turn"
    for name, theirs in costs.items():
        ratio = median(a / b for a, b in zip(theirs, ours, strict=True))
        print(f"  {name:20}{median(theirs):10,.1f} µs a {unit}{ratio:8.2f}", flush=True)
