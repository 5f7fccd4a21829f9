"""The cost of one tool call: a `ToolRouter` beside LangGraph's `ToolNode`.

    python -m benchmarks.router

Both are given the same function, check its arguments, and end with the text that a model would be
shown. `ToolNode` is called by itself, without the graph that would usually add to its cost.
"""

import argparse
import asyncio
import os
from functools import partial
from statistics import median
from time import perf_counter

from langchain_core.tools import tool as langchain_tool
from langgraph.prebuilt import ToolNode
from langgraph.runtime import Runtime

from frameweave.frames import ToolCall
from frameweave.tools import ToolRouter, result_text


async def async_add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def sync_add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def through_router(conn, name, n):
    return result_text(await conn.call(ToolCall(name, {"a": n, "b": 1})))


async def through_tool_node(node, runtime, name, n):
    call = {"type": "tool_call", "id": str(n), "name": name, "args": {"a": n, "b": 1}}
    return (await node.ainvoke([call], runtime=runtime))["messages"][0].content


async def seconds_per_call(call, calls):
    began = perf_counter()
    answers = [await call(n) for n in range(calls)]
    elapsed = perf_counter() - began
    if answers != [str(n + 1) for n in range(calls)]:
        raise SystemExit(f"wrong answers from {call.func.__name__}: {answers[:3]}")
    return elapsed / calls


async def compare(function, calls, rounds):
    """Median seconds for each side, and the median of the ratios within a round."""
    node, name = ToolNode([langchain_tool(function)]), function.__name__
    async with ToolRouter([function]).open() as conn:
        sides = (
            partial(through_router, conn, name),
            partial(through_tool_node, node, Runtime(), name),
        )
        timings = [
            [await seconds_per_call(side, calls) for side in sides] for _ in range(1 + rounds)
        ][1:]  # The first round warms up.
    ours, theirs = zip(*timings, strict=True)
    return median(ours), median(theirs), median(a / b for a, b in timings)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=500, help="calls in a round, one at a time")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    # Tracing would upload every call, and add to LangGraph's time.
    os.environ.update(LANGSMITH_TRACING_V2="false", LANGCHAIN_TRACING_V2="false")
    print("| Tool | ToolRouter | ToolNode | Our cost |\n|---|---|---|---|")
    for label, function in [("async", async_add), ("sync, in a thread", sync_add)]:
        ours, theirs, ratio = asyncio.run(compare(function, options.calls, options.rounds))
        print(f"| {label} | {ours * 1e6:.0f} µs | {theirs * 1e6:.0f} µs | {ratio:.3f} |")


if __name__ == "__main__":
    main()
