"""Handing a turn from one holder to the next, and a store that fails under it."""

import asyncio

import pytest

from frameweave.harness import Conversations
from frameweave.stores import StoreFormatError, StoreUnavailableError, open_store

from .parts import refused, said

pytestmark = pytest.mark.anyio


async def test_leaving_gives_up_the_lease_and_a_started_tool_is_not_repeated(shop, store):
    await shop.abandon(store, "ship", lease=3600)
    async with shop.open(store) as chats:
        assert (await chats.get("c").turn()).status == "abandoned"
        with refused("abandoned"):
            await chats.get("c").send("hello?")
        assert "outcome_unknown" in (await chats.get("c").resume()).content
    assert shop.ran == ["ship"]


async def test_an_idempotent_tool_is_repeated_under_the_same_key(shop, memory):
    await shop.abandon(memory, "track")
    async with shop.open(memory) as chats:
        assert (await chats.get("c").send("track", id="m")).content == "tracked"
        await chats.get("c").regenerate()
    first, repeated, regenerated = shop.ran
    assert first == repeated != regenerated


async def test_an_abandoned_turn_can_be_interrupted(shop, memory):
    await shop.abandon(memory, "slowly")
    async with shop.open(memory) as chats:
        assert (await chats.get("c").interrupt()).status == "interrupted"
        assert await said(chats.get("c")) == ["slowly", "one two "]
    assert len(shop.requests) == 1


@pytest.mark.parametrize("drain", [0, 60])
async def test_leaving_answers_whoever_waits(shop, memory, drain):
    async with Conversations(shop.agent(), memory).open(drain=drain) as chats:
        sending = asyncio.create_task(chats.get("c").send("ship"))
        await shop.gate.reached.wait()
        if drain:
            asyncio.get_running_loop().call_later(0.02, shop.gate.opened.set)
    if drain:
        assert (await sending).status == "done"
    else:
        with refused("closed"):
            await sending


async def test_a_turn_that_waits_keeps_renewing_its_lease(shop, memory, monkeypatch):
    journal, renewals = memory._backend.journal, asyncio.Queue()
    write = journal.write

    async def watched(changes):
        applied = await write(changes)
        if not changes[0].rows:
            renewals.put_nowait(changes[0].lease)
        return applied

    monkeypatch.setattr(journal, "write", watched)
    async with shop.open(memory, lease=0.1) as chats:
        await chats.get("c").send("ship", wait=False)
        assert [await renewals.get() for _ in range(4)] == [0.1] * 4
        shop.gate.opened.set()
        assert (await chats.get("c").resume()).content == "shipped"


async def test_interrupts_still_arrive_after_a_failed_poll(shop, memory, monkeypatch, caplog):
    journal, failures = memory._backend.journal, [StoreFormatError("damaged") for _ in range(2)]
    interrupts = journal.interrupts

    async def failing_at_first():
        if failures:
            raise failures.pop()
        return await interrupts()

    monkeypatch.setattr(journal, "interrupts", failing_at_first)
    async with shop.open(memory) as here, shop.open(memory) as elsewhere, asyncio.timeout(20):
        await here.get("c").send("ship", wait=False)
        assert (await elsewhere.get("c").interrupt()).status == "interrupted"
    assert caplog.text.count("obey_interrupts failed") == 1


async def test_a_commit_whose_reply_is_lost_is_made_once(shop, store, monkeypatch):
    journal, lost = store._backend.journal, set()
    write = journal.write

    async def losing(changes):
        applied = await write(changes)
        if not applied <= lost:
            lost.update(applied)
            raise StoreUnavailableError("the connection broke", retryable=True)
        return applied

    monkeypatch.setattr(journal, "write", losing)
    monkeypatch.setattr("frameweave.harness.conversations.lease.RETRY_PAUSE", 0)
    async with shop.open(store) as chats:
        await chats.get("c").send("lookup", context="Ada")
        assert await said(chats.get("c")) == ["lookup", "", "order of Ada", "order of Ada"]


@pytest.mark.parametrize(
    "failing", [b'"began"', b'"completed"', b'"started"', b'"said"', b'"ended"']
)
async def test_nothing_acts_on_a_commit_that_fails(shop, memory, monkeypatch, caplog, failing):
    journal = memory._backend.journal
    write = journal.write

    async def full(changes):
        if any(failing in row.data for row in changes[0].rows):
            raise StoreUnavailableError("the disk is full")
        return await write(changes)

    shop.gate.opened.set()
    async with shop.open(memory, lease=0.1) as chats:
        monkeypatch.setattr(journal, "write", full)
        with pytest.raises(StoreUnavailableError, match="full"):
            await chats.get("c").send("ship", id="m")
        monkeypatch.undo()
        assert bool(shop.ran) == (failing in (b'"said"', b'"ended"'))
        assert (await chats.get("c").send("ship", id="m")).status == "done"
    assert shop.ran == ["ship"]
    assert "Traceback" not in caplog.text


async def test_a_turn_outlives_a_crash_of_postgres(shop, postgres_server, postgres_url):
    async with open_store(postgres_url) as store, shop.open(store, lease=120) as chats:
        sending = asyncio.create_task(chats.get("c").send("ship"))
        await shop.gate.reached.wait()
        await asyncio.to_thread(postgres_server.stop, crash=True)
        shop.gate.opened.set()
        await asyncio.to_thread(postgres_server.start)
        assert (await sending).content == "shipped"
        assert await said(chats.get("c")) == ["ship", "", "shipped", "shipped"]
