"""A program as a user would write it from the manual. It runs, and passes strict type checks.

`assert_type` keeps a result from decaying to `Any`, which a checker would let through.
"""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import assert_type

from frameweave import (
    Call,
    CallError,
    Duplex,
    Frame,
    History,
    Text,
    ToolCall,
    ToolResult,
    channel,
    decode,
    deduplicate,
    encode,
    join,
    keep,
    map_async,
    route,
    source,
    stage,
    stamp,
    tap,
    tee,
    transform,
    watchdog,
)
from frameweave.combinators import Topology
from frameweave.frames import Completion
from frameweave.harness import Agent, BehaviourTree, bt
from frameweave.stores import (
    Document,
    Filter,
    Hit,
    Passage,
    Retriever,
    Section,
    Store,
    field_filter,
    open_store,
    parse_filter,
    text_filter,
)
from frameweave.testing import ScriptedModel, check_duplex, check_stage
from frameweave.tools import ToolRouter, multistore_query_tool, result_text, tool


class Cost(Frame, frozen=True):
    cents: int


def price(frame: Text) -> Cost:
    return Cost(len(frame.text), stream_id=frame.stream_id)


async def with_tax(frame: Cost) -> list[Cost]:
    return [frame, Cost(1)]


async def running_total(frames: AsyncIterator[Cost]) -> AsyncIterator[Cost]:
    total = 0
    async for frame in frames:
        total += frame.cents
        yield Cost(total)


async def flows() -> None:
    words = [Text("one"), Text("three"), Text("")]
    left, right = tee(source(words), 2)
    pricing = keep(lambda frame: frame.text != "") | transform(price) | map_async(with_tax, 4)
    flow = join([left, right]) | deduplicate() | pricing | stage(running_total) | stamp()

    totals: list[int] = []
    async with flow.stream() as out, watchdog(out, timeout=60, on_stall=print):
        async for frame in out:
            assert_type(frame, Cost)
            match frame:
                case Cost(cents):
                    totals.append(assert_type(cents, int))
                case _:
                    raise AssertionError(frame)
        assert_type(out.scan(), Topology)
    assert totals == [3, 4, 9, 10]
    await check_stage(transform(price))


async def custom_frames() -> None:
    cost = assert_type(Cost(3).with_metadata(currency="EUR"), Cost)
    assert decode(encode(cost), types=[Cost]) == cost

    sender, receiver = channel(4)
    with sender:
        await sender.send(cost)
        await sender.send(Text("thanks", "user"))
    seen: list[Cost] = []
    costs, rest = route(source(receiver), Cost)
    assert len(await join([costs | tap(seen.append), rest]).collect()) == 2
    assert seen == [cost]


class Divider(Duplex):
    accepts = (ToolCall,)

    async def handle(self, request: ToolCall, call: Call) -> float:
        await call.progress("dividing")
        if request.arguments["b"] == 0:
            raise CallError("invalid_arguments", "b must not be 0")
        return float(request.arguments["a"] / request.arguments["b"])


async def duplexes() -> None:
    divider = Divider(max_concurrency=8, timeout=30)
    request = ToolCall("divide", {"a": 1, "b": 2})
    async with divider.open() as conn:
        reply = assert_type(await conn.call(request, timeout=30), ToolResult)
        assert reply.unwrap() == 0.5
        reply = await conn.call(ToolCall("divide", {"a": 1, "b": 0}))
        assert reply.error is not None
        assert reply.error.code == "invalid_arguments"
    assert len(await (source([request]) | divider).collect()) == 2
    await check_duplex(divider, request)


@tool
async def convert(amount: float, rate: float = 1.5) -> float:
    """Convert euros to dollars."""
    return amount * rate


@tool(name="forecast", idempotent=True)
def weather(city: str) -> str:
    """Say what the weather is like in a city."""
    return f"Rain in {city}."


async def tools() -> None:
    assert assert_type(await convert(2), float) == 3
    assert assert_type(weather("Oslo"), str) == "Rain in Oslo."
    assert assert_type(weather.spec.name, str) == "forecast"
    async with ToolRouter([convert, weather], timeout=30).open() as conn:
        assert result_text(await conn.call(ToolCall("convert", {"amount": 4}))) == "6.0"


async def search(store: Store) -> None:
    retention = Section("Retention", (Passage("Logs are kept for thirty days."),))
    await store.put([Document("logs.md", (retention,), metadata={"status": "Final"})])

    wanted = text_filter("logs") & ~field_filter("status", eq="Draft")
    assert assert_type(parse_filter(str(wanted)), Filter) == wanted
    (hit,) = (await store.search("days", filter=wanted, limit=3)).hits
    assert assert_type(hit, Hit).path == ("logs.md", "Retention")

    (page,) = await Retriever(store.scoped(wanted))("How long are logs kept?")
    assert page.text == hit.text


@dataclass
class Trip:
    city: str
    forecast: str = ""


def apologise(trip: Trip) -> None:
    trip.forecast = "No forecast today."


async def announce(trip: Trip, run: bt.Run) -> bool:
    return bool(trip.forecast and run.spent.steps)


async def trees() -> None:
    router = ToolRouter([weather])
    fetch = bt.CallTool(router, "forecast", lambda trip: {"city": trip.city}, into="forecast")
    root = bt.Sequence(
        bt.Selector(bt.Retry(bt.Timeout(fetch, 30), attempts=2), bt.Action(apologise)),
        bt.Action(announce),
    )
    tree = BehaviourTree(root, blackboard=Trip, result=lambda trip: trip.forecast)
    outcome = await tree.run(Trip("Bergen"), budget=bt.Budget(steps=10))
    assert assert_type(outcome.unwrap(), Trip).forecast == "Rain in Bergen."


async def agents(store: Store) -> None:
    model = ScriptedModel([ToolCall("multistore_query", {"query": "logs"}), "Thirty days."])
    agent = Agent(model, [multistore_query_tool(store), convert], system="Be brief.")
    history = History()
    answer = await agent.run("How long are logs kept?", history=history)
    assert assert_type(answer, Completion).content == "Thirty days."
    assert "kept for thirty days" in history.messages[2].content


@dataclass
class Shop:
    stock: int


@tool(approval=lambda count: count > 5)
async def sell(count: int, call: Call[Shop]) -> int:
    return assert_type(call.context, Shop).stock - count


async def typed_agents() -> None:
    agent = Agent(
        ScriptedModel([ToolCall("sell", {"count": 1}), '{"stock": 2}']), [sell], output=Shop
    )
    answer = await agent.run("Sell one.", context=Shop(3), approve=lambda call: call.name == "sell")
    assert assert_type(answer.output, Shop).stock == 2


async def main() -> None:
    await flows()
    await custom_frames()
    await duplexes()
    await tools()
    await trees()
    await typed_agents()
    async with open_store(":memory:") as store:
        await search(store)
        await agents(store)


if __name__ == "__main__":
    asyncio.run(main())
