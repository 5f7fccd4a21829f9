"""Durable turns a second, beside LangGraph with its SQLite and PostgreSQL checkpointers.

    python -m benchmarks.conversations [--server ADDRESS] [--rounds N]

In a turn the model requests two tools at once, reads their results and answers. The model and the
tools take no time. Both sides commit every step to disk before the next begins: LangGraph runs with
`durability="sync"`, SQLite with `synchronous=FULL`, and PostgreSQL must have `fsync` on. Each run
gets a new database, so the address must be of a user who may create one.
"""

import argparse
import asyncio
import gc
import sqlite3
import statistics
import tempfile
import time
import tracemalloc
from contextlib import asynccontextmanager, closing, contextmanager

import psycopg
from langchain_core.messages import AIMessage
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from frameweave import ToolCall
from frameweave.frames import new_id
from frameweave.harness import Agent, Conversations, FunctionModel
from frameweave.stores import open_store
from frameweave.tools import tool

from .postgres import empty_stores

QUESTION = "Where is order 7, and is there another in stock?"
CALLS = {"find_order": {"number": 7}, "count_stock": {"item": "kettle"}}
TURNS = 5
"""Turns in each conversation. More would favour us, as LangGraph writes the history each step."""


async def find_order(number: int) -> str:
    """Find an order."""
    return f"order {number} has shipped"


async def count_stock(item: str) -> str:
    """Count an item's stock."""
    return f"3 of {item} are left"


def answer_from(results):
    return ", and ".join(message.content for message in results)


async def our_model(request):
    if request.messages[-1].role == "tool":
        return answer_from(request.messages[-2:])
    return [ToolCall(name, arguments) for name, arguments in CALLS.items()]


async def their_model(state):
    if state["messages"][-1].type == "tool":
        return {"messages": [AIMessage(answer_from(state["messages"][-2:]))]}
    calls = [{"name": name, "args": args, "id": new_id()} for name, args in CALLS.items()]
    return {"messages": [AIMessage("", tool_calls=calls)]}


@asynccontextmanager
async def frameweave(address):
    agent = Agent(FunctionModel(our_model), [find_order, count_stock], max_concurrency=200)
    async with open_store(address) as store, Conversations(agent, store).open() as chats:

        async def turn(chat):
            return (await chats.get(chat).send(QUESTION)).content

        yield turn


@asynccontextmanager
async def checkpointer(address):
    if address.endswith(".db"):
        async with AsyncSqliteSaver.from_conn_string(address) as saver:
            await saver.conn.execute("PRAGMA synchronous = FULL")
            yield saver
    else:
        options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
        async with AsyncConnectionPool(address, kwargs=options, min_size=8, open=False) as pool:
            yield AsyncPostgresSaver(pool)


@asynccontextmanager
async def langgraph(address):
    builder = StateGraph(MessagesState)
    builder.add_node("model", their_model)
    builder.add_node("tools", ToolNode([find_order, count_stock]))
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", tools_condition)
    builder.add_edge("tools", "model")
    async with checkpointer(address) as saver:
        await saver.setup()
        graph = builder.compile(checkpointer=saver)

        async def turn(chat):
            config = {"configurable": {"thread_id": chat}}
            asked = {"messages": [("user", QUESTION)]}
            return (await graph.ainvoke(asked, config, durability="sync"))["messages"][-1].content

        yield turn


@contextmanager
def new_database(server):
    """A new file, or with `server` a new database there."""
    if server is None:
        with tempfile.TemporaryDirectory() as folder:
            yield f"{folder}/chats.db"
    else:
        with empty_stores(server) as addresses:
            yield addresses["PostgreSQL"]


async def turns_a_second(contender, address, at_once):
    in_a_row = 20 if at_once == 1 else 1
    async with contender(address) as turn:

        async def converse(lane):
            for number in range(in_a_row):
                for _ in range(TURNS):
                    answer = await turn(f"{lane}-{number}")
                    assert answer == "order 7 has shipped, and 3 of kettle are left", answer

        for _ in range(TURNS):
            await turn("warm")
        gc.collect()
        began = time.perf_counter()
        await asyncio.gather(*map(converse, range(at_once)))
        return at_once * in_a_row * TURNS / (time.perf_counter() - began)


def compare(name, server, at_once, rounds):
    rates = {frameweave: [], langgraph: []}
    for _ in range(rounds):
        for contender, found in rates.items():
            with new_database(server) as address:
                found.append(asyncio.run(turns_a_second(contender, address, at_once)))
    ours, theirs = rates.values()
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    print(
        f"| {name} | {at_once} | {statistics.median(theirs):,.0f} | {statistics.median(ours):,.0f}"
        f" | {statistics.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f}) |",
        flush=True,
    )


async def row_bytes(address):
    def stored():
        with closing(sqlite3.connect(address)) as db:
            return db.execute("SELECT total(length(data)) FROM journal").fetchone()[0]

    async with frameweave(address) as turn:
        for number in range(1, 501):
            before = stored() if number in (5, 500) else None
            await turn("long")
            if before is not None:
                print(f"Turn {number} writes {stored() - before:,.0f} bytes of rows")


async def paused_bytes(address):
    agent = Agent(FunctionModel(our_model), [tool(approval=True)(find_order), count_stock])
    async with open_store(address) as store, Conversations(agent, store).open() as chats:
        tracemalloc.start()
        for paused in range(128, 4097, 128):
            ids = map(str, range(paused - 128, paused))
            turns = await asyncio.gather(*(chats.get(id).send(QUESTION) for id in ids))
            assert all(turn.status == "paused" for turn in turns)
            # A connection remembers the ids of up to 2,048 calls, so that must be full first.
            if paused in (2048, 4096):
                gc.collect()
                held = tracemalloc.get_traced_memory()[0]
                print(f"With {paused:,} paused, Python holds {held:,} more bytes")
        tracemalloc.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", help="a PostgreSQL server's address")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    databases = {"SQLite": None}
    if options.server:
        with psycopg.connect(options.server) as connection:
            for setting in "fsync", "synchronous_commit":
                if connection.execute(f"SHOW {setting}").fetchone() != ("on",):
                    parser.error(f"the server must have {setting} on")
        databases["PostgreSQL"] = options.server
    for name, server in databases.items():
        for at_once in 1, 200:
            compare(name, server, at_once, options.rounds)
    for measure in row_bytes, paused_bytes:
        with new_database(None) as address:
            asyncio.run(measure(address))


if __name__ == "__main__":
    main()
