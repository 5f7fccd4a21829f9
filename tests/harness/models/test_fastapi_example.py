import asyncio
import json
import runpy
import socket
from collections import defaultdict
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest

from frameweave.combinators import Call
from frameweave.frames import Delta, ModelResult, Progress, ToolCall, decode
from frameweave.harness import Agent
from frameweave.testing import ScriptedModel
from frameweave.tools import ToolRouter

pytest.importorskip("fastapi")
uvicorn = pytest.importorskip("uvicorn")

EXAMPLE = Path(__file__).parents[3] / "examples" / "fastapi_host.py"
create_app = runpy.run_path(str(EXAMPLE))["create_app"]


@asynccontextmanager
async def serving(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        task = asyncio.create_task(server.serve([listener]))
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            await task


@asynccontextmanager
async def post(port, conversation, text):
    """A bare socket, so that leaving the block is a real disconnect. Gives status and frames."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    body = json.dumps({"text": text})
    writer.write(
        f"POST /chat/{conversation} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )

    async def next_frame():
        while line := await reader.readline():
            if line.startswith(b"data: "):
                return decode(line[6:])
        return None

    try:
        yield int((await reader.readline()).split()[1]), next_frame
    finally:
        writer.close()
        await writer.wait_closed()


async def until(kind, next_frame):
    frames = [await next_frame()]
    while type(frames[-1]) is not kind:
        assert frames[-1] is not None, "the stream ended early"
        frames.append(await next_frame())
    return frames


class Host:
    """An agent whose one tool holds every call until `release` is set."""

    def __init__(self):
        self.release, self.stopped = anyio.Event(), defaultdict(anyio.Event)
        self.finished = set()
        self.model = ScriptedModel(self.reply, max_concurrency=500)
        router = ToolRouter([self.look_up], max_concurrency=500)
        self.app = create_app(Agent(self.model, router, max_concurrency=500))

    async def reply(self, request):
        last = request.messages[-1]
        if last.role == "tool":
            return f"It is {last.content}"
        return ToolCall("look_up", {"who": last.content}, call_id="call_0")

    async def look_up(self, who: str, call: Call) -> str:
        try:
            await call.progress(who)
            await self.release.wait()
            self.finished.add(who)
            return f"secret-{who}"
        finally:
            self.stopped[who].set()


async def test_500_conversations_of_which_half_disconnect_mid_call(caplog):
    host, names = Host(), [f"c{n}" for n in range(500)]
    stay, leave, everyone_in_a_call, seen = names[::2], names[1::2], asyncio.Barrier(500), {}

    async def client(port, name):
        async with post(port, name, name) as (_, next_frame):
            seen[name] = await until(Progress, next_frame)
            await everyone_in_a_call.wait()
            if name in stay:
                seen[name] += await until(ModelResult, next_frame)
                assert await next_frame() is None

    before = asyncio.all_tasks()
    async with serving(host.app) as port:
        async with post(port, "warm-up", "") as (status, next_frame):
            assert (status, await next_frame()) == (422, None)
        idle = asyncio.all_tasks()
        async with asyncio.TaskGroup() as group:
            for name in names:
                group.create_task(client(port, name))
            for name in leave:
                await host.stopped[name].wait()
            host.release.set()
        # While the server still runs: a shutdown would clear away what had leaked.
        if ending := asyncio.all_tasks() - idle:
            await asyncio.wait(ending, timeout=30)
        assert asyncio.all_tasks() <= idle
    assert asyncio.all_tasks() == before

    assert host.finished == set(stay)
    for name, frames in seen.items():
        assert {frame.stream_id for frame in frames} == {name}
        assert len({frame.call_id for frame in frames}) == 1
        assert [f.message for f in frames if type(f) is Progress] == [name]
    for name in stay:
        streamed = "".join(f.text for f in seen[name] if type(f) is Delta)
        assert streamed == seen[name][-1].value.content == f"It is secret-{name}"
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


async def test_a_conversation_has_one_turn_at_a_time_and_goes_on_after_a_disconnect():
    host = Host()
    async with serving(host.app) as port:
        async with post(port, "c", "one") as (_, next_frame):
            await until(Progress, next_frame)
            async with post(port, "c", "too soon") as (status, _):
                assert status == 409
        await host.stopped["one"].wait()
        await anyio.wait_all_tasks_blocked()
        host.release.set()
        async with post(port, "c", "two") as (_, next_frame):
            assert (await until(ModelResult, next_frame))[-1].value.content == "It is secret-two"
    sent = host.model.calls[1].messages
    assert [(m.role, m.is_error) for m in sent] == [
        ("user", False),
        ("assistant", False),
        ("tool", True),
        ("user", False),
    ]


async def test_the_conversation_unused_for_longest_is_forgotten():
    model = ScriptedModel(lambda _: "ok")
    async with serving(create_app(Agent(model), max_conversations=2)) as port:
        for name in "abacab":
            async with post(port, name, "hi") as (_, next_frame):
                await until(ModelResult, next_frame)
    assert [len(call.messages) for call in model.calls] == [1, 1, 3, 1, 5, 1]
