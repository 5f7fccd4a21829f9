"""Servers for the MCP tests to start: `theirs` is the SDK's own kind, `ours` serves a router."""

import asyncio
import os
import subprocess
import sys

from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Image
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from frameweave.combinators import Call
from frameweave.tools import SyncCall, ToolRouter
from frameweave.tools.mcp import serve_http, serve_stdio


def theirs():
    server, stopped = MCPServer("theirs", log_level="CRITICAL"), asyncio.Event()

    @server.tool(name="math.add", annotations=ToolAnnotations(read_only_hint=True))
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @server.tool()
    def variable(name: str) -> str:
        return os.environ.get(name, "unset")

    @server.tool()
    def picture():
        return Image(data=b"png", format="png")

    @server.tool()
    def refuse():
        raise ToolError("not today")

    @server.tool()
    async def count(to: int, context: Context):
        for n in range(to):
            await context.report_progress(n + 1, to, "counting")

    @server.tool()
    async def hang(context: Context):
        try:
            await context.report_progress(0)
            await asyncio.Event().wait()
        finally:
            stopped.set()

    @server.tool()
    async def was_stopped() -> bool:
        return await stopped.wait()

    @server.tool()
    async def die():
        os._exit(1)

    return server


def noisy(call: SyncCall):
    print("printed")
    sys.__stdout__.write("buffered\n")
    os.write(1, b"raw\n")
    subprocess.run([sys.executable, "-c", "print('child')"], check=True)
    call.progress("made a noise")
    return "quiet"


async def hang(call: Call):
    await call.progress()
    await asyncio.Event().wait()


async def die():
    os._exit(1)


async def ours_on_http():
    async with serve_http(ToolRouter([hang, die])) as url:
        print(url, flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    match sys.argv[1]:
        case "theirs":
            theirs().run()
        case "ours":
            asyncio.run(serve_stdio(ToolRouter([noisy, hang])))
        case "ours-on-http":
            asyncio.run(ours_on_http())
