"""Runs an MCP server on standard input and output, or on a loopback port."""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, redirect_stdout

import anyio
import uvicorn
from mcp.server.stdio import stdio_server

from frameweave.combinators import Duplex
from frameweave.frames import UsageError
from frameweave.frames.checks import check_count

from .server import mcp_server

_LOOPBACK = "127.0.0.1"


async def serve_stdio(router: Duplex) -> None:
    """Serve one client on standard input and output, until it closes the input.

    Meanwhile whatever a tool or its child processes print goes to standard error. Raises
    `WrongTypeError` if `router` does not accept `ToolCall`.
    """
    server = mcp_server(router)
    async with stdio_server() as (requests, replies):
        # The SDK has pointed the descriptor at stderr, but only until it is done. Text left in
        # Python's buffer would be written after that, into the protocol.
        stdout = sys.stdout
        try:
            with redirect_stdout(sys.stderr):
                await server.run(requests, replies, server.create_initialization_options())
        finally:
            stdout.flush()


@asynccontextmanager
async def serve_http(router: Duplex, *, port: int = 0) -> AsyncIterator[str]:
    """Serve streamable HTTP on loopback until the block ends, and yield the URL.

    Port 0 takes any free one. There is no authentication, so requests that name another host or
    come from another site's page are refused. To serve beyond loopback, mount `mcp_server(router)`
    in your own application.

    Raises `UsageError` if the port is invalid or in use, `WrongTypeError` if `router` does not
    accept `ToolCall`, and whatever opening the router raises.
    """
    if check_count("port", port, least=0) > 65535:
        raise UsageError(f"port must be at most 65535, not {port}")
    server = mcp_server(router)
    app = server.streamable_http_app(host=_LOOPBACK)
    # With the lifespan run here, a router that cannot open raises; uvicorn would exit the process.
    config = uvicorn.Config(app, lifespan="off", log_config=None, timeout_graceful_shutdown=1)
    web = _EmbeddedServer(config)
    ready, stop = asyncio.Event(), asyncio.Event()

    async def run(listener: socket.socket) -> None:
        # In a task of its own: the SDK's task group would wrap the block's errors in a group.
        serving = None
        try:
            async with server.session_manager.run():
                serving = asyncio.create_task(web.serve([listener]))
                ready.set()
                await stop.wait()
        finally:
            # Calls and sessions have ended first, so no open stream holds up the shutdown.
            ready.set()
            web.should_exit = True
            if serving is not None:
                await serving

    with _listen(port) as listener:
        running = asyncio.create_task(run(listener))
        try:
            await ready.wait()
            if not running.done():
                yield f"http://{_LOOPBACK}:{listener.getsockname()[1]}/mcp"
        finally:
            stop.set()
            if not ready.is_set():
                running.cancel()
            with anyio.CancelScope(shield=True):
                await running


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise UsageError(f"cannot listen on port {port} ({error.strerror}): pick another") from None
    # asyncio sets this only on sockets that it made. Without it, each reply's body waits 40 ms for
    # its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _EmbeddedServer(uvicorn.Server):
    """A server that leaves the process's signal handlers to its host."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield
