"""An MCP server, mounted as a duplex of tools."""

import os
import re
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, NamedTuple

import anyio
import msgspec
from anyio.abc import ObjectReceiveStream
from mcp import MCPError, StdioServerParameters, types
from mcp.server import MCPServer, Server
from mcp.shared.exceptions import ConnectionClosedError
from msgspec.structs import replace

from frameweave.combinators import Call, Duplex
from frameweave.frames import (
    CallError,
    Capabilities,
    EncodeError,
    Progress,
    ToolCall,
    ToolResult,
    ToolSpec,
    UsageError,
    WrongTypeError,
)
from frameweave.frames.checks import check_seconds
from frameweave.stores.http.keys import redact

from ..export import to_json
from ..router import unknown_tool
from ..schemas import complete
from ..shapes.repair import repair
from .failures import ATTEMPT, Attempt, call_error
from .results import from_mcp
from .sessions import Sessions

TOOL_LIMIT = 1000
"""Tools that one server may list."""

PROGRESS_LIMIT = 256
"""Unread progress reports kept for one call. MCP cannot slow a server down, so more are dropped."""

_KEY_HEADER = re.compile("auth|key|token|secret|cookie", re.IGNORECASE)

ServerAddress = (
    str | Sequence[str | os.PathLike[str]] | StdioServerParameters | Server[Any] | MCPServer
)


class _Mount(NamedTuple):
    sessions: Sessions
    specs: dict[str, ToolSpec]
    server_names: dict[str, str]


class McpTools(Duplex):
    """The tools of an MCP server. Put it in a `ToolRouter`, or use it as a duplex by itself.

    Each connection starts or contacts the server, and lists its tools once. Progress and
    cancellation are forwarded. If the server dies, every pending call is answered with
    `unavailable`. If it restarts or forgets the session, the next call opens a new one. A call is
    sent again only if the server refused it for want of a session, so none runs twice.

    A result's `value` is its structured content if it has any, or else its text, or else its
    content blocks as dicts. A model is also shown all of the text, and binary content as `Media`:
    see the result's `shown`. The server checks the arguments, after a list or object that came as a
    JSON string has been decoded. Error codes are kept if the server is a frameweave router.

    Construction raises `UsageError` or `WrongTypeError` for a bad argument.

    Args:
        server: a URL; a command as a list, to run and talk to over stdio; or the SDK's
            `StdioServerParameters`, `Server` or `MCPServer`.
        prefix: put before each tool's name. Characters that model APIs refuse become `_`.
        only: the server's names for the tools to offer; by default all that need no MCP task.
        env: for a command, variables to add. It inherits only a few, such as `PATH` and `HOME`.
        headers: for a URL, HTTP headers to send.
        open_timeout: seconds for the server to start and list its tools.
        restart: for a command, whether the next call after its death runs it again. It is off by
            default, since the new process silently lacks the state of the old one.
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
        restart: bool = False,
    ) -> None:
        super().__init__(name=name, max_concurrency=max_concurrency, timeout=timeout)
        if isinstance(only, str):
            raise WrongTypeError(f"only takes a list of names: write [{only!r}]")
        self._server = _check_address(server, env, headers)
        self._headers = dict(headers or {})
        self._restart = restart and isinstance(self._server, StdioServerParameters)
        self._prefix = prefix
        self._only = None if only is None else frozenset(only)
        self._open_timeout = check_seconds("open_timeout", open_timeout)

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[Any]:
        """Connect to the server and list its tools.

        Raises `CallError` (`unavailable`, `unauthorized` or `rate_limited`) if that fails or takes
        over `open_timeout`, and `UsageError` if `only` names a missing tool or two tools would
        get the same name.
        """
        sessions = Sessions(
            self._server, self.name, self._headers, self._open_timeout, TOOL_LIMIT, self._restart
        )
        async with aclosing(sessions):
            try:
                async with sessions.use() as session:
                    listed = list(session.tools.values())
            except CallError as error:
                raise self._redacted(error) from None
            yield self._mount(sessions, listed)

    def describe(self, state: Any = None) -> Capabilities:
        """The server's tools. The list is empty unless `state` is that of an open connection."""
        tools = () if state is None else tuple(state.specs.values())
        return replace(super().describe(state), tools=tools)

    async def handle(self, request: ToolCall, call: Call) -> ToolResult:
        """Call the server's tool, and forward its progress before the result.

        Raises `CallError`: `unknown_tool`, `invalid_arguments`, `unavailable`, `tool_error`, the
        code for an HTTP status, or the code that a frameweave server sent.
        """
        mount: _Mount = call.state
        if request.name not in mount.specs:
            raise unknown_tool(request.name, list(mount.specs))
        try:
            # Checked here, because a value that the SDK cannot encode ends the whole session.
            arguments = msgspec.json.decode(to_json(request.arguments, "an argument"))
        except EncodeError as error:
            raise CallError("invalid_arguments", str(error)) from None
        arguments = repair(arguments, mount.specs[request.name].parameters)
        reports, unread = anyio.create_memory_object_stream[Progress](PROGRESS_LIMIT)

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            # The SDK starts a task for each report, so waiting here would pile tasks up.
            with suppress(anyio.WouldBlock, anyio.ClosedResourceError, anyio.BrokenResourceError):
                reports.send_nowait(Progress(request.call_id, message or "", progress, total))

        name = mount.server_names[request.name]
        outcome: types.CallToolResult | CallError
        with reports, unread:
            async with anyio.create_task_group() as group:
                group.start_soon(_forward_progress, unread, call)
                try:
                    outcome = await self._call(mount.sessions, name, arguments, on_progress)
                except CallError as error:
                    outcome = error  # Raised below, after the progress that came before it.
                reports.close()
        if isinstance(outcome, CallError):
            raise self._redacted(outcome)
        return from_mcp(outcome, request.call_id)

    async def _call(
        self, sessions: Sessions, name: str, arguments: dict[str, Any], on_progress: Any
    ) -> types.CallToolResult:
        for _ in range(2):
            async with sessions.use() as session:
                if name not in session.tools:
                    raise CallError(
                        "unknown_tool", f"{self.name!r} no longer has the tool {name!r}"
                    )
                ATTEMPT.set(attempt := Attempt())
                try:
                    return await session.client.call_tool(
                        name, arguments, progress_callback=on_progress
                    )
                except MCPError as error:
                    failure = error
                forgotten = attempt.was_forgotten(failure)
                if forgotten or (self._restart and isinstance(failure, ConnectionClosedError)):
                    session.retire()
            if not forgotten:
                break
        raise call_error(
            self.name, failure, attempt, self._restart or isinstance(self._server, str)
        )

    def _redacted(self, error: CallError) -> CallError:
        """A server may quote the key that it refuses."""
        keys = [value for name, value in self._headers.items() if _KEY_HEADER.search(name)]
        return CallError(error.code, redact(error.message, *keys), error.retryable)

    def _offers(self, tool: types.Tool) -> bool:
        if self._only is not None:
            return tool.name in self._only
        # We start no tasks, so each call to such a tool would fail.
        return tool.execution is None or tool.execution.task_support != "required"

    def _mount(self, sessions: Sessions, listed: list[types.Tool]) -> _Mount:
        if missing := (self._only or frozenset()) - {tool.name for tool in listed}:
            raise UsageError(f"{self.name!r} has no tool named {', '.join(sorted(missing))}")
        mount = _Mount(sessions, {}, {})
        for tool in listed:
            if not self._offers(tool):
                continue
            name = re.sub(r"[^A-Za-z0-9_-]", "_", self._prefix + tool.name)[:64]
            if mount.server_names.setdefault(name, tool.name) != tool.name:
                raise UsageError(
                    f"{mount.server_names[name]!r} and {tool.name!r} of {self.name!r} would both "
                    f"be named {name!r}: choose one with only="
                )
            hints = tool.annotations or types.ToolAnnotations()
            read_only = bool(hints.read_only_hint)
            idempotent = read_only or bool(hints.idempotent_hint)
            schema = complete(tool.input_schema)
            mount.specs[name] = ToolSpec(
                name, tool.description or "", schema, idempotent, read_only
            )
        return mount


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


async def _forward_progress(reports: ObjectReceiveStream[Progress], call: Call) -> None:
    async for report in reports:
        await call.emit(report)
