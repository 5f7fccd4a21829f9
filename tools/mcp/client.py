"""An MCP server, mounted as a duplex of tools."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, NamedTuple

import anyio
import httpx2
import msgspec
from anyio.abc import ObjectReceiveStream
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client
from mcp.server import MCPServer, Server
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from msgspec.structs import replace

from frameweave.combinators import Call, Duplex
from frameweave.frames import (
    CallError,
    Capabilities,
    EncodeError,
    Progress,
    ToolCall,
    ToolSpec,
    UsageError,
    WrongTypeError,
)
from frameweave.frames.checks import check_seconds
from frameweave.frames.errors import unwrap_first

from ..export import to_json
from ..router import unknown_tool
from .results import from_mcp

TOOL_LIMIT = 1000
"""Tools that one server may list."""

PROGRESS_LIMIT = 256
"""Unread progress reports kept for one call. MCP cannot slow a server down, so more are dropped."""

ServerAddress = (
    str | Sequence[str | os.PathLike[str]] | StdioServerParameters | Server[Any] | MCPServer
)


class _McpSession(NamedTuple):
    client: Client
    specs: dict[str, ToolSpec]
    server_names: dict[str, str]


class McpTools(Duplex):
    """The tools of an MCP server. Put it in a `ToolRouter`, or use it as a duplex by itself.

    Each connection starts or contacts the server, and lists its tools once. Progress and
    cancellation are forwarded. If the server dies, every pending call is answered with
    `unavailable`. Construction raises `UsageError` or `WrongTypeError` for a bad argument.

    Args:
        server: a URL; a command as a list, to run and talk to over stdio; or the SDK's
            `StdioServerParameters`, `Server` or `MCPServer`.
        prefix: put before each tool's name. Characters that model APIs refuse become `_`.
        only: the server's names for the tools to offer; by default all.
        env: for a command, variables to add. It inherits only a few, such as `PATH` and `HOME`.
        headers: for a URL, HTTP headers to send.
        open_timeout: seconds for the server to start and list its tools.
    """

    kind = "mcp"
    accepts = (ToolCall,)

    def __init__(
        self,
        server: ServerAddress,
        *,
        name: str | None = None,
        prefix: str = "",
        only: Collection[str] | None = None,
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        open_timeout: float = 30,
        max_concurrency: int = 64,
        timeout: float | None = None,
    ) -> None:
        super().__init__(name=name, max_concurrency=max_concurrency, timeout=timeout)
        if isinstance(only, str):
            raise WrongTypeError(f"only takes a list of names: write [{only!r}]")
        self._server = _check_address(server, env, headers)
        self._headers = dict(headers or {})
        self._prefix = prefix
        self._only = None if only is None else frozenset(only)
        self._open_timeout = check_seconds("open_timeout", open_timeout)

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[Any]:
        """Connect to the server and list its tools.

        Raises `CallError` (`unavailable`) if that fails or takes over `open_timeout`, and
        `UsageError` if `only` names a missing tool or two tools would get the same name.
        """
        async with AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(self._open_timeout):
                    client = await self._connect(stack)
                    listed = await _list_tools(client)
            except Exception as error:
                reason = f"cannot open the MCP server {self.name!r}: {self._explain(error)}"
                raise CallError("unavailable", reason, retryable=True) from None
            yield self._new_session(client, listed)

    def describe(self, state: Any = None) -> Capabilities:
        """The server's tools. The list is empty unless `state` is that of an open connection."""
        tools = () if state is None else tuple(state.specs.values())
        return replace(super().describe(state), tools=tools)

    async def handle(self, request: ToolCall, call: Call) -> Any:
        """Call the server's tool, and forward its progress before the result.

        Raises `CallError`: `unknown_tool`, `invalid_arguments`, `unavailable`, `tool_error`, or the
        code that a frameweave server sent.
        """
        session: _McpSession = call.state
        if request.name not in session.specs:
            raise unknown_tool(request.name, list(session.specs))
        try:
            # Checked here, because a value that the SDK cannot encode ends the whole session.
            arguments = msgspec.json.decode(to_json(request.arguments, "an argument"))
        except EncodeError as error:
            raise CallError("invalid_arguments", str(error)) from None
        reports, unread = anyio.create_memory_object_stream[Progress](PROGRESS_LIMIT)

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            # The SDK starts a task for each report, so waiting here would pile tasks up.
            with suppress(anyio.WouldBlock, anyio.ClosedResourceError, anyio.BrokenResourceError):
                reports.send_nowait(Progress(request.call_id, message or "", progress, total))

        name = session.server_names[request.name]
        outcome: types.CallToolResult | MCPError
        with reports, unread:
            async with anyio.create_task_group() as group:
                group.start_soon(_forward_progress, unread, call)
                try:
                    outcome = await session.client.call_tool(
                        name, arguments, progress_callback=on_progress
                    )
                except MCPError as error:
                    outcome = error  # Raised below, after the progress that came before it.
                reports.close()
        if isinstance(outcome, MCPError):
            raise self._call_error(outcome)
        return from_mcp(outcome)

    async def _connect(self, stack: AsyncExitStack) -> Client:
        server: Any = self._server
        if isinstance(server, str):
            # No read timeout: the call's deadline limits how long a tool may take.
            timeout = httpx2.Timeout(self._open_timeout, read=None, pool=None)
            http = httpx2.AsyncClient(headers=self._headers, timeout=timeout)
            await stack.enter_async_context(http)
            server = streamable_http_client(
                server, http_client=http, keep_open_on_network_error=True
            )
        return await stack.enter_async_context(Client(server))

    def _new_session(self, client: Client, listed: list[types.Tool]) -> _McpSession:
        if missing := (self._only or frozenset()) - {tool.name for tool in listed}:
            raise UsageError(f"{self.name!r} has no tool named {', '.join(sorted(missing))}")
        session = _McpSession(client, {}, {})
        for tool in listed:
            if self._only is not None and tool.name not in self._only:
                continue
            name = re.sub(r"[^A-Za-z0-9_-]", "_", self._prefix + tool.name)[:64]
            if session.server_names.setdefault(name, tool.name) != tool.name:
                raise UsageError(
                    f"{session.server_names[name]!r} and {tool.name!r} of {self.name!r} would both "
                    f"be named {name!r}: choose one with only="
                )
            hints = tool.annotations or types.ToolAnnotations()
            idempotent = bool(hints.idempotent_hint or hints.read_only_hint)
            description = tool.description or ""
            session.specs[name] = ToolSpec(name, description, tool.input_schema, idempotent)
        return session

    def _call_error(self, error: MCPError) -> CallError:
        if isinstance(error, ConnectionClosedError | SessionNotFoundError):
            # A server behind a URL may come back. A child process needs a new connection.
            retryable = isinstance(self._server, str) and isinstance(error, ConnectionClosedError)
            return CallError("unavailable", f"the MCP server {self.name!r} has gone", retryable)
        code = "invalid_arguments" if error.code == types.INVALID_PARAMS else "tool_error"
        return CallError(code, error.message)

    def _explain(self, error: BaseException) -> str:
        error = unwrap_first(error)
        if isinstance(error, TimeoutError):
            return f"no answer within {self._open_timeout:g} s"
        if isinstance(error, ConnectionClosedError) and error.__cause__ is not None:
            error = error.__cause__
        return str(error) or type(error).__name__


def _check_address(
    server: ServerAddress, env: Mapping[str, str] | None, headers: Mapping[str, str] | None
) -> ServerAddress:
    # Neither a URL nor a command is ever quoted in a message, since either may hold a key.
    if headers is not None and not isinstance(server, str):
        raise UsageError("headers= is for a server given by URL")
    if isinstance(server, list | tuple) and server:
        command, *args = map(os.fspath, server)
        return StdioServerParameters(command=command, args=args, env=dict(env or {}))
    if env is not None:
        raise UsageError("env= is for a server given as a command")
    if isinstance(server, StdioServerParameters | Server | MCPServer) or (
        isinstance(server, str) and server.startswith(("http://", "https://"))
    ):
        return server
    raise UsageError('server must be an http(s) URL, or a command as a list: ["python", "app.py"]')


async def _list_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if len(tools) > TOOL_LIMIT:
            raise UsageError(f"it lists more than {TOOL_LIMIT} tools")
        if not (cursor := page.next_cursor):
            return tools


async def _forward_progress(reports: ObjectReceiveStream[Progress], call: Call) -> None:
    async for report in reports:
        await call.emit(report)
