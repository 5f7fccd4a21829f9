# ruff: noqa: F811 - a test names the fixtures that this module imports
import socket
from contextlib import ExitStack

import anyio
import pytest

from frameweave import CallError, Message, ModelCall, ToolCall
from frameweave.harness import (
    Agent,
    AnthropicModel,
    ModelEvaluator,
    OpenAIModel,
    TreeSearch,
    bt,
)
from frameweave.harness.agent import turn
from frameweave.harness.models import http
from frameweave.stores import Document, Passage, open_store
from frameweave.testing import ScriptedModel
from tests.combinators.support import asyncio_only
from tests.harness.models.conftest import _no_real_keys_or_servers, server  # noqa: F401
from tests.harness.models.server import ask, plain


@pytest.fixture(params=[OpenAIModel, AnthropicModel])
def adapter(request):
    pytest.importorskip("openai", reason="needs the openai extra")
    pytest.importorskip("anthropic", reason="needs the anthropic extra")
    return request.param


@asyncio_only
async def test_a_tree_goes_on_past_a_clean_up_that_never_ends():
    times = {}

    async def stuck(board):
        try:
            await anyio.sleep_forever()
        finally:
            times["halted"] = anyio.current_time()
            try:
                await anyio.sleep_forever()
            finally:
                times["cancelled again"] = anyio.current_time()

    def after(board):
        times["went on"] = anyio.current_time()
        return True

    root = bt.Selector(bt.Timeout(bt.Action(stuck), 1), bt.Condition(after))
    assert (await bt.BehaviourTree(root).run()).ok
    assert times == pytest.approx({"halted": 1, "went on": 6, "cancelled again": 6})


async def test_a_model_evaluator_sees_only_the_start_of_a_long_passage():
    text = "tape ".ljust(3999, "x") + "YZ"
    model = ScriptedModel(lambda _: "no JSON")
    async with open_store(":memory:") as store:
        await store.put([Document("a", (Passage(text),))])
        with pytest.raises(CallError):
            await TreeSearch(store, evaluator=ModelEvaluator(model)).ask("tape")
    assert f"{text[:4000]}\n" in model.calls[0].messages[1].content


async def test_a_long_turn_leaves_out_its_oldest_messages(monkeypatch):
    async def echo(n: int) -> int:
        return n

    monkeypatch.setattr(turn, "MAX_ADDED", 4)
    model = ScriptedModel([*([ToolCall("echo", {"n": n})] for n in range(4)), "Done."])
    await Agent(model, [echo]).run("go")
    assert max(len(call.messages) for call in model.calls) == 1 + 4
    assert [m.content for m in model.calls[-1].messages if m.role == "tool"] == ["2", "3"]


async def test_a_scripted_model_forgets_its_oldest_requests():
    model = ScriptedModel(lambda _: "ok")
    async with model.open() as conn:
        for number in range(1025):
            await conn.call(ModelCall((Message("user", str(number)),)))
    assert (len(model.calls), model.calls[0].messages[0].content) == (1024, "1")


async def test_a_servers_long_error_is_cut(server, adapter):
    server.answer(plain({"error": {"message": "x" * 601}}, 400))
    failure = (await ask(adapter("m", base_url=server.url))).error
    assert len(failure.message.removeprefix("m: ")) == 600


async def test_a_server_that_never_accepts_is_unavailable(adapter, monkeypatch):
    monkeypatch.setattr(http, "_CONNECT_TIMEOUT", 0.05)
    with ExitStack() as stack:
        address = stack.enter_context(
            socket.create_server(("127.0.0.1", 0), backlog=0)
        ).getsockname()
        # Once the listener's queue is full, a new connection gets no answer.
        for _ in range(4):
            filler = stack.enter_context(socket.socket())
            filler.setblocking(False)
            filler.connect_ex(address)
        model = adapter("m", base_url=f"http://127.0.0.1:{address[1]}", attempts=1, timeout=30)
        assert (await ask(model)).error.code == "unavailable"
