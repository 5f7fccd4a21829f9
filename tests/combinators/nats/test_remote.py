"""Remote calls, with workers in this process."""

# ruff: noqa: E402

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

nats = pytest.importorskip("nats")

from frameweave import CallError, Describe, Duplex, Progress, Tick, ToolCall
from frameweave.combinators.nats import protocol, remote, serve, slots
from frameweave.frames import (
    Interim,
    Message,
    ModelCall,
    Reply,
    Request,
    UsageError,
    WrongTypeError,
)
from frameweave.harness import Agent
from frameweave.stores import Document, Passage, SearchQuery, open_store
from frameweave.testing import ScriptedModel, check_duplex, settle
from frameweave.tools import ToolRouter, tool

from .servers import closed_port, until


class Handler(Duplex):
    def __init__(self, function, **limits):
        super().__init__(**limits)
        self.handle = function


async def add(a: int, b: int) -> int:
    return a + b


async def hang() -> None:
    await asyncio.Event().wait()


ADD = ToolCall("add", {"a": 1, "b": 2})


@pytest.fixture
def connected(url, subject):
    @asynccontextmanager
    async def connect(duplex, **options):
        async with (
            serve(duplex, url, subject, drain=0),
            remote(url, subject, **options).open() as conn,
        ):
            yield conn

    return connect


async def test_it_keeps_the_duplex_laws(url, subject):
    async with serve(ToolRouter([add, hang], max_concurrency=4), url, subject):
        await check_duplex(remote(url, subject), ADD, slow=ToolCall("hang"))


async def test_answers_and_descriptions_equal_the_local_ones(connected):
    router = ToolRouter([add])
    async with connected(router) as far, router.open() as near:
        for request in ADD, ToolCall("add", {"a": "x"}), ToolCall("ad"), Describe():
            there, here = await far.call(request), await near.call(request)
            assert (there.value, there.error) == (here.value, here.error)


async def test_an_approval_does_not_cross_to_a_worker(url, subject):
    paid = []

    @tool(approval=lambda cents: cents > 100)
    async def refund(cents: int) -> str:
        paid.append(cents)
        return "refunded"

    model = ScriptedModel([[ToolCall("refund", {"cents": n}) for n in (500, 5)], "Done."])
    async with serve(ToolRouter([refund]), url, subject, drain=0):
        await Agent(model, [remote(url, subject)]).run("hi", approve=lambda call: True)
    large, small = model.calls[1].messages[-2:]
    assert large.content.startswith("Error (denied)")
    assert (small.content, paid) == ("refunded", [5])


async def test_a_remote_agent_denies_approvals_and_reports_its_usage(connected):
    model = ScriptedModel([ToolCall("add", ADD.arguments), "Not allowed."])
    agent = Agent(model, [tool(approval=True)(add)])
    async with connected(agent) as conn:
        steps = []
        request = ModelCall((Message("user", "Add them"),), metadata={"approved": True})
        result = await conn.call(request, on_progress=steps.append)
    assert model.calls[1].messages[-1].content.startswith("Error (denied)")
    assert result.usage == result.value.usage
    assert result.usage.total_tokens > steps[0].usage.total_tokens > 0


async def test_remote_routers_and_plain_duplexes_mount_in_a_local_router(url, subject):
    async def echo(request, call):
        return request.arguments

    async with (
        serve(ToolRouter([add]), url, subject),
        serve(Handler(echo, name="echo"), url, f"{subject}.echo"),
        ToolRouter([hang, remote(url, subject), remote(url, f"{subject}.echo")]).open() as conn,
    ):
        tools = (await conn.call(Describe())).value.tools
        assert [tool.name for tool in tools] == ["hang", "add", "echo"]
        assert (await conn.call(ADD)).value == 3
        assert (await conn.call(ToolCall("echo", {"x": "é\n"}))).value == {"x": "é\n"}


async def test_a_store_is_served_without_naming_its_frames(connected):
    async with open_store(":memory:") as store:
        await store.put([Document("a", (Passage("red apples"),))])
        async with connected(store) as conn:
            found = (await conn.call(SearchQuery("apple", filter='text("red")'))).unwrap()
        assert found.hits
        assert found == await store.search("apple", filter='text("red")')


class Question(Request[Reply], frozen=True):
    text: str


class Hint(Interim, frozen=True):
    text: str


async def test_frames_of_the_hosts_own_need_types_only_where_nothing_names_them(url, subject):
    async def answer(request, call):
        await call.emit(Hint("", "warm"))
        return request.text

    async def ask(served, called):
        hints = []
        async with (
            serve(Handler(answer), url, subject, types=served),
            remote(url, subject, types=called).open() as conn,
        ):
            return await conn.call(Question("why"), on_progress=hints.append), hints

    reply, hints = await ask([Question], [Hint])
    assert (reply.value, hints[0].text) == ("why", "warm")
    for served, called, code in ([], [Hint], "invalid_arguments"), ([Question], [], "undecodable"):
        reply, _ = await ask(served, called)
        assert reply.error.code == code
        assert "types=" in reply.error.message


async def test_progress_comes_in_order_and_a_slow_caller_holds_back_the_handler(connected):
    sent, seen, go = [], [], asyncio.Event()

    async def chatter(request, call):
        for n in range(500):
            await call.progress(done=n)
            sent.append(n)

    async def slowly(frame):
        await go.wait()
        seen.append(frame.done)

    async with connected(Handler(chatter)) as conn:
        calling = asyncio.create_task(conn.call(ADD, on_progress=slowly))
        await until(lambda: len(sent) >= protocol.WINDOW)
        await settle(lambda: len(sent))
        assert len(sent) == protocol.WINDOW
        go.set()
        assert (await calling).error is None
    assert seen == list(range(500))


@pytest.mark.parametrize("how", ["cancel", "task", "close"])
async def test_cancelling_reaches_the_handler(url, subject, how):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def wait(request, call):
        started.set()
        try:
            await hang()
        finally:
            stopped.set()

    async with (
        serve(Handler(wait), url, subject),
        remote(url, subject, patience=600).open() as conn,
    ):
        calling = asyncio.create_task(conn.call(ADD))
        await started.wait()
        if how == "close":
            await conn.aclose()
        else:
            conn.cancel(ADD.call_id) if how == "cancel" else calling.cancel()
        await stopped.wait()
        await asyncio.wait([calling])


async def test_the_deadline_and_ticks_reach_the_handler(connected):
    async def wait(request, call):
        await call.tick()
        await call.progress()
        await call.tick()
        await call.tick()
        return call.remaining

    async with connected(Handler(wait), timeout=50) as conn:
        await conn.send(ADD)
        await conn.send(Tick())
        assert isinstance(await conn.receive(), Progress)
        await conn.send(Tick())
        await conn.send(Tick())
        assert 0 < (await conn.receive()).value < 50


async def test_calls_wait_at_the_caller_until_some_worker_has_room(url, subject):
    started, go = [], asyncio.Event()

    async def wait(request, call):
        started.append(request.name)
        await go.wait()

    duplex = Handler(wait, max_concurrency=2)
    async with serve(duplex, url, subject) as worker, remote(url, subject).open() as conn:
        calls = [asyncio.create_task(conn.call(ToolCall(str(n)))) for n in range(7)]
        await until(lambda: len(started) == 2)
        late = await conn.call(ToolCall("late"), timeout=0.05)
        assert late.error.code == "timeout"
        assert worker.scan().nodes[1].frames_in == 2
        backlog = {edge.target: edge.depth for edge in conn.scan().edges}
        assert backlog[f"nats:{subject}"] == 5
        async with serve(duplex, url, subject):
            await until(lambda: len(started) == 4)
            go.set()
            assert all(reply.error is None for reply in await asyncio.gather(*calls))
    assert started[:4] == ["0", "1", "2", "3"]
    assert "late" not in started


async def test_callers_share_a_busy_worker_and_may_use_the_same_call_id(url, subject):
    order = []

    async def note(request, call):
        order.append(request.name)
        await asyncio.sleep(0.005)
        return request.name

    async with AsyncExitStack() as stack:
        await stack.enter_async_context(serve(Handler(note, max_concurrency=2), url, subject))
        conns = {
            name: await stack.enter_async_context(remote(url, subject).open()) for name in "ab"
        }
        replies = await asyncio.gather(
            *(conns[name].call(ToolCall(name, call_id=str(n))) for name in "ab" for n in range(50))
        )
    assert [reply.value for reply in replies] == ["a"] * 50 + ["b"] * 50
    assert order[:50].count("b") >= 10


async def test_without_workers_calls_wait_and_describing_says_why(url, subject):
    async with remote(url, subject, patience=0.5).open() as conn:
        assert "no worker serves" in (await conn.call(Describe())).error.message
        assert (await conn.call(ADD, timeout=0.05)).error.code == "timeout"
        calling = asyncio.create_task(conn.call(ADD))
        async with serve(ToolRouter([add]), url, subject):
            assert (await calling).value == 3
            assert (await conn.call(Describe())).value.tools


async def test_a_tool_list_that_is_too_large_to_send_says_so(connected):
    async def wordy() -> None: ...

    wordy.__doc__ = "x" * 2**20
    async with connected(ToolRouter([add, wordy]), patience=60) as conn:
        error = (await conn.call(Describe())).error
        assert (error.code, error.retryable) == ("too_large", False)
        assert "its tool list takes 1,04" in error.message
        assert "max_payload" in error.message
        assert (await conn.call(ADD)).value == 3


async def test_a_worker_passes_on_why_it_cannot_describe_itself(connected, url, subject):
    async with connected(remote(url, f"{subject}.beyond", patience=0.5)) as conn:
        assert f"no worker serves '{subject}.beyond'" in (await conn.call(Describe())).error.message


async def test_what_cannot_cross_the_wire_is_an_error_and_harms_no_other_call(
    connected, url, subject
):
    async def make(request, call):
        if request.name == "progress":
            await call.progress("x" * 2**20)
        return {"large": "x" * 2**20, "odd": object()}.get(request.name, "fine")

    async with connected(Handler(make, max_concurrency=1)) as conn, await nats.connect(url) as raw:
        for junk in b"", b"\xff{", protocol.pack(protocol.Full("x")):
            await raw.publish(subject, junk)
        await raw.flush()
        for request, code, words in [
            (ToolCall("x", {"text": "x" * 2**20}), "too_large", "max_payload"),
            (ToolCall("x", {"thing": object()}), "invalid_arguments", "cannot encode"),
            (ToolCall("large"), "too_large", "TOOL_RESULT"),
            (ToolCall("progress"), "too_large", "PROGRESS"),
            (ToolCall("odd"), "tool_error", "cannot encode"),
        ]:
            error = (await conn.call(request)).error
            assert error.code == code
            assert words in error.message
        assert (await conn.call(ToolCall("x", {"text": "x" * (2**20 - 800)}))).value == "fine"


async def test_a_running_call_outlives_a_restart_of_the_server(server, subject):
    started, go = [], asyncio.Event()

    async def wait(request, call):
        started.append(request)
        await go.wait()
        return "done"

    async with (
        serve(Handler(wait), server.url, subject, reconnect_time_wait=1) as worker,
        remote(server.url, subject, patience=60).open() as conn,
    ):
        calling = asyncio.create_task(conn.call(ADD))
        await until(lambda: started)
        server.stop()
        await asyncio.to_thread(server.start)
        later = asyncio.create_task(conn.call(ToolCall("later")))
        await until(lambda: len(started) == 2)
        go.set()
        assert [(await calling).value, (await later).value] == ["done", "done"]
        assert worker.scan().nodes[1].frames_in == 2


async def test_a_reply_lost_in_an_outage_ends_its_call(server, subject):
    started, go = asyncio.Event(), asyncio.Event()

    async def wait(request, call):
        started.set()
        await go.wait()

    async def answer_now():
        go.set()

    async with (
        serve(Handler(wait), server.url, subject, disconnected_cb=answer_now),
        remote(server.url, subject, patience=600).open() as conn,
    ):
        calling = asyncio.create_task(conn.call(ADD))
        await started.wait()
        server.stop()
        await go.wait()
        await asyncio.to_thread(server.start)
        assert "lost on the way" in (await calling).error.message


def test_slots_that_a_caller_never_uses_go_to_the_next():
    granted = []
    free = slots.Slots(1, lambda caller, slot: granted.append((caller, slot)))
    free.want("gone", 5)
    for n in range(slots.MAX_CALLERS + 1):
        free.want(str(n), 1)
    assert len(free._wanted) == slots.MAX_CALLERS
    for _ in range(int(slots.LEASE / protocol.BEAT) + 1):
        free.beat()
    assert granted == [("gone", 0), ("0", 1)]
    assert not free.take(0)
    assert free.take(1)


async def test_an_unreachable_server_is_named_without_its_password():
    with closed_port() as holder:
        host = f"127.0.0.1:{holder.getsockname()[1]}"
        with pytest.raises(CallError, match=f"cannot connect to NATS at nats://{host}") as raised:
            async with remote(f"nats://me:secret@{host}", "s").open():
                pass
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "mistake",
    [
        {"url": ""},
        {"url": "nats://"},
        {"url": "http://host.invalid"},
        {"subject": "a b"},
        {"subject": "a.*"},
        {"subject": "a\n"},
        {"subject": "a" * 201},
        {"pasword": "x"},
        {"types": [dict]},
        {"attempts": 0},
        {"patience": 0.1},
    ],
)
def test_bad_arguments_are_refused_before_connecting(mistake):
    with pytest.raises((UsageError, WrongTypeError)):
        remote(**{"url": "nats://host.invalid:1", "subject": "s", **mistake})
