"""What grows with a conversation's length, and with the number that are paused."""

import asyncio
import gc
import sqlite3
from contextlib import closing

import pytest

from frameweave.stores import open_store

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
            await chats.get("0").turn()
            shop.requests.clear()
            gc.collect()
            return len(gc.get_objects()), len(asyncio.all_tasks())

        await pause(range(200))
        objects, tasks = await held()
        await pause(range(200, 600))
        more_objects, more_tasks = await held()
    assert more_objects - objects < 200
    assert more_tasks <= tasks + 1
