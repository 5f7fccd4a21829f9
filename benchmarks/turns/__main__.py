"""Agent turns and streamed tokens, beside the OpenAI Agents SDK, LangGraph and pydantic-ai.

    python -m benchmarks.turns [WORKLOAD ...] [--rounds N] [--uvloop]
    python -m benchmarks.turns conversations [--aiohttp] [--uvloop]

The last column is a contender's processor time over ours, so below 1 it is the faster.
`conversations` takes about three minutes, and needs two idle cores: one is the model server's.
"""

import argparse
import asyncio
import os
from functools import partial

import openai
import uvloop

from .capacity import allow_many_sockets, find_capacity
from .contenders import FRAMEWORKS, frameweave
from .costs import WORKLOADS, compare
from .server import model_server


def count_conversations(url, run, on_aiohttp):
    http = openai.DefaultAioHttpClient if on_aiohttp else openai.DefaultAsyncHttpxClient
    peers = {name: partial(contender, http=http) for name, contender in FRAMEWORKS.items()}
    for name, contender in ({"frameweave": frameweave} | peers).items():
        print(f"  {name}", flush=True)
        print(f"  {name} holds {find_capacity(contender, url, run) or 'none'}", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--uvloop", action="store_true")
    parser.add_argument(
        "--aiohttp", action="store_true", help="give the frameworks the SDK's aiohttp client"
    )
    options = parser.parse_args()
    if unknown := set(options.workloads) - {*WORKLOADS, "conversations"}:
        parser.error(f"unknown workload: {', '.join(unknown)}")
    os.environ.update(no_proxy="127.0.0.1", LANGSMITH_TRACING="false", PYDANTIC_AI_NO_BANNER="1")
    run = uvloop.run if options.uvloop else asyncio.run
    allow_many_sockets()
    with model_server() as url:
        for name in options.workloads or WORKLOADS:
            print(name, flush=True)
            if name == "conversations":
                count_conversations(url, run, options.aiohttp)
            else:
                run(compare(WORKLOADS[name](url), options.rounds))


if __name__ == "__main__":
    main()
