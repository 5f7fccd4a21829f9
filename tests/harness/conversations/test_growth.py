"""What grows with a conversation's length, and with the number that are paused."""

import asyncio
import gc
import sqlite3
from contextlib import closing

import pytest

from frameweave.stores import open_store

from .parts import eventually

pytestmark = pytest.mark.anyio


async def test_turn_500_writes_as_much_as_turn_5(shop, tmp_path):
    def stored():
        with closing(sqlite3.connect(tmp_path / "c.db")) as db:
            return db.execute("SELECT sum(length(data)) FROM journal").fetchone()[0]

    sizes = {}
    async with open_store(tmp_path / "c.db") as store, shop.open(store, history=8) as chats:
        for number in range(1, 501):
            before = stored() if number in (5, 500) else None
            await chats.get("c").send("lookup lookup" if before else "hi")
            if before:
                sizes[number] = stored() - before
    assert sizes[500] == pytest.approx(sizes[5], rel=0.1)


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
