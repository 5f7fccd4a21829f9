import asyncio

import anyio
import pytest

from frameweave import Text, Tick, channel, source
from frameweave.frames import BufferOverflowError
from tests.clocks import rest
from tests.combinators.support import asyncio_only, texts, words


async def send_all(sender, frames, pause=0):
    with sender:
        for frame in frames:
            await sender.send(frame)
            if pause:
                await anyio.sleep(pause)


async def test_capacity_is_counted_in_frames_and_freed_one_by_one():
    sender, receiver = channel(3)
    sent = []

    async def send():
        for frame in texts(10):
            await sender.send(frame)
            sent.append(frame)

    async with anyio.create_task_group() as group:
        group.start_soon(send)
        for taken in range(4):
            await rest()
            assert len(sent) == 3 + taken
            await receiver.receive()
        group.cancel_scope.cancel()


async def test_an_ending_needs_no_room_and_comes_after_the_frames():
    sender, receiver = channel(1)
    await sender.send(Text("a"))
    sender.fail(ConnectionError("down"))
    sender.close()
    assert (await receiver.receive()).text == "a"
    for _ in range(2):
        with pytest.raises(ConnectionError):
            await receiver.receive()


async def test_each_end_learns_that_it_or_the_other_is_closed():
    sender, receiver = channel()
    with pytest.raises(anyio.WouldBlock):
        receiver.receive_nowait()
    sender.close()
    with pytest.raises(anyio.EndOfStream):
        await receiver.receive()
    with pytest.raises(anyio.ClosedResourceError):
        await sender.send(Text("late"))
    sender, receiver = channel()
    receiver.close()
    with pytest.raises(anyio.BrokenResourceError):
        await sender.send(Text("unread"))
    with pytest.raises(anyio.ClosedResourceError):
        await receiver.receive()


async def test_a_blocked_sender_is_told_when_the_flow_is_left():
    sender, receiver = channel(1)

    async def send():
        with pytest.raises(anyio.BrokenResourceError):
            await send_all(sender, texts(1000))

    async with anyio.create_task_group() as group, source(receiver).stream():
        group.start_soon(send)
        await rest()


async def test_a_sender_block_that_raises_fails_the_channel():
    sender, receiver = channel()
    with pytest.raises(KeyError), sender:
        raise KeyError
    with pytest.raises(KeyError):
        await receiver.receive()


async def test_short_timeouts_lose_no_frame():
    sender, receiver = channel(2)
    frames, got = texts(50), []
    async with anyio.create_task_group() as group:
        group.start_soon(send_all, sender, frames, 1)
        while len(got) < len(frames):
            with anyio.move_on_after(0.5):  # Every other deadline falls just as a frame comes.
                got.append(await receiver.receive())
    assert got == frames


@asyncio_only
@pytest.mark.parametrize("passes", range(5))
async def test_a_natively_cancelled_receive_loses_no_frame(passes, anyio_backend):
    sender, receiver = channel()
    reader = asyncio.ensure_future(receiver.receive())
    await rest()
    sender.send_nowait(Text("a"))
    for _ in range(passes):
        await asyncio.sleep(0)
    reader.cancel()
    await asyncio.wait([reader])
    frame = await asyncio.wait_for(receiver.receive(), 1) if reader.cancelled() else reader.result()
    assert frame.text == "a"


@asyncio_only
@pytest.mark.parametrize("passes", range(4))
async def test_a_send_that_raises_was_not_delivered(passes, anyio_backend):
    sender, receiver = channel(1)
    sender.send_nowait(Text("first"))
    racer = asyncio.ensure_future(sender.send(Text("racer")))
    await rest()
    behind = asyncio.ensure_future(send_all(sender, [Text("behind")]))
    await rest()
    receiver.receive_nowait()
    for _ in range(passes):
        await asyncio.sleep(0)
    racer.cancel()
    got = words([frame async for frame in receiver])
    await behind
    assert got == (["behind"] if racer.cancelled() else ["racer", "behind"])


async def test_many_senders_and_readers_share_a_channel():
    sender, receiver = channel(2)
    got = []

    async def send(prefix):
        for frame in texts(30, prefix):
            await sender.send(frame)

    async def read():
        async for frame in receiver:
            got.append(frame.text)

    async with anyio.create_task_group() as readers:
        for _ in range(3):
            readers.start_soon(read)
        with sender:
            async with anyio.create_task_group() as senders:
                for prefix in "abc":
                    senders.start_soon(send, prefix)
    for prefix in "abc":
        assert [word for word in got if word[0] == prefix] == words(texts(30, prefix))


@pytest.mark.parametrize(("policy", "kept"), [("drop_oldest", ["4"]), ("drop_newest", ["0"])])
async def test_a_policy_drops_data_but_never_control(policy, kept):
    sender, receiver = channel(3, overflow=policy)
    await send_all(sender, [Tick(), *texts(5), Tick()])
    got = [frame async for frame in receiver]
    assert [frame.type for frame in got] == ["TICK", "TEXT", "TICK"]
    assert words(got) == kept


async def test_sending_without_waiting_follows_the_policy():
    sender, receiver = channel(1, overflow="drop_oldest")
    for frame in texts(3):
        sender.send_nowait(frame)
    assert receiver.receive_nowait().text == "2"
    for policy, error in (("block", anyio.WouldBlock), ("fail", BufferOverflowError)):
        sender, _ = channel(1, overflow=policy)
        sender.send_nowait(Text("a"))
        with pytest.raises(error):
            sender.send_nowait(Text("b"))


async def test_with_only_control_frames_to_drop_the_sender_waits():
    sender, _receiver = channel(1, overflow="drop_oldest")
    await sender.send(Tick())
    with anyio.move_on_after(1) as scope:
        await sender.send(Tick())
    assert scope.cancelled_caught


async def test_the_fail_policy_tells_both_ends():
    sender, receiver = channel(1, overflow="fail")
    await sender.send(Text("a"))
    with pytest.raises(BufferOverflowError):
        await sender.send(Text("b"))
    assert (await receiver.receive()).text == "a"
    with pytest.raises(BufferOverflowError):
        await receiver.receive()
