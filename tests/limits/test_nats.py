# ruff: noqa: E402, F811 - a test names the fixtures that this module imports
import asyncio

import pytest

nats = pytest.importorskip("nats", reason="needs the nats extra")

from frameweave import Duplex, ToolCall
from frameweave.combinators.nats import DurableEdge, reading, remote, serve, streams
from tests.combinators.nats.conftest import program, subject, url  # noqa: F401


async def dead_letters(url, subject, messages):
    edge = DurableEdge(url, subject)
    assert await edge.source(until_empty=True).collect() == []  # This makes the stream.
    async with await nats.connect(url) as client:
        for data in messages:
            await client.jetstream().publish(subject, data)
    assert await edge.source(until_empty=True).collect() == []
    return await edge.dead_letters(until_empty=True).collect()


async def test_the_bytes_of_dead_letters(url, subject, monkeypatch):
    monkeypatch.setattr(streams, "DEAD_LETTER_BYTES", 25_000)
    junk = [letter * 10_000 for letter in (b"a", b"b", b"c")]
    assert [letter.data for letter in await dead_letters(url, subject, junk)] == junk[1:]


async def test_a_dead_letters_reason_is_cut(url, subject, monkeypatch):
    monkeypatch.setattr(reading, "_MAX_REASON", 5)
    (letter,) = await dead_letters(url, subject, [b"junk"])
    assert len(letter.reason) == 5


async def test_one_remote_call_too_many_waits_though_the_worker_has_room(url, subject):
    begun, go_on = asyncio.Queue(), asyncio.Event()

    class Held(Duplex):
        accepts = (ToolCall,)

        async def handle(self, request, call):
            begun.put_nowait(request)
            return await go_on.wait()

    async with serve(Held(), url, subject), remote(url, subject, max_concurrency=2).open() as conn:
        calls = asyncio.gather(*(conn.call(ToolCall("held")) for _ in range(3)))
        for _ in range(2):
            await begun.get()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(begun.get(), 0.1)
        go_on.set()
        assert [reply.value for reply in await calls] == [True] * 3
