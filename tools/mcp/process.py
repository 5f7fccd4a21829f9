"""Runs an MCP server as a child process, and talks to it over its standard input and output.

The SDK's transport ends only when the output pipe does, which a child of the server can keep open
for ever. This one ends when the server does, and limits the size of a message.
"""

import asyncio
import json
import logging
import os
import signal
from asyncio.subprocess import SubprocessStreamProtocol
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import StdioServerParameters, types
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage

log = logging.getLogger("frameweave")

MAX_MCP_MESSAGE = 64 * 1024 * 1024
"""Bytes in one line from a process, or one event from a URL. It has room for `Media` in base64."""

_LAST_OUTPUT_SECONDS = 0.1
_EXIT_SECONDS = 2


class _ServerProcess(SubprocessStreamProtocol):
    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader

    def __init__(self) -> None:
        super().__init__(MAX_MCP_MESSAGE, asyncio.get_running_loop())
        self.exited = asyncio.Event()

    def process_exited(self) -> None:
        super().process_exited()
        self.exited.set()


@asynccontextmanager
async def run_server(
    server: StdioServerParameters, on_end: Callable[[], None]
) -> AsyncIterator[tuple[Any, Any]]:
    """A transport for the SDK's `Client`, which calls `on_end` once no more replies can come.

    Raises `OSError` if the command cannot be started.
    """
    transport, process = await asyncio.get_running_loop().subprocess_exec(
        _ServerProcess,
        server.command,
        *server.args,
        env=get_default_environment() | (server.env or {}),
        cwd=server.cwd,
        stderr=None,
        start_new_session=True,
    )
    to_client, replies = anyio.create_memory_object_stream[SessionMessage]()
    requests, from_client = anyio.create_memory_object_stream[SessionMessage]()
    with to_client, replies, requests, from_client:
        async with anyio.create_task_group() as group:
            group.start_soon(_read, process.stdout, to_client, server.encoding, on_end)
            group.start_soon(_write, process.stdin, from_client, to_client, server.encoding)
            group.start_soon(_close_after_exit, transport, process)
            try:
                yield replies, requests
            finally:
                replies.close()
                with anyio.CancelScope(shield=True):
                    await _stop(transport, process)
                group.cancel_scope.cancel()


async def _read(
    stdout: asyncio.StreamReader,
    to_client: MemoryObjectSendStream[SessionMessage],
    encoding: str,
    on_end: Callable[[], None],
) -> None:
    with to_client, suppress(OSError, anyio.BrokenResourceError, anyio.ClosedResourceError):
        try:
            while line := await stdout.readline():
                if (message := _parse(line.decode(encoding, "replace"))) is not None:
                    await to_client.send(message)
        except ValueError:
            log.error("an MCP server sent a message of more than %d bytes", MAX_MCP_MESSAGE)
    on_end()
    # A server that is blocked on a full pipe would never see that its input has closed.
    with suppress(OSError):
        while await stdout.read(65536):
            pass


def _parse(line: str) -> SessionMessage | None:
    try:
        # Not pydantic's parser, which would drop a whole reply for half of a surrogate pair.
        data = json.loads(line)
        return SessionMessage(types.jsonrpc_message_adapter.validate_python(data, by_name=False))
    except (ValueError, RecursionError):
        if line.strip():
            log.warning("an MCP server wrote a line that is not a message: %.200r", line)
        return None


async def _write(
    stdin: asyncio.StreamWriter,
    from_client: MemoryObjectReceiveStream[SessionMessage],
    to_client: MemoryObjectSendStream[SessionMessage],
    encoding: str,
) -> None:
    with from_client:
        try:
            async for each in from_client:
                line = each.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
                stdin.write(line.encode(encoding))
                await stdin.drain()
        except (OSError, RuntimeError):  # uvloop raises the latter for a closed pipe.
            to_client.close()  # No reply can come to what was not sent.


async def _close_after_exit(
    transport: asyncio.SubprocessTransport, process: _ServerProcess
) -> None:
    await process.exited.wait()
    await asyncio.sleep(_LAST_OUTPUT_SECONDS)
    transport.close()


async def _stop(transport: asyncio.SubprocessTransport, process: _ServerProcess) -> None:
    """Close its input, then terminate it, then kill it, as the protocol prescribes."""
    try:
        process.stdin.close()
        for how in (signal.SIGTERM, signal.SIGKILL, None):
            with anyio.move_on_after(_EXIT_SECONDS):
                await process.exited.wait()
            if process.exited.is_set() or how is None:
                break
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(transport.get_pid(), how)
    finally:
        transport.close()
