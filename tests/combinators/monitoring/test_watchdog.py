from contextlib import asynccontextmanager

import anyio
import pytest

import frameweave as fw
from frameweave import watchdog
from frameweave.frames import Message, ModelCall, UsageError, WrongTypeError
from frameweave.harness import Agent, FunctionModel
from frameweave.testing import ScriptedModel
from frameweave.tools import ToolRouter, tool
from tests.combinators.topology.parts import Forwarding, Hanging, found, line_of, read, stuck, texts


async def stalls_in(target, seconds):
    scans = []
    async with watchdog(target, timeout=10, on_stall=scans.append):
        await anyio.sleep(seconds)
    return [found(scan, "stall") for scan in scans]


async def test_a_stall_is_reported_once_and_not_early():
    async with (texts(5) | stuck()).stream() as out:
        assert await stalls_in(out, 9) == []
        assert await stalls_in(out, 100) == [[("stuck",)]]


async def test_each_new_stall_is_reported():
    async def halting(frame):
        await anyio.sleep(30)

    async with (texts(2) | fw.map_async(halting) | fw.stamp()).stream() as out:
        assert await stalls_in(out, 100) == [[("halting",)]] * 2


async def test_slow_and_idle_flows_do_not_stall():
    async def slow(frame):
        await anyio.sleep(8)

    async with fw.join(
        [texts(20) | fw.map_async(slow), fw.source(fw.channel()[1])]
    ).stream() as out:
        assert await stalls_in(out, 500) == []


async def test_a_stall_is_seen_while_another_branch_moves():
    async def ticking():
        while True:
            yield fw.Text("a")
            await anyio.sleep(1)

    flow = fw.join([texts(1) | stuck(), fw.source(ticking)])
    async with flow.stream() as out, anyio.create_task_group() as tasks:
        tasks.start_soon(read, out)
        assert await stalls_in(out, 30) == [[("stuck",)]]
        tasks.cancel_scope.cancel()


async def test_a_hung_call_is_logged(caplog):
    outer = Forwarding(name="outer", uses=[Hanging(name="inner")])
    async with outer.open() as conn, watchdog(conn, timeout=10):
        await conn.call(fw.ToolCall("a"), timeout=60)
    (record,) = caplog.records
    assert record.getMessage().startswith("'inner' has not moved for 1")


async def test_a_failing_callback_is_logged_and_the_flow_goes_on(caplog):
    async def on_stall(scan):
        raise OSError("no pager")

    async with (texts(1) | stuck()).stream() as out, watchdog(out, timeout=1, on_stall=on_stall):
        await anyio.sleep(5)
    assert "no pager" in caplog.text


async def test_bad_arguments():
    with pytest.raises(WrongTypeError, match="running flow"):
        await watchdog(texts(1)).__aenter__()
    async with texts(1).stream() as out:
        with pytest.raises(UsageError, match="timeout"):
            await watchdog(out, timeout=0).__aenter__()


async def hang() -> None:
    await anyio.sleep_forever()  # here


async def nap(seconds: float = 1) -> None:
    await anyio.sleep(seconds)


def agent_with(*tools, **options):
    """Its model asks for the tool that the user names, and then answers."""

    def script(request):
        last = request.messages[-1]
        return fw.ToolCall(last.content) if last.role == "user" else "done"

    return Agent(ScriptedModel(script), ToolRouter(tools, **options))


def ask(tool_name, stream_id=None):
    return ModelCall((Message("user", tool_name),), stream_id=stream_id)


@asynccontextmanager
async def watched(duplex):
    """A connection, a task group for its callers, and the stalls that have been reported."""
    stalls = []

    def on_stall(scan):
        stalls.extend(finding for finding in scan.findings if finding.kind == "stall")

    async with (
        duplex.open() as conn,
        watchdog(conn, timeout=10, on_stall=on_stall),
        anyio.create_task_group() as tasks,
    ):
        yield conn, tasks, stalls
        tasks.cancel_scope.cancel()


async def test_each_stuck_call_is_reported_once_while_others_move():
    async with watched(agent_with(hang, nap)) as (conn, tasks, stalls):
        for second in range(100):
            if second in (0, 40):
                tasks.start_soon(conn.call, ask("hang", f"chat-{second}"))
            await conn.call(ask("nap"))
            assert len(stalls) <= (second >= 9) + (second >= 49)
    assert [stall.message.split()[0] for stall in stalls] == ["chat-0", "chat-40"]
    assert {(stall.nodes, stall.waiting_at) for stall in stalls} == {(("router",), line_of(hang))}


async def test_calls_that_stick_together_and_those_queued_behind_them_are_one_report():
    async with watched(agent_with(hang, max_concurrency=20)) as (conn, tasks, stalls):
        for number in range(50):
            tasks.start_soon(conn.call, ask("hang", f"chat-{number}"))
        await anyio.sleep(100)
    (stall,) = stalls
    assert len(stall.calls) == 20
    assert "The same goes for 19 more calls (chat-" in stall.message


async def test_a_long_queue_that_moves_is_no_stall():
    async with watched(agent_with(nap, max_concurrency=1)) as (conn, tasks, stalls):
        for _ in range(60):
            tasks.start_soon(conn.call, ask("nap"))
        await anyio.sleep(100)
    assert stalls == []


async def test_a_call_is_stuck_again_only_after_it_has_moved():
    async def halting(call: fw.Call) -> None:
        for pause in (8, 8, 8, 30, 8, 30):
            await anyio.sleep(pause)
            await call.progress()

    async with watched(ToolRouter([halting])) as (conn, _, stalls):
        await conn.call(fw.ToolCall("halting"))
    assert len(stalls) == 2


async def test_a_sub_agent_that_streams_keeps_its_silent_parents_alive():
    async def slowly(request):
        for _ in range(5):
            await anyio.sleep(7)
            yield "word"

    expert = Agent(FunctionModel(slowly))

    async def consult() -> None:
        for _ in range(3):
            await expert.run("hi")
            await anyio.sleep(1)

    async with watched(agent_with(consult)) as (conn, _, stalls):
        (await conn.call(ask("consult"))).unwrap()
    assert stalls == []


@pytest.mark.parametrize(("inner", "blamed"), [("hang", "inner"), ("nap", "router")])
async def test_a_parent_is_blamed_only_if_its_calls_come_and_go(inner, blamed):
    router = ToolRouter([hang, nap], name="inner")

    @tool(uses=[router])
    async def poll(call: fw.Call) -> None:
        await anyio.sleep(6)
        while True:
            await call.connection(router).call(fw.ToolCall(inner))

    async with watched(agent_with(poll)) as (conn, tasks, stalls):
        tasks.start_soon(conn.call, ask("poll"))
        await anyio.sleep(100)
    assert [stall.nodes for stall in stalls] == [(blamed,)]


async def test_calls_that_hold_every_slot_while_they_wait_for_one():
    async def again() -> None:
        await conn.call(fw.ToolCall("again"))

    async with watched(ToolRouter([again], max_concurrency=2)) as (conn, tasks, stalls):
        tasks.start_soon(conn.call, fw.ToolCall("again", stream_id="chat-1"))
        await anyio.sleep(100)
    (stall,) = stalls
    assert "for a slot in 'router'" in stall.message


@pytest.mark.parametrize(("pause", "blamed"), [(8, []), (1000, [("caller", "agent")])])
async def test_a_slow_reader_is_no_stall_and_a_stopped_one_is(pause, blamed):
    async def chatty(request):
        for _ in range(400):
            yield "word "

    agent = Agent(FunctionModel(chatty))
    async with watched(agent) as (conn, _, stalls), conn.stream(ask("hi")) as frames:
        with anyio.move_on_after(100):
            await read(frames, pause)
    assert [stall.nodes for stall in stalls] == blamed


async def test_a_stuck_call_in_a_flow_is_reported_once():
    calls = [fw.ToolCall("hang"), *(fw.ToolCall("nap") for _ in range(50))]
    flow = fw.source(calls) | ToolRouter([hang, nap], max_concurrency=2)
    async with flow.stream() as out, anyio.create_task_group() as tasks:
        tasks.start_soon(read, out)
        assert await stalls_in(out, 100) == [[("router",)]]
        tasks.cancel_scope.cancel()


async def test_one_stuck_frame_is_seen_while_its_stage_moves():
    async def embed(frame):
        await anyio.sleep(1000 if frame.text == "secret 0" else 1)

    async with (texts(200) | fw.map_async(embed, 2, ordered=False)).stream() as out:
        assert await stalls_in(out, 100) == [[("embed",)]]
