"""The call tree in a scan, and the line that each call and stage is waiting at."""

import asyncio
import functools
import inspect
import json
import re
import sys
import types

import anyio
import msgspec
import pytest

import frameweave as fw
from frameweave.combinators.topology import calls as call_tree
from frameweave.frames import Message, ModelCall
from frameweave.harness import Agent, FunctionModel
from frameweave.harness.bt import Action, BehaviourTree
from frameweave.testing import ScriptedModel
from frameweave.tools import ToolRouter, tool
from tests.clocks import rest

from .parts import Forwarding, Hanging, found, line_of, message, states, texts


def ask(stream_id=None):
    return ModelCall((Message("user", "secret"),), stream_id=stream_id)


async def load_order() -> str:
    await anyio.sleep_forever()  # here


async def chatty(request):
    for _ in range(2000):
        yield "secret "


def agent_calling(*tools, **options):
    steps = [[fw.ToolCall(each.__name__) for each in tools]]
    return Agent(ScriptedModel(lambda _: steps[0]), tools, **options)


async def test_calls_are_listed_oldest_first_with_their_parents():
    async with agent_calling(load_order).open() as conn:
        await conn.send(first := ask("chat-1"))
        await anyio.sleep(7)
        await conn.send(ask("chat-2"))
        await anyio.sleep(2)
        topology = conn.scan()
    assert [(c.node, c.name, c.stream_id, c.age, c.state) for c in topology.calls] == [
        ("agent", "agent", "chat-1", 9, "waiting"),
        ("router", "load_order", "chat-1", 9, "running"),
        ("agent", "agent", "chat-2", 2, "waiting"),
        ("router", "load_order", "chat-2", 2, "running"),
    ]
    turn, tool_call = topology.calls[:2]
    assert (turn.call_id, turn.parent) == (first.call_id, None)
    assert (tool_call.parent, tool_call.parent_node) == (first.call_id, "agent")
    line = line_of(load_order)
    assert tool_call.waiting_at == line
    assert {n.name: n.waiting_at for n in topology.nodes if n.waiting_at} == {"router": line}
    finding = topology.findings[0]
    assert finding.message.startswith(f"chat-1 has waited 9.0 s in 'load_order', at {line}.")
    assert (finding.nodes, finding.calls) == (("router",), (tool_call.call_id,))
    assert "secret" not in topology.to_json()
    assert msgspec.convert(json.loads(topology.to_json()), fw.Topology) == topology


async def test_a_forwarded_call_is_told_from_its_parent_by_its_node():
    async with Forwarding(
        name="outer", uses=[Hanging(name="in", max_concurrency=1)]
    ).open() as conn:
        for call_id in "ab":
            await conn.send(fw.ToolCall("secret", call_id=call_id))
        await rest()
        calls = conn.scan().calls
    assert {(c.node, c.call_id, c.parent_node, c.parent, c.state) for c in calls} == {
        ("outer", "a", None, None, "waiting"),
        ("outer", "b", None, None, "waiting"),
        *(("in", c.call_id, "outer", c.call_id, c.state) for c in calls if c.node == "in"),
    }
    assert sorted(c.state for c in calls if c.node == "in") == ["queued", "running"]


@pytest.mark.parametrize("own_connection", [False, True])
async def test_the_blame_follows_a_sub_agent(own_connection):
    expert = agent_calling(load_order, name="expert")

    @tool(uses=[] if own_connection else [expert])
    async def consult(call: fw.Call) -> None:
        await (expert.run("secret") if own_connection else call.connection(expert).call(ask()))

    async with Agent(ScriptedModel(lambda _: fw.ToolCall("consult")), [consult]).open() as conn:
        for stream_id in ("chat-1", "chat-2"):
            await conn.send(ask(stream_id))
            await anyio.sleep(1)
        topology = conn.scan()
    assert topology.findings[0].message.startswith("chat-1 has waited 2.0 s in 'load_order'")
    names = [call.name for call in topology.calls if call.stream_id == "chat-1"]
    assert names == ["agent", "consult", "expert", "load_order"]
    assert [states(topology)[name] for name in ("router", "expert", "router#2")] == [
        "blocked", "blocked", "busy",
    ]  # fmt: skip
    assert "router#3" not in states(topology)


async def test_the_quietest_call_is_blamed_and_not_the_oldest():
    async def report(call: fw.Call) -> None:
        while True:
            await anyio.sleep(1)
            await call.progress()

    async with ToolRouter([report, load_order]).open() as conn:
        await conn.send(fw.ToolCall("report"))
        await anyio.sleep(20)
        await conn.send(fw.ToolCall("load_order", stream_id="chat-2"))
        await anyio.sleep(5)
        assert conn.scan().findings[0].message.startswith("chat-2 has waited 5.0 s")


async def test_time_spent_on_a_call_that_moved_is_no_wait():
    async def slowly(request):
        for _ in range(30):
            await anyio.sleep(1)
            yield "word"

    model = FunctionModel(slowly)

    @tool(uses=[model])
    async def summarise(call: fw.Call) -> None:
        await call.connection(model).call(ask())
        await anyio.sleep_forever()

    async with ToolRouter([summarise]).open() as conn:
        await conn.send(fw.ToolCall("summarise", stream_id="chat-1"))
        await anyio.sleep(32)
        assert conn.scan().findings[0].message.startswith("chat-1 has waited 2.0 s in 'summarise'")


async def test_a_caller_that_is_not_reading_is_blamed_and_not_the_model():
    agent = Agent(FunctionModel(chatty, name="gpt"))
    async with agent.open() as conn, conn.stream(request := ask("chat-3")):
        await anyio.sleep(3)
        topology = conn.scan()
    finding = topology.findings[0]
    assert (finding.nodes, finding.calls) == (("caller", "agent"), (request.call_id,))
    assert finding.message.startswith("chat-3's caller is not reading")
    assert states(topology)["gpt"] == "blocked"
    assert [call.state for call in topology.calls] == ["blocked", "blocked"]


async def test_a_stuck_on_progress_is_the_callers():
    async def on_progress(frame):
        await anyio.sleep_forever()  # here

    async with Agent(FunctionModel(chatty)).open() as conn, anyio.create_task_group() as tasks:
        tasks.start_soon(lambda: conn.call(ask(), on_progress=on_progress))
        await rest()
        finding = conn.scan().findings[0]
        tasks.cancel_scope.cancel()
    assert (finding.nodes, finding.waiting_at) == (("caller", "agent"), line_of(on_progress))


async def test_a_tool_that_does_not_read_its_own_call_is_blamed():
    model = FunctionModel(chatty)

    @tool(uses=[model])
    async def summarise(call: fw.Call) -> None:
        async with call.connection(model).stream(ask()):
            await anyio.sleep_forever()  # here

    async with ToolRouter([summarise]).open() as conn:
        await conn.send(fw.ToolCall("summarise"))
        await rest()
        finding = conn.scan().findings[0]
    assert (finding.nodes, finding.waiting_at) == (("router",), line_of(summarise))


async def test_a_handler_that_ignores_its_cancellation_is_blamed_for_the_queue():
    async def stubborn() -> None:
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(3)  # here

    async with ToolRouter([stubborn, load_order], max_concurrency=1).open() as conn:
        await conn.send(fw.ToolCall("stubborn", timeout=1))
        await conn.send(fw.ToolCall("load_order"))
        await anyio.sleep(2)
        finding = conn.scan().findings[0]
    assert "waited 2.0 s for a slot" in finding.message
    assert finding.waiting_at == line_of(stubborn)


async def test_an_action_of_a_tree_has_its_line():
    async def fetch(board):
        await anyio.sleep_forever()  # here

    async with BehaviourTree(Action(fetch), name="tree").open() as conn:
        await conn.send(fw.ToolCall("tree"))
        await rest()
        assert conn.scan().calls[0].waiting_at == line_of(fetch)


async def in_a_generator():
    async def rows():
        await load_order()
        yield

    await anext(rows(), None)


class Awaitable:
    def __await__(self):
        return load_order().__await__()


async def line_for(wait):
    async def waiting() -> None:
        await wait()

    async with ToolRouter([waiting]).open() as conn:
        await conn.send(fw.ToolCall("waiting"))
        await rest()
        return conn.scan().calls[0].waiting_at


@pytest.mark.parametrize("wait", [in_a_generator, Awaitable])
async def test_the_innermost_line_is_found_through_wrappers(wait):
    assert await line_for(wait) == line_of(load_order)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize(
    "wait",
    [
        lambda: asyncio.create_task(load_order()),
        lambda: asyncio.gather(load_order(), load_order()),
        lambda: asyncio.wait_for(load_order(), 60),
    ],
)
async def test_the_line_is_found_in_an_awaited_task(wait):
    assert await line_for(wait) == line_of(load_order)


def installed(package, source):
    module = types.ModuleType(package)
    exec(
        compile(inspect.cleandoc(source), f"/lib/site-packages/{package}/a.py", "exec"),
        vars(module),
    )
    return module


async def test_an_installed_host_is_user_code_and_its_libraries_are_not(monkeypatch):
    library = "import anyio\nasync def query(): await anyio.sleep_forever()"
    monkeypatch.setitem(sys.modules, "database", installed("database", library))
    shop = installed(
        "shop",
        """
        import database, frameweave.tools
        async def load() -> None:
            await database.query()
        router = frameweave.tools.ToolRouter([load])
        """,
    )
    async with shop.router.open() as conn:
        await conn.send(fw.ToolCall("load"))
        await rest()
        assert conn.scan().calls[0].waiting_at == "/lib/site-packages/shop/a.py:3"


async def test_findings_see_calls_past_those_that_are_listed(monkeypatch):
    async def report(call: fw.Call) -> None:
        while True:
            await call.progress()
            await anyio.sleep(1)

    monkeypatch.setattr(call_tree, "MAX_CALLS", 3)
    async with ToolRouter([report, load_order]).open() as conn:
        for number, name in enumerate(["report"] * 4 + ["load_order"]):
            await conn.send(fw.ToolCall(name, call_id=str(number)))
        await anyio.sleep(5)
        topology = conn.scan()
    assert [call.call_id for call in topology.calls] == ["0", "1", "2"]
    assert (topology.findings[0].calls, topology.nodes[1].pending) == (("4",), 5)


async def test_a_conversations_id_stays_on_one_short_line():
    async with Hanging().open() as conn:
        await conn.send(fw.ToolCall("a", stream_id="a\nb" + "c" * 10_000))
        said = message(conn.scan(), "pending_calls")
    assert said.startswith("a\\nb")
    assert "c" * 100 not in said


async def test_overlapping_work_gives_the_line_of_the_oldest():
    async def embed(frame):
        if frame.text == "secret 0":
            await anyio.sleep(1)
        elif frame.text == "secret 1":
            await anyio.sleep_forever()  # here
        else:
            await anyio.sleep_forever()

    async with (texts(3) | fw.map_async(embed, 2)).stream() as out:
        await anyio.sleep(5)
        topology = out.scan()
    assert topology.nodes[1].waiting_at == topology.findings[0].waiting_at == line_of(embed)


async def test_a_reader_that_has_stopped_has_its_line():
    async def read_one(out):
        await out.receive()
        await anyio.sleep_forever()  # here

    async with texts(1000).stream() as out, anyio.create_task_group() as tasks:
        tasks.start_soon(read_one, out)
        await anyio.sleep(5)
        assert out.scan().findings[0].waiting_at == line_of(read_one)
        tasks.cancel_scope.cancel()


@pytest.mark.parametrize("frames", [0, 2])
async def test_a_generator_that_hangs_after_its_input_has_ended(frames):
    async def summarise(frames):
        gathered = [frame async for frame in frames]
        await anyio.sleep_forever()  # here
        yield gathered

    async with (texts(frames) | fw.stage(summarise)).stream() as out:
        await anyio.sleep(5)
        topology = out.scan()
    assert found(topology, "bottleneck") == [("summarise",)]
    assert "has had all its input, and has gone on for 5.0 s" in message(topology, "bottleneck")
    assert topology.nodes[1].waiting_at == line_of(summarise)


async def test_a_task_group_is_followed_into_its_task():
    async def fan_out() -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(load_order)

    async with ToolRouter([fan_out]).open() as conn:
        await conn.send(fw.ToolCall("fan_out"))
        await rest()
        assert conn.scan().calls[0].waiting_at == line_of(load_order)


async def test_a_wait_in_a_librarys_decorator_gives_the_decorated_function():
    library = {"anyio": anyio}
    retry = "async def retry(): await anyio.sleep_forever()"
    exec(compile(retry, "/lib/site-packages/retrying/core.py", "exec"), library)

    async def flaky() -> None: ...  # here

    async with ToolRouter([functools.wraps(flaky)(library["retry"])]).open() as conn:
        await conn.send(fw.ToolCall("flaky"))
        await rest()
        assert conn.scan().calls[0].waiting_at == line_of(flaky)


async def test_the_text_gives_every_long_wait_with_its_conversations():
    async def charge() -> None:
        await anyio.sleep_forever()  # here

    async with agent_calling(load_order, charge).open() as conn:
        for stream_id in ("chat-1", "chat\n2"):
            await conn.send(ask(stream_id))
            await anyio.sleep(0.25)
        assert "conversations" not in conn.scan().to_text()
        await anyio.sleep(2.5)
        await conn.send(ask("just begun"))
        await anyio.sleep(0.5)
        _, waits, _ = conn.scan().to_text().split("\n\n")
    assert sorted(re.split("  +", row) for row in waits.splitlines()[1:]) == [
        [f"{f.__name__} (2)", "running", "3.5 s", line_of(f), "chat-1, chat\\n2"]
        for f in (charge, load_order)
    ]
