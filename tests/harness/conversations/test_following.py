"""What followers get, here and in another process."""

import asyncio

import pytest

from frameweave import Call, Delta, Progress, Step, ToolCall
from frameweave.harness import (
    Agent,
    Conversations,
    FunctionModel,
    TurnEnded,
    TurnStarted,
    Withdrawn,
)
from frameweave.harness.conversations import lease
from frameweave.testing import ScriptedModel

from .parts import answering, answers, followed, screen

pytestmark = pytest.mark.anyio


def outline(frames):
    """All but the random ids."""
    return [
        (type(f), f.metadata, getattr(f, "text", None), getattr(f, "message", None)) for f in frames
    ]


async def test_live_and_stored_frames_are_the_same_from_every_position(store):
    async def work(call: Call) -> str:
        await call.progress("halfway", done=1, total=2)
        return "worked"

    model = ScriptedModel([["Let me see", ToolCall("work", {}, call_id="a")], "It has worked"])
    agent = Agent(model, [work])
    async with (
        Conversations(agent, store).open() as here,
        Conversations(agent, store).open() as there,
    ):
        turn = await here.get("c").send("Go", wait=False)
        live, remote = await asyncio.gather(
            *(followed(chats.get("c"), after=turn.position) for chats in (here, there))
        )
        assert [type(frame) for frame in live] == [
            *(TurnStarted, Step, Delta, Delta, Delta, Step, Progress, Step),
            *(Delta, Delta, Delta, Step, TurnEnded),
        ]
        assert outline(remote) == outline(live)
        assert screen(live) == answers(live)
        assert live[6].metadata["tool_call_id"] == "a"
        for seen, frame in enumerate(live, 1):
            rest = await followed(there.get("c"), after=frame.metadata["position"])
            assert outline(rest) == outline(live[seen:])


async def test_another_process_sees_deltas_before_the_message_is_whole(shop, store):
    async with shop.open(store) as here, shop.open(store) as there:
        await here.get("c").send("slowly", wait=False)
        frames = []
        async for frame in there.get("c").follow():
            frames.append(frame)
            if isinstance(frame, Delta) and frame.text == "two ":
                shop.gate.opened.set()
    assert list(screen(frames).values()) == ["one two three"]


async def test_a_follower_that_stops_reading_holds_up_nothing_and_misses_nothing(store):
    words = [f"{n} " for n in range(2 * lease.MAX_UNWRITTEN)]
    async with Conversations(Agent(FunctionModel(lambda _: words)), store).open() as chats:
        chat = chats.get("c")
        await chat.send("Count", wait=False)
        slow = chat.follow()
        await anext(slow)
        assert (await chat.resume()).status == "done"
        assert [frame.text async for frame in slow if isinstance(frame, Delta)] == words


async def test_a_resume_withdraws_the_unfinished_message(shop, store):
    async with shop.open(store) as chats:
        await chats.get("c").send("slowly", id="m", wait=False)
        seen = []
        async for frame in chats.get("c").follow():
            seen.append(frame)
            if isinstance(frame, Delta) and frame.text == "two ":
                break
    shop.gate.opened.set()
    async with shop.open(store) as chats:
        await chats.get("c").resume(wait=False)
        seen += await followed(chats.get("c"), after=seen[-1].metadata["position"])
        assert screen(await followed(chats.get("c"))) == {"m#1": "one two three"}
    assert [frame.message_id for frame in seen if isinstance(frame, Withdrawn)] == ["m#1"]
    assert screen(seen) == {"m#1": "one two three"}


async def test_following_for_ever_spans_pauses_and_turns_and_ends_at_a_deletion(shop, memory):
    async with shop.open(memory) as chats:
        chat, ends = chats.get("c"), asyncio.Queue()

        async def watch():
            async for frame in chat.follow(forever=True):
                if isinstance(frame, TurnEnded):
                    ends.put_nowait(frame.turn)

        watching = asyncio.create_task(watch())
        paused = await chat.send("refund")
        turns = [paused, await chat.resume(approve=answering(paused)), await chat.send("hi")]
        assert [await ends.get() for _ in turns] == turns
        await chat.delete()
        await watching
