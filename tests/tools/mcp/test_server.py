"""A router, served to the official client."""

import asyncio
import json
import signal
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from subprocess import PIPE
from urllib.parse import urlsplit

import pytest

pytest.importorskip("mcp")

import httpx2
from mcp import Client, MCPError

from frameweave.combinators import Call
from frameweave.frames import CallError, ToolCall, UsageError, WrongTypeError
from frameweave.tools import ToolRouter, tool
from frameweave.tools.mcp import McpTools, mcp_server, serve_http
from frameweave.tools.mcp.server import PENDING_LIMIT
from frameweave.tools.mcp.transports import _listen

PEER = [sys.executable, str(Path(__file__).with_name("mcp_peer.py"))]


@tool(idempotent=True)
def add(a: int, b: int = 1):
    """Add two numbers."""
    return a + b


@pytest.fixture(params=["auto", "legacy"])
def served(request):
    """Connects the official client over HTTP, in each era of the protocol."""

    @asynccontextmanager
    async def connect(*tools):
        async with serve_http(ToolRouter(tools)) as url, Client(url, mode=request.param) as client:
            yield client

    return connect


async def test_tools_are_listed_and_called(served):
    async with served(add) as client:
        (listed,) = (await client.list_tools()).tools
        result = await client.call_tool("add", {"a": 2})
    assert (listed.name, listed.description) == ("add", "Add two numbers.")
    assert listed.input_schema == add.spec.parameters
    assert listed.annotations.idempotent_hint
    assert (result.content[0].text, result.structured_content) == ("3", {"result": 3})


async def test_failures_reach_the_model_and_the_server_goes_on(served):
    def surrogate():
        raise ValueError("no file named \udcff")

    opaque, broken = tool(lambda: object(), name="opaque"), tool(lambda: ["\udcff"], name="broken")
    async with served(add, opaque, broken, surrogate) as client:
        for name, text in [
            ("add", "Error (invalid_arguments): Object missing required field `a`"),
            ("opaque", "has no JSON form"),
            ("broken", "has no JSON form"),
            ("surrogate", "no file named ?"),
        ]:
            result = await client.call_tool(name)
            assert result.is_error
            assert text in result.content[0].text
        with pytest.raises(MCPError, match="Did you mean 'add'"):
            await client.call_tool("ad")
        assert not (await client.call_tool("add", {"a": 1})).is_error


async def test_progress_crosses_with_a_number_that_always_rises(served):
    async def work(call: Call):
        await call.progress("starting")
        await call.progress("still starting", total=float("inf"))
        await call.progress(done=1, total=2)
        await call.progress("again", done=1, total=2)

    seen = []

    async def note(*report):
        seen.append(report)

    async with served(work) as client:
        await client.call_tool("work", progress_callback=note)
    assert seen == [
        (0, None, "starting"),
        (0.001, None, "still starting"),
        (1, 2, None),
        (1.001, 2, "again"),
    ]


async def test_a_clients_cancel_stops_the_tool(served, gate):
    async with served(gate.wait, add) as client:
        caller = asyncio.create_task(client.call_tool("wait"))
        await gate.until(started=1)
        caller.cancel()
        await gate.until(stopped=1)
        assert not (await client.call_tool("add", {"a": 1})).is_error


async def test_a_call_past_the_pending_limit_is_busy(gate):
    async with Client(mcp_server(ToolRouter([gate.wait]))) as client:
        calls = [asyncio.create_task(client.call_tool("wait")) for _ in range(PENDING_LIMIT + 1)]
        (first,), _ = await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
        assert "(busy)" in first.result().content[0].text
        gate.opened.set()
        assert sum(result.is_error for result in await asyncio.gather(*calls)) == 1


async def test_stopping_the_server_stops_its_tools_and_leaves_the_host_as_it_was(gate):
    handler = signal.getsignal(signal.SIGINT)

    async def call(url):
        async with McpTools(url).open() as conn:
            return await conn.call(ToolCall("wait"))

    async with serve_http(ToolRouter([gate.wait])) as url:
        assert signal.getsignal(signal.SIGINT) == handler
        caller = asyncio.create_task(call(url))
        await gate.until(started=1)
    assert gate.stopped == [""]
    assert (await caller).error.code in ("closed", "unavailable")


async def test_http_takes_only_local_and_modest_requests():
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    async with serve_http(ToolRouter([add])) as url, httpx2.AsyncClient(trust_env=False) as http:
        assert urlsplit(url).hostname == "127.0.0.1"
        foreign_host = await http.post(url, json=ping, headers={"Host": "site.invalid"})
        foreign_page = await http.post(url, json=ping, headers={"Origin": "http://site.invalid"})
        huge = await http.post(url, json="x" * (4 * 1024 * 1024 - 1))
    assert [r.status_code for r in (foreign_host, foreign_page, huge)] == [421, 403, 413]


async def test_failures_to_serve_are_raised_as_themselves():
    async def serve(router, **options):
        async with serve_http(router, **options):
            raise KeyError("from the block")

    router = ToolRouter([add])
    async with serve_http(router) as url:
        with pytest.raises(UsageError, match="cannot listen on port"):
            await serve(router, port=urlsplit(url).port)
    with pytest.raises(UsageError, match="at most 65535"):
        await serve(router, port=65536)
    with pytest.raises(WrongTypeError, match="pass a ToolRouter"):
        await serve([add])
    with pytest.raises(CallError, match="cannot open"):
        await serve(McpTools([sys.executable, "-c", ""]))
    with pytest.raises(KeyError):
        await serve(router)


async def test_a_tool_that_prints_leaves_the_stdio_stream_clean():
    server = await asyncio.create_subprocess_exec(
        *PEER, "ours", stdin=PIPE, stdout=PIPE, stderr=PIPE, env={}
    )

    async def exchange(method, params, **more):
        message = {"jsonrpc": "2.0", "method": method, "params": params, **more}
        server.stdin.write(json.dumps(message).encode() + b"\n")
        return json.loads(await server.stdout.readline()) if more else None

    client = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    await exchange("initialize", hello, id=1)
    await exchange("notifications/initialized", {})
    reply = await exchange("tools/call", {"name": "noisy"}, id=2)
    server.stdin.close()
    rest, noise = await server.communicate()
    assert reply["result"]["content"] == [{"type": "text", "text": "quiet"}]
    assert (rest, server.returncode) == (b"", 0)
    assert sorted(noise.split()) == [b"buffered", b"child", b"printed", b"raw"]


def test_replies_over_http_are_not_held_back_for_an_acknowledgement():
    with (
        _listen(0) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as accepted,
    ):
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
