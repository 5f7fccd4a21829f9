"""A FastAPI host on a real server, whose clients hang up at random moments."""

import asyncio
import logging
import random
from collections import Counter

import anyio
import pytest

import frameweave as fw
from frameweave.frames import Message, ModelCall, ToolCall
from frameweave.harness import Agent
from frameweave.testing import ScriptedModel
from frameweave.tools import tool
from tests.harness.models.test_fastapi_example import serving

fastapi = pytest.importorskip("fastapi")
pytestmark = pytest.mark.anyio

STYLES = ["gather", "task", "flows", "stream", "flow"]


class Host:
    """An agent whose tool asks a sub-agent. Its tool hangs, except for the patient clients."""

    def __init__(self):
        self.tally, self.changed = Counter(), asyncio.Event()
        model = ScriptedModel(self.reply, max_concurrency=8)
        expert = Agent(model, [self.dig], max_concurrency=500)

        @tool(uses=[expert])
        async def ask(call: fw.Call) -> str:
            return (await call.forward(expert, question(None))).unwrap().content

        self.agent = Agent(model, [ask], max_concurrency=500)

    def reply(self, request):
        last = request.messages[-1]
        return last.content if last.role == "tool" else ToolCall(request.tools[0].name)

    def count(self, what, step):
        self.tally[what] += step
        self.changed.set()

    async def dig(self, call: fw.Call) -> str:
        self.count("digging", 1)
        self.count("dug", 1)
        try:
            await call.progress("digging")
            if not call.request.stream_id.startswith("patient"):
                await anyio.sleep_forever()
            return f"<{call.request.stream_id}>"
        finally:
            await asyncio.sleep(0.001)
            self.count("digging", -1)

    async def answer(self, conn, style, who):
        if style == "gather":
            replies = await asyncio.gather(conn.call(question(who)), conn.call(question(who)))
        elif style == "task":
            replies = [await asyncio.create_task(conn.call(question(who)))]
        elif style == "flows":
            flow = fw.source([fw.Text("", stream_id=who)]) | fw.transform(lambda _: question(None))
            flow |= fw.map_async(conn.call)
            replies, _ = await asyncio.gather(flow.collect(), flow.collect())
        else:
            flow = fw.source([question(who)]) | self.agent
            block = conn.stream(question(who)) if style == "stream" else flow.stream()
            async with block as frames:
                replies = [frame async for frame in frames]
        return replies[-1].unwrap().content

    def app(self, conn):
        app = fastapi.FastAPI()

        @app.get("/{style}/{who}")
        async def chat(style: str, who: str):
            async def body():
                yield "thinking\n"
                yield await self.answer(conn, style, who)

            return fastapi.responses.StreamingResponse(body())

        return app


def question(stream_id):
    return ModelCall((Message("user", "dig"),), stream_id=stream_id)


async def get(port, path, patience):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(f"GET {path} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\r\n".encode())
    try:
        with anyio.move_on_after(patience):
            return (await reader.read()).decode()
    finally:
        writer.transport.abort()


@pytest.mark.parametrize("anyio_backend", ["asyncio", ("asyncio", {"use_uvloop": True})])
async def test_clients_that_hang_up_leave_nothing_behind_and_disturb_nobody(caplog):
    host, chance, before = Host(), random.Random(7), asyncio.all_tasks()

    async def client(port, n):
        style = STYLES[n % len(STYLES)]
        await asyncio.sleep(chance.uniform(0, 0.5))
        if n % 7 == 0:
            assert f"<patient-{n}>" in await get(port, f"/{style}/patient-{n}", None)
            return
        await get(
            port, f"/{style}/hasty-{n}", chance.choice([0, 0.002, 0.02, 0.2]) * chance.random()
        )

    with anyio.fail_after(60):
        async with host.agent.open() as conn:
            async with serving(host.app(conn)) as port:
                await asyncio.gather(*(client(port, n) for n in range(140)))
            while host.tally["digging"]:
                host.changed.clear()
                await host.changed.wait()
            assert not any(node.pending for node in conn.scan().nodes)
    assert host.tally["dug"] >= 20
    assert asyncio.all_tasks() == before
    assert [r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING] == []
