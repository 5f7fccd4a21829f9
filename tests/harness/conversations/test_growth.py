"""What grows with a conversation's length, and with the number that are paused."""

import asyncio
import gc

import pytest

from frameweave.stores.backends.journal_protocol import Query

from .parts import FULL, eventually

pytestmark = pytest.mark.anyio


async def test_a_late_turn_writes_as_much_as_turn_5(shop, memory):
    sizes, late = {}, 500 if FULL else 50
    async with shop.open(memory, history=8) as chats:
        for number in range(1, late + 1):
            measured = number in (5, late)
            turn = await chats.get("c").send("lookup lookup" if measured else "hi")
            if measured:
                query = Query("default", "c", after=turn.position, limit=100)
                [page] = await memory._backend.journal.read([query])
                sizes[number] = sum(len(row.data) for row in page.rows)
    print("bytes of rows, by turn:", sizes)
    assert sizes[late] == pytest.approx(sizes[5], rel=0.1)


async def test_paused_conversations_hold_no_objects_or_tasks(shop, memory):
    async with shop.open(memory) as chats:

        async def pause(ids):
            turns = await asyncio.gather(*(chats.get(str(n)).send("refund") for n in ids))
            assert {turn.status for turn in turns} == {"paused"}

        async def held():
            # asyncio keeps up to 100 cancelled timers, each with its variables. More purge them.
            for _ in range(200):
                asyncio.get_running_loop().call_later(60, print).cancel()
            await asyncio.sleep(0)
            shop.requests.clear()
            gc.collect()
            return len(gc.get_objects())

        async def no_more_is_held():
            return await held() < objects + 200

        for n in range(3):
            await pause([f"warm {n}"])
        objects, tasks = await held(), len(asyncio.all_tasks())
        await pause(range(300))
        await eventually(no_more_is_held)
        assert len(asyncio.all_tasks()) <= tasks
