"""Everything a router promises, tested through a router."""

import asyncio

import anyio
import pytest

from frameweave.combinators import Call, Duplex, source
from frameweave.frames import (
    Abort,
    CallError,
    Cancel,
    Describe,
    Progress,
    Text,
    Tick,
    ToolCall,
    ToolResult,
    TreeQuery,
    UsageError,
    WrongTypeError,
)
from frameweave.tools import ToolRouter, tool


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def wait(label, **options):
    return ToolCall("wait", {"label": label}, call_id=label, **options)


async def outcomes(conn, count):
    """The next final replies: for each call its error code, or else its value."""
    replies = []
    while len(replies) < count:
        if isinstance(frame := await conn.receive(), ToolResult):
            replies.append((frame.call_id, frame.error.code if frame.error else frame.value))
    assert len(dict(replies)) == count
    return dict(replies)


async def test_each_of_many_callers_gets_its_own_answer():
    def negate(a: int):
        return -a

    calls = [ToolCall("add", {"a": n, "b": 1}, stream_id=str(n)) for n in range(100)]
    calls += [ToolCall("negate", {"a": n}) for n in range(100)]
    async with ToolRouter([add, tool(negate)], max_concurrency=7).open() as conn:
        results = await asyncio.gather(*map(conn.call, calls))
    assert [r.value for r in results] == [*range(1, 101), *range(0, -100, -1)]
    assert [(r.call_id, r.stream_id) for r in results] == [(c.call_id, c.stream_id) for c in calls]


async def test_a_router_is_a_stage():
    frames = [Text("passes"), ToolCall("plus", {"a": 1, "b": 2})]
    text, result = await (source(frames) | ToolRouter({"plus": add})).collect()
    assert (text, result.value) == (frames[0], 3)


async def test_an_unknown_tool_is_answered_with_what_could_be_called():
    router = ToolRouter({f"tool_{n}": add for n in range(21)} | {"multiply": add})
    async with router.open() as conn:
        near = (await conn.call(ToolCall("multipy"))).error
        far = (await conn.call(ToolCall("z" * 100_000))).error
    assert near.code == far.code == "unknown_tool"
    assert near.message.endswith("Did you mean 'multiply'?")
    assert far.message.endswith("tool_19, ...")
    assert len(far.message) < 500


async def test_a_failing_tool_fails_only_its_call():
    async def crash():
        raise KeyError("k")

    async def decline():
        raise CallError("not_found", "no such order", retryable=True)

    async with ToolRouter([crash, decline, add]).open() as conn:
        crashed = (await conn.call(ToolCall("crash"))).error
        declined = (await conn.call(ToolCall("decline"))).error
        assert (await conn.call(ToolCall("add", {"a": 1, "b": 1}))).value == 2
    assert (crashed.code, crashed.message) == ("tool_error", "KeyError: 'k'")
    assert (declined.code, declined.retryable) == ("not_found", True)


async def test_calls_past_the_limit_wait_in_order_and_past_the_queue_are_busy(gate):
    async with ToolRouter([gate.wait], max_concurrency=2, max_queue=2).open() as conn:
        for label in "abcde":
            await conn.send(wait(label))
        assert await outcomes(conn, 1) == {"e": "busy"}
        await anyio.wait_all_tasks_blocked()
        assert gate.started == ["a", "b"]
        gate.opened.set()
        assert await outcomes(conn, 4) == {label: label for label in "abcd"}
    assert gate.started == list("abcd")


async def test_the_busy_policy_has_no_queue(gate):
    async with ToolRouter([gate.wait], max_concurrency=1, policy="busy").open() as conn:
        await conn.send(wait("a"))
        assert (await conn.call(wait("b"))).error.code == "busy"


async def test_the_routers_timeout_counts_from_each_start(gate):
    async with ToolRouter([gate.wait], max_concurrency=1, timeout=0.02).open() as conn:
        results = await asyncio.gather(*(conn.call(wait(label)) for label in "abc"))
    assert [result.error.code for result in results] == ["timeout"] * 3
    assert gate.started == gate.stopped == list("abc")


async def test_a_calls_deadline_includes_its_wait(gate):
    async with ToolRouter([gate.wait], max_concurrency=1).open() as conn:
        await conn.send(wait("a"))
        assert (await conn.call(wait("b", timeout=0.01))).error.code == "timeout"
        assert (await conn.call(wait("c"), timeout=0.01)).error.code == "timeout"
        gate.opened.set()
        assert await outcomes(conn, 1) == {"a": "a"}
    assert gate.started == ["a"]


async def test_progress_comes_before_the_result_and_need_not_be_read():
    async def count(to: int, call: Call):
        for n in range(to):
            await call.progress("counting", done=n + 1, total=to)
        return to

    router = ToolRouter([count])
    *steps, result = await (source([ToolCall("count", {"to": 2})]) | router).collect()
    assert [(type(p), p.call_id, p.done, p.total) for p in steps] == [
        (Progress, result.call_id, 1, 2),
        (Progress, result.call_id, 2, 2),
    ]
    async with router.open() as conn:
        assert (await conn.call(ToolCall("count", {"to": 2000}))).value == 2000


async def test_each_way_to_cancel_stops_one_tool(gate):
    async with ToolRouter([gate.wait]).open() as conn:
        for label in "abc":
            await conn.send(wait(label))
        caller = asyncio.create_task(conn.call(wait("d")))
        await gate.until(started=4)
        await conn.send(Cancel("a"))
        conn.cancel("b")
        caller.cancel()
        await gate.until(stopped=3)
        gate.opened.set()
        assert await outcomes(conn, 3) == {"a": "cancelled", "b": "cancelled", "c": "c"}
    assert sorted(gate.stopped) == ["a", "b", "d"]


async def test_a_cancel_that_overtakes_its_call_still_ends_it_once(gate):
    replies = await (source([Cancel("a"), wait("a")]) | ToolRouter([gate.wait])).collect()
    assert [r.error.code for r in replies if isinstance(r, ToolResult)] == ["cancelled"]
    assert gate.started == []


async def test_the_queued_tool_of_an_interrupted_turn_does_not_run(gate):
    async with ToolRouter([gate.wait], max_concurrency=1).open() as conn:
        for label, turn in [("running", "x"), ("queued", "x"), ("other", "y")]:
            await conn.send(wait(label, stream_id=turn))
        await gate.until(started=1)
        await conn.send(Abort(stream_id="x"))
        assert await outcomes(conn, 2) == {"running": "aborted", "queued": "aborted"}
        await gate.until(started=2)
        await conn.send(Abort())
        assert await outcomes(conn, 1) == {"other": "aborted"}
        gate.opened.set()
        assert (await conn.call(wait("later"))).value == "later"
    assert gate.started == ["running", "other", "later"]


async def test_a_call_id_in_use_is_refused(gate):
    async with ToolRouter([gate.wait]).open() as conn:
        await conn.send(wait("a"))
        assert "still in use" in (await conn.call(wait("a"))).error.message


async def test_a_full_router_still_describes_itself(gate):
    router = ToolRouter([gate.wait, add], name="kit", max_concurrency=1, policy="busy")
    async with router.open() as conn:
        await conn.send(wait("a"))
        described = (await conn.call(Describe())).unwrap()
    assert described == router.describe()
    assert (described.name, described.accepts) == ("kit", ("TOOL_CALL",))
    assert [spec.name for spec in described.tools] == ["wait", "add"]


def test_a_router_is_idempotent_only_if_every_tool_is():
    safe = tool(add, name="safe", idempotent=True)
    assert ToolRouter([safe]).describe().idempotent
    assert not ToolRouter([safe, add]).describe().idempotent


async def test_closing_lets_calls_finish_and_takes_no_new_ones(gate):
    async with ToolRouter([gate.wait], max_concurrency=1).open() as conn:
        await conn.send(wait("a"))
        await conn.send(wait("b"))
        closing = asyncio.create_task(conn.aclose(drain=60))
        await anyio.wait_all_tasks_blocked()
        assert (await conn.call(wait("late"))).error.code == "closed"
        gate.opened.set()
        await closing
        assert await outcomes(conn, 2) == {"a": "a", "b": "b"}


async def test_calls_left_at_the_drain_deadline_are_closed(gate):
    before = asyncio.all_tasks()
    async with ToolRouter([gate.wait], max_concurrency=1).open(drain=0.01) as conn:
        await conn.send(wait("a"))
        await conn.send(wait("b"))
        await gate.until(started=1)
    assert await outcomes(conn, 2) == {"a": "closed", "b": "closed"}
    assert gate.started == gate.stopped == ["a"]
    assert asyncio.all_tasks() == before


async def test_a_mounted_router_keeps_its_limits_and_passes_progress_and_cancels(gate):
    inner = ToolRouter([gate.wait], name="inner", max_concurrency=1, policy="busy")
    async with ToolRouter([inner, add], name="outer").open() as conn:
        await conn.send(wait("a"))
        assert (await conn.receive()).message == "waiting"
        assert (await conn.call(wait("b"))).error.code == "busy"
        assert (await conn.call(ToolCall("add", {"a": 1, "b": 1}))).value == 2
        assert ("outer", "inner") in [(edge.source, edge.target) for edge in conn.scan().edges]
        conn.cancel("a")
        await gate.until(stopped=1)


class Stepper(Duplex):
    accepts = (ToolCall,)

    async def handle(self, request, call):
        await call.progress("ready")
        await call.tick()
        return request.arguments


async def test_a_duplex_that_lists_no_tools_is_one_and_gets_ticks():
    async with ToolRouter([Stepper(name="step")]).open() as conn:
        await conn.send(ToolCall("step", {"any": "thing"}, call_id="a"))
        await conn.receive()
        await conn.send(Tick())
        with anyio.fail_after(10):
            assert await outcomes(conn, 1) == {"a": {"any": "thing"}}


async def test_a_tool_reaches_the_duplexes_it_uses():
    adder = ToolRouter([add], name="adder")

    @tool(uses=[adder])
    async def double(n: int, call: Call):
        return await call.connection(adder).call(ToolCall("add", {"a": n, "b": n}))

    async with ToolRouter([double]).open() as conn:
        assert (await conn.call(ToolCall("double", {"n": 4}))).value == 8
        assert (await conn.call(ToolCall("add"))).error.code == "unknown_tool"
        assert "adder" in [node.name for node in conn.scan().nodes]


def test_mistakes_in_making_a_router_fail_early():
    class Trees(Duplex):
        accepts = (TreeQuery,)

    with pytest.raises(UsageError, match="two tools named 'add'"):
        ToolRouter([add, ToolRouter([add])])
    with pytest.raises(UsageError, match="max_concurrency"):
        ToolRouter([add], max_concurrency=0)
    with pytest.raises(WrongTypeError, match="a list of tools"):
        ToolRouter(add)
    with pytest.raises(WrongTypeError, match="must be a function"):
        ToolRouter([3])
    with pytest.raises(WrongTypeError, match="does not take TOOL_CALL"):
        ToolRouter([Trees()])


async def test_an_error_group_names_its_first_different_causes():
    async def fetch():
        inner = ExceptionGroup("mirrors", [OSError(f"mirror {n // 2}") for n in range(20)])
        raise ExceptionGroup("all", [KeyError("a"), inner])

    async with ToolRouter([fetch]).open() as conn:
        message = (await conn.call(ToolCall("fetch"))).error.message
    mirrors = "; ".join(f"OSError: mirror {n}" for n in range(4))
    assert message.endswith(f": KeyError: 'a'; {mirrors}; ...")
