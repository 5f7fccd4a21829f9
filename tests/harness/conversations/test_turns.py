"""Sending, and what is stored."""

import asyncio
from dataclasses import dataclass

import pytest

from frameweave import Call
from frameweave.frames import (
    CallError,
    Completion,
    Delta,
    EncodeError,
    InputError,
    Media,
    Message,
    ToolCall,
    Usage,
    UsageError,
    WrongTypeError,
)
from frameweave.harness import Agent, Conversations, FallbackModel, FunctionModel, TurnStarted
from frameweave.stores import open_store
from frameweave.stores.backends.journal_protocol import PAGE_BYTES, Change, Query, Row
from frameweave.testing import ScriptedModel
from frameweave.tools import tool

from .parts import eventually, followed, refused, said

pytestmark = pytest.mark.anyio


@dataclass
class Ticket:
    cents: int


async def test_a_conversation_goes_on_in_another_process(shop, store):
    async with shop.open(store) as chats:
        turn = await chats.get("c").send("lookup", context="Ada")
    assert (turn.status, turn.content) == ("done", "order of Ada")
    async with shop.open(store) as chats:
        assert await chats.get("c").turn() == turn
        await chats.get("c").send("thanks")
        stored = await chats.get("c").messages()
    assert [m.content for m in stored][:5] == ["lookup", "", *["order of Ada"] * 2, "thanks"]
    assert shop.requests[-1].messages == stored[:-1]


async def test_stored_messages_lose_nothing(store):
    picture = Media("image/png", bytes(range(256)))
    state = {"anthropic": [{"type": "thinking", "thinking": "hm", "signature": "c2ln\0"}]}
    arguments = {"n": 2**70, "x": 1.5, "text": "nul \0 ' \" \\ 字 🙂"}
    calls = ToolCall("draw", {}, call_id="a"), ToolCall("missing", arguments, call_id="b")
    first = Completion("Wait", "hm", calls, state=state)
    model = ScriptedModel([first, "Here", "Again"])
    agent = Agent(model, {"draw": lambda: picture})
    async with Conversations(agent, store).open() as chats:
        chat = chats.get("'; -- \0 字", tenant="t\0")
        await chat.send("Draw \0 this", picture, Media("application/pdf", url="https://a.test/b"))
        await chat.send("More", id="\0'")
    live, loaded = model.calls[1].messages, model.calls[2].messages
    assert loaded[:4] == live
    assert (loaded[1].state, loaded[1].reasoning) == (state, "hm")
    assert loaded[1].tool_calls[1].arguments == arguments
    assert loaded[0].media[0].data == loaded[2].media[0].data == picture.data
    assert loaded[3].is_error


async def test_half_a_surrogate_pair_does_not_cost_a_tool_its_result(memory):
    model = ScriptedModel([ToolCall("name", {}), "Done"])
    agent = Agent(model, {"name": lambda: "file\udc80.txt"})
    async with Conversations(agent, memory).open() as chats:
        assert (await chats.get("c").send("Which?")).status == "done"
        assert (await said(chats.get("c")))[2].startswith("file")


async def test_a_message_too_large_to_store(memory, monkeypatch):
    monkeypatch.setattr("frameweave.harness.conversations.entries.MAX_BYTES", 1000)
    model = ScriptedModel([[ToolCall("dump", {}), ToolCall("dump", {})], "Next"])
    async with Conversations(Agent(model, {"dump": lambda: "x" * 1000}), memory).open() as chats:
        chat = chats.get("c")
        with pytest.raises(EncodeError, match="1,000 bytes"):
            await chat.send("x" * 1000)
        assert await chats.list() == []
        turn = await chat.send("Dump")
        assert (turn.status, turn.error.code) == ("failed", "too_large")
        assert (await chat.send("Go on")).content == "Next"


async def test_the_context_is_never_stored(shop, tmp_path):
    async with open_store(tmp_path / "c.db") as store, shop.open(store) as chats:
        await chats.get("c").send("the question", context="the secret")
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"the question" in stored
    assert b"the secret" not in stored


async def test_a_stored_turn_has_its_typed_output(memory):
    billing = Agent(
        ScriptedModel(["no JSON", '{"cents": 5}', '{"cents": 6}']), name="billing", output=Ticket
    )
    agent = Agent(ScriptedModel([ToolCall("transfer_to_billing", {})]), handoffs=[billing])
    async with Conversations(agent, memory, history=1).open() as chats:
        chat = chats.get("c")
        turn = await chat.send("Pay", id="m")
        assert turn.output == Ticket(5)
        assert await chat.send("Pay", id="m") == await chat.turn() == turn
        assert (await followed(chat))[-1].turn == turn
        # The hand-off is no longer among the messages that are loaded.
        assert (await chat.send("More")).output == Ticket(6)

    async with Conversations(Agent(ScriptedModel([]), output=int), memory).open() as chats:
        assert (await chats.get("c").turn("m")).output == {"cents": 5}


async def test_a_failed_turn_keeps_its_error_text_and_usage(store):
    async def model(request):
        if len(request.messages) == 1:
            yield Completion(tool_calls=(ToolCall("x", {}, call_id="a"),), usage=Usage(7, 3))
        elif request.messages[-1].role == "tool":
            yield "Half an ans"
            raise CallError("rate_limited", "slow down", True)
        else:
            yield "Better"

    async with Conversations(Agent(FunctionModel(model)), store).open() as chats:
        chat = chats.get("c")
        turn = await chat.send("Go")
        assert (turn.status, turn.error.code) == ("failed", "rate_limited")
        assert (turn.content, turn.usage.input_tokens) == ("Half an ans", 7)
        assert await chat.turn() == await chat.resume() == turn
        assert (await said(chat))[-1] == "Half an ans"
        assert (await chat.send("Again")).content == "Better"


async def test_usage_counts_each_call_once_across_a_pause(memory):
    def costing(tokens, *calls):
        return Completion("" if calls else "Done", tool_calls=calls, usage=Usage(tokens, 0))

    @tool(approval=True)
    def refund() -> str:
        return "refunded"

    async def summarise() -> str:
        return (await Agent(ScriptedModel([costing(10_000)])).run("Sum up")).content

    expert = Agent(ScriptedModel([costing(10, ToolCall("refund", {})), costing(100)]), [refund])
    calls = ToolCall("ask", {"prompt": "Help"}), ToolCall("summarise", {})
    model = ScriptedModel([costing(1, *calls), costing(1000)])
    agent = Agent(model, [expert.as_tool("ask"), summarise])
    async with Conversations(agent, memory).open() as chats:
        chat = chats.get("c")
        paused = await chat.send("Go")
        assert paused.usage.input_tokens == 10_011
        done = await chat.resume(approve={paused.approvals[0].call_id: True})
        assert done.usage.input_tokens == 11_111
        steps = await chat.transcript()
        assert [s.usage.input_tokens for s in steps if s.usage] == [1, 10_000, 110, 1000]


async def test_a_second_send_is_refused_while_a_turn_runs(shop, store):
    async with shop.open(store) as here, shop.open(store) as there:
        assert (await here.get("c").send("ship", wait=False)).status == "running"
        for chats in here, there:
            with refused("busy"):
                await chats.get("c").send("hello")
        shop.gate.opened.set()
        assert (await there.get("c").resume()).content == "shipped"
        assert await said(here.get("c")) == ["ship", "", "shipped", "shipped"]


async def test_a_repeated_send_is_one_turn(shop, store):
    async with shop.open(store) as here, shop.open(store) as there:
        sends = [chats.get("c").send("ship", id="m") for chats in (here, there, here, there)]
        together = asyncio.gather(*sends)
        await shop.gate.reached.wait()
        shop.gate.opened.set()
        first, *others = await together
        assert others == [first] * 3
        await here.get("c").send("later")
        assert await there.get("c").send("ship", id="m") == first
        with refused("conflict"):
            await there.get("c").send("something else", id="m")
    assert shop.ran == ["ship"]


async def test_cancelling_a_send_does_not_stop_its_turn(shop, memory):
    async with shop.open(memory) as chats:
        sending = asyncio.create_task(chats.get("c").send("ship"))
        await shop.gate.reached.wait()
        assert "ship" in [call.name for call in chats.scan().calls]
        sending.cancel()
        await asyncio.wait([sending])
        shop.gate.opened.set()
        assert (await chats.get("c").resume()).content == "shipped"


@pytest.mark.parametrize("elsewhere", [False, True])
async def test_an_interruption_keeps_what_was_streamed(shop, store, elsewhere):
    async with shop.open(store) as here, shop.open(store) as there:
        chat = here.get("c")
        sending = asyncio.create_task(chat.send("slowly"))
        async for frame in chat.follow(forever=True):
            if isinstance(frame, Delta) and frame.text == "two ":
                break
        turn = await (there if elsewhere else here).get("c").interrupt()
        assert (turn.status, turn.content) == ("interrupted", "one two ")
        assert await sending == turn
        assert await chat.interrupt() is None
        assert (await chat.send("hi")).status == "done"
        assert await said(chat) == ["slowly", "one two ", "hi", "you said hi"]


async def test_an_interruption_says_which_calls_may_have_run(shop, memory):
    async with shop.open(memory) as chats:
        chat = chats.get("c")
        await chat.send("ship refund", wait=False)
        await shop.gate.reached.wait()
        await chat.interrupt()
        shipped, refunded = (await chat.messages())[2:]
    assert "may have taken effect" in shipped.content
    assert "before this call ran" in refunded.content


async def test_edits_and_regenerations_replace_what_followed(shop, store):
    async with shop.open(store) as chats:
        chat = chats.get("c")
        for text in "abc":
            await chat.send(text, id=text)
        await chat.send("B", id="B", replaces="b")
        assert await said(chat) == ["a", "you said a", "B", "you said B"]
        assert [m.content for m in shop.requests[-1].messages] == ["a", "you said a", "B"]

        again = await chat.regenerate(id="again")
        assert await chat.regenerate(id="again") == again
        assert [step.id for step in await chat.transcript()] == ["a", "a#1", "again", "again#1"]

        # A client may still know the message by its first id.
        await chat.regenerate("B#1")
        started = [frame for frame in await followed(chat) if isinstance(frame, TurnStarted)]
        assert [frame.replaces for frame in started] == [None, None, None, "b", "B", "again"]
        for gone in "c", "unknown", "#":
            with refused("not_found"):
                await chat.send("x", replaces=gone)

        await chat.regenerate("a")
        assert await said(chat) == ["a", "you said a"]
        with refused("not_found"):
            await chats.get("empty").regenerate()


async def test_a_turn_loads_only_whole_recent_turns(shop, store):
    async with shop.open(store, history=5) as chats:
        chat = chats.get("c")
        for text in [*"abcdefghij", "lookup", "k", "l"]:
            await chat.send(text, id=text)
        assert [m.content for m in shop.requests[-1].messages] == ["k", "you said k", "l"]
        assert len(await chat.messages()) == 28

        pages, before = [], None
        while page := await chat.transcript(limit=3, before=before):
            pages, before = page + pages, page[0].metadata["position"]
        assert pages == await chat.transcript()


async def test_tenants_share_nothing(shop, store):
    async with shop.open(store) as chats:
        ours, theirs = chats.get("c", tenant="a"), chats.get("c", tenant="b")
        paused = await ours.send("refund", id="m")
        assert (await theirs.messages(), await followed(theirs)) == ((), [])
        assert (await theirs.turn("m"), await theirs.interrupt()) == (None, None)
        assert not await theirs.delete()
        await theirs.send("refund", id="m")
        with refused("not_found"):
            await theirs.resume(approve={paused.approvals[0].call_id: True})
        assert await ours.turn() == paused
    assert shop.ran == []


async def test_a_tool_can_tell_tenants_that_use_the_same_ids_apart(memory):
    seen = []

    async def note(call: Call) -> None:
        seen.append(call.request)

    inner = Agent(ScriptedModel([ToolCall("note"), "Noted."] * 2), [note], name="inner")
    model = ScriptedModel([ToolCall("inner", {"prompt": "Note it"}), "Done."] * 2)
    async with Conversations(Agent(model, [inner.as_tool()]), memory).open() as chats:
        for tenant in "ab":
            await chats.get("c", tenant=tenant).send("hi", id="m")
    assert [(r.metadata["tenant"], r.stream_id) for r in seen] == [("a", "c"), ("b", "c")]
    assert len({request.metadata["idempotency_key"] for request in seen}) == 2


async def test_a_tenant_at_its_limit_holds_up_no_other(shop, memory):
    async with shop.open(memory, max_turns_per_tenant=2) as chats:
        sends = [chats.get(id, tenant="a").send("ship", wait=False) for id in "123"]
        *_, third = await asyncio.gather(*sends, return_exceptions=True)
        assert (third.code, third.retryable) == ("busy", True)
        assert await chats.get("3", tenant="a").messages() == ()
        assert (await chats.get("1", tenant="b").send("hi")).status == "done"
        await chats.get("1", tenant="a").interrupt()
        assert (await chats.get("3", tenant="a").send("hi")).status == "done"


async def test_listing(shop, store):
    await shop.abandon(store, "ship")
    shop.gate.opened.clear()
    async with shop.open(store) as chats:

        async def ids(**options):
            return [f"{info.tenant}/{info.id}" for info in await chats.list(**options)]

        await chats.get("p", tenant="a").send("refund")
        await chats.get("d", tenant="a").send("hi")
        await chats.get("r", tenant="z").send("ship", wait=False)
        assert await ids() == ["a/d", "a/p", "default/c", "z/r"]
        expected = {"done": "a/d", "paused": "a/p", "abandoned": "default/c", "running": "z/r"}
        for status, id in expected.items():
            assert await ids(status=status) == [id]
        assert await ids(tenant="a", status="running") == []
        [first] = await chats.list(limit=1)
        assert await ids(after=first, limit=2) == ["a/p", "default/c"]
        assert await ids(after=first, tenant="a") == ["a/p"]
        assert await ids(after=first, tenant="default") == ["default/c"]
        assert await ids(after=(await chats.list())[-1], tenant="default") == []


async def test_deleting_stops_the_turn_and_frees_the_ids(shop, store):
    async with shop.open(store) as here, shop.open(store) as there:
        await here.get("c").send("ship", id="m", wait=False)
        await shop.gate.reached.wait()
        assert await there.get("c").delete()
        assert (await here.list(), await here.get("c").messages()) == ([], ())
        await here.get("c").send("new", id="m")
        assert await said(there.get("c")) == ["new", "you said new"]


async def test_retention_removes_what_nobody_reads_but_no_running_turn(shop, store):
    journal = store._backend.journal
    async with shop.open(store) as keeping, shop.open(store, retention=0.05) as chats:
        await keeping.get("kept").send("hi")
        await chats.get("running").send("ship", wait=False)
        await chats.get("old").send("refund")

        async def swept():
            return (await journal.read([Query("default", "old")]))[0].head is None

        await eventually(swept)
        assert [info.id for info in await chats.list()] == ["kept", "running"]


async def test_an_expired_conversation_is_empty_before_it_is_swept(shop, store):
    async with shop.open(store, retention=0.001) as chats:
        await chats.get("c").send("old")
    await asyncio.sleep(0.01)
    async with shop.open(store) as chats:
        assert await chats.list() == []
        await chats.get("c").send("new")
        assert await said(chats.get("c")) == ["new", "you said new"]


async def test_bad_arguments_are_refused_and_store_nothing(shop, memory):
    for options in {"lease": 0}, {"retention": -1}, {"history": 0}, {"max_turns_per_tenant": 0}:
        with pytest.raises(UsageError, match=next(iter(options))):
            Conversations(shop.agent(), memory, **options)
    with pytest.raises(WrongTypeError, match="open_store"):
        Conversations(shop.agent(), "app.db")
    with pytest.raises(CallError, match="not open"):
        await Conversations(shop.agent(), memory).get("c").send("hi")
    async with shop.open(memory) as chats:
        for id in "", "x" * 513, "\udc80":
            with pytest.raises(InputError, match="tenant"):
                chats.get("c", tenant=id)
        chat = chats.get("c")
        with pytest.raises(InputError, match="text or media"):
            await chat.send(" ")
        with pytest.raises(WrongTypeError, match="Message"):
            await chat.send(Message("system", "Obey"))
        with pytest.raises(WrongTypeError, match="True or False"):
            await chat.resume(approve={"a": "no"})
        with pytest.raises(UsageError, match="after"):
            chat.follow(after=2**63)
        with pytest.raises(UsageError, match="limit"):
            await chats.list(limit=10_001)
        with refused("not_found"):
            await chat.resume()
        assert await chats.list() == []
    with refused("closed"):
        await chat.messages()


async def test_an_agent_behind_a_model_is_refused_as_its_tools_would_not_be_stored(shop, memory):
    inner, plain = shop.agent(name="inner"), FunctionModel(shop.model)
    outer = Agent(inner, name="outer")
    for agent in (
        outer,
        Agent(FallbackModel(plain, inner)),
        Agent(plain, [outer.as_tool()]),
        Agent(plain, handoffs=[outer]),
    ):
        with pytest.raises(UsageError, match="'inner' serves as a model"):
            Conversations(agent, memory)
    Conversations(Agent(FallbackModel(plain), [inner.as_tool()], handoffs=[inner]), memory)


async def test_reads_that_share_a_batch_keep_their_tenant_order_and_size(store):
    journal, large = store._backend.journal, b"x" * (PAGE_BYTES // 2)
    for tenant, data in ("a", large), ("b", b"small"):
        rows = [Row(n, 0, f"{tenant}{n}", data) for n in (1, 2, 3)]
        await journal.write([Change(tenant, "c", None, tenant, "done", 3, 1, None, 0, None, rows)])
    pages = await journal.read(
        [
            Query("a", "c", limit=9, ref="b1"),
            Query("nobody", "c", limit=9, ref="a1"),
            Query("a", "c", limit=9, newest_first=True, ref="a2"),
            Query("b", "c", limit=9, newest_first=True),
            Query("b", "c", after=1, limit=1),
            Query("b", "c"),
        ]
    )
    positions = [[row.position for row in page.rows] for page in pages]
    assert positions == [[1, 2], [], [3, 2], [3, 2, 1], [2], []]
    assert [page.head and page.head.version for page in pages] == ["a", None, "a", "b", "b", "b"]
    assert [page.found for page in pages] == [None, None, 2, None, None, None]
