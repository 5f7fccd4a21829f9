"""What a client is told when things go wrong on the server's side. The app runs in this process."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from frameweave import ToolCall
from frameweave.frames import Media
from frameweave.harness import Agent, Conversations
from frameweave.stores import StoreFormatError, StoreUnavailableError, open_store
from frameweave.stores.core.store import journal_of
from frameweave.testing import ScriptedModel
from tests.harness.conversations.parts import Shop

from .test_requests import approval, asgi, body, httpx2, refusal


@pytest.fixture
async def store():
    async with open_store(":memory:") as opened:
        yield opened


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture(params=[StoreUnavailableError, StoreFormatError])
def fault(request):
    return request.param("cannot read db.internal")


def client_of(chats):
    transport = httpx2.ASGITransport(asgi.chat_app(chats, tenant=lambda request: "default"))
    return httpx2.AsyncClient(transport=transport, base_url="http://app")


@asynccontextmanager
async def served(opening):
    async with opening as chats, client_of(chats) as http:
        yield chats, http


def events(response):
    lines = (line.removeprefix("data: ") for line in response.text.split("\n\n"))
    return [json.loads(line) for line in lines if line.startswith("{")]


async def test_a_new_message_sets_an_abandoned_turn_going(store, shop, protocol):
    await shop.abandon(store, "track")
    async with served(shop.open(store)) as (chats, http):
        assert refusal(await http.post(protocol, json=body(protocol, "c", "hi"))) == (409, "busy")
        assert (await chats.get("c").turn()).status != "abandoned"
        assert "tracked" in (await http.get(f"{protocol}/c/stream")).text
        assert (await http.post(protocol, json=body(protocol, "c", "hi"))).status_code == 200


async def test_an_outage_is_reported_without_its_text(store, shop, protocol, fault, monkeypatch):
    async def fail(queries):
        raise fault

    async with served(shop.open(store)) as (_, http):
        monkeypatch.setattr(journal_of(store), "read", fail)
        response = await http.post(protocol, json=body(protocol, "c", "hi"))
    assert refusal(response) == (503, "unavailable")
    assert "db.internal" not in response.text


async def test_an_outage_in_a_stream_is_reported_without_its_text(
    store, shop, protocol, fault, monkeypatch, caplog
):
    async def fail(chat):
        raise fault

    monkeypatch.setattr("frameweave.harness.asgi.feed.stored_position", fail)
    async with served(shop.open(store)) as (_, http):
        response = await http.post(protocol, json=body(protocol, "c", "hi"))
    assert "unavailable" in json.dumps(events(response)[-1])
    assert "db.internal" not in response.text
    assert "db.internal" in caplog.text


async def test_closing_ends_a_stream_with_an_error(store, shop, protocol):
    chats = Conversations(shop.agent(), store)
    async with client_of(chats) as http:
        async with chats.open():
            posting = asyncio.create_task(http.post(protocol, json=body(protocol, "c", "slowly")))
            await shop.gate.reached.wait()
        assert "unavailable" in json.dumps(events(await posting)[-1])
        assert refusal(await http.get(f"{protocol}/c/messages")) == (503, "unavailable")


async def test_a_quiet_stream_is_kept_alive(store, protocol, monkeypatch):
    async def think(request):
        await asyncio.sleep(0.3)
        return "done"

    monkeypatch.setattr("frameweave.harness.asgi.transport.KEEP_ALIVE", 0.01)
    async with served(Conversations(Agent(ScriptedModel([think])), store).open()) as (_, http):
        assert "\n\n:\n\n" in (await http.post(protocol, json=body(protocol, "c", "hi"))).text


async def test_a_tools_image_is_in_the_stream_and_the_history(store, protocol):
    async def photo() -> Media:
        return Media("image/png", b"picture")

    agent = Agent(ScriptedModel([ToolCall("photo"), "There."]), [photo])
    async with served(Conversations(agent, store).open()) as (_, http):
        assert "cGljdHVyZQ==" in (await http.post(protocol, json=body(protocol, "c", "hi"))).text
        assert "cGljdHVyZQ==" in (await http.get(f"{protocol}/c/messages")).text


async def test_a_new_message_cannot_come_with_an_approval_that_counts(store, shop):
    async with served(shop.open(store, approval_timeout=60)) as (chats, http):
        paused = events(await http.post("ag-ui", json=body("ag-ui", "c", "refund")))[-1]
        (asked,) = paused["outcome"]["interrupts"]
        assert asked["expiresAt"].endswith("+00:00")
        both = approval("ag-ui", "c", asked["id"]) | body("ag-ui", "c", "hi", "m2")
        assert refusal(await http.post("ag-ui", json=both)) == (400, "invalid_request")
        await chats.get("c").interrupt()
        assert "you said hi" in (await http.post("ag-ui", json=both)).text
    assert shop.ran == []


async def test_regenerating_a_message_that_never_arrived_sends_it(store, shop):
    async with served(shop.open(store)) as (_, http):
        retry = body("ai-sdk", "c", "hi") | {"trigger": "regenerate-message"}
        assert "you said hi" in (await http.post("ai-sdk", json=retry)).text
