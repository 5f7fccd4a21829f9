"""What the worker processes of these tests serve."""

import asyncio
import os
from contextlib import asynccontextmanager

from frameweave import Delta, Duplex, ToolCall
from frameweave.frames import Capabilities, ToolSpec


class Tools(Duplex):
    """Every call reports the worker's process id. `safe` and `stream` are idempotent."""

    accepts = (ToolCall,)

    def describe(self, state=None):
        names = "safe", "unsafe", "stream"
        return Capabilities("tools", tools=tuple(ToolSpec(n, "", {}, n != "unsafe") for n in names))

    async def handle(self, request, call):
        if request.name == "stream":
            await call.emit(Delta("", "half an answer"))
        if request.arguments.get("report"):
            await call.progress(str(os.getpid()))
        if request.arguments.get("hang_on") in (os.getpid(), "all"):
            await asyncio.Event().wait()
        if request.arguments.get("crash"):
            os._exit(1)
        while (gate := request.arguments.get("gate")) and not os.access(gate, os.F_OK):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        await asyncio.sleep(request.arguments.get("seconds", 0))
        return [os.getpid(), request.arguments.get("n")]


tools = Tools(max_concurrency=16)
single = Tools(max_concurrency=1)


@asynccontextmanager
async def entered():
    yield tools


def research():
    from frameweave.harness.models import load_model
    from frameweave.harness.research import Research

    env = os.environ
    model = load_model("scripted", base_url=env["MODEL"])
    return Research(env["DB"], folder=env["IN"], out=env["OUT"], model=model, grant=None)
