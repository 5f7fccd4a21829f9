"""Keeps a session with an MCP server open, and replaces it when the server has forgotten it."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import copy_context
from typing import Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from frameweave.frames import CallError, UsageError

from .failures import ATTEMPT, Attempt, gone_error, note_response, open_error
from .process import MAX_MCP_MESSAGE, run_server

log = logging.getLogger("frameweave")

_CLOSE_SECONDS = 5


class Session:
    """One handshake with a server. It closes once it is retired and its last call has ended."""

    client: Client
    tools: dict[str, types.Tool]

    def __init__(self, replaceable: bool) -> None:
        self._replaceable = replaceable
        self.error: CallError | None = None
        self.settled = asyncio.Event()
        self.unused = asyncio.Event()
        self.scope = anyio.CancelScope()
        self.retired = False
        self.gone = False
        self.calls = 0

    def lose(self) -> None:
        """Note that its process has died, so that no later call is sent to it."""
        self.gone = True
        if self._replaceable:
            self.retire()

    def retire(self) -> None:
        """Send no more calls this way. Those in flight go on to their own answers."""
        self.retired = True
        if not self.calls:
            self.unused.set()


class Sessions:
    """The current session with one server, and any retired ones that still have calls."""

    def __init__(
        self,
        server: Any,
        name: str,
        headers: Mapping[str, str],
        open_timeout: float,
        max_tools: int,
        restart: bool,
    ) -> None:
        self._server, self._name = server, name
        self._headers, self._open_timeout = headers, open_timeout
        self._max_tools, self._restart = max_tools, restart
        self._current: Session | None = None
        self._tasks: dict[asyncio.Task[None], Session] = {}
        # A session outlives the call that happened to open it, so it must not join that call.
        self._context = copy_context()

    @asynccontextmanager
    async def use(self) -> AsyncIterator[Session]:
        """Hold the current session for one call. Callers that find none share one new handshake.

        Raises `CallError` if that fails or takes over `open_timeout`, or if the process has died.
        """
        if self._current is None or self._current.retired:
            self._current = self._start()
        session = self._current
        session.calls += 1
        try:
            await session.settled.wait()
            if (error := session.error) is not None:
                raise CallError(error.code, error.message, error.retryable)
            if session.gone:
                raise gone_error(self._name, "did not run", self._restart)
            yield session
        finally:
            session.calls -= 1
            if session.retired:
                session.retire()

    async def aclose(self) -> None:
        """End every session, and wait until their processes have gone."""
        for session in self._tasks.values():
            session.unused.set()
            if not session.settled.is_set():
                session.scope.cancel()
        if self._tasks:
            with anyio.CancelScope(shield=True):
                await asyncio.wait(self._tasks)

    def _start(self) -> Session:
        # A task for each, since the SDK's client must be entered and left by the same one.
        session = Session(self._restart)
        task = asyncio.create_task(self._hold(session), context=self._context.copy())
        self._tasks[task] = session
        task.add_done_callback(self._tasks.pop)
        return session

    async def _hold(self, session: Session) -> None:
        ATTEMPT.set(attempt := Attempt())
        failure: Exception = TimeoutError()
        try:
            with session.scope as scope:
                scope.deadline = anyio.current_time() + self._open_timeout
                async with AsyncExitStack() as stack:
                    session.client = await self._connect(stack, session)
                    session.tools = await self._list_tools(session.client)
                    scope.deadline = float("inf")
                    session.settled.set()
                    await session.unused.wait()
                    scope.deadline = anyio.current_time() + _CLOSE_SECONDS
        except Exception as error:
            log.debug("the session with the MCP server %r failed", self._name, exc_info=error)
            failure = error
        finally:
            session.retire()
            if not session.settled.is_set():
                session.error = open_error(self._name, failure, attempt, self._open_timeout)
                session.settled.set()

    async def _connect(self, stack: AsyncExitStack, session: Session) -> Client:
        server = self._server
        if isinstance(server, str):
            # No read timeout: the call's deadline limits how long a tool may take.
            timeout = httpx2.Timeout(self._open_timeout, read=None, pool=None)
            http = httpx2.AsyncClient(
                headers=self._headers, timeout=timeout, event_hooks={"response": [note_response]}
            )
            server = streamable_http_client(
                server,
                http_client=await stack.enter_async_context(http),
                max_sse_event_size=MAX_MCP_MESSAGE,
                keep_open_on_network_error=True,
            )
        elif isinstance(server, StdioServerParameters) and sys.platform != "win32":
            # Windows needs the SDK's job objects to end a process.
            server = run_server(server, session.lose)
        return await stack.enter_async_context(Client(server))

    async def _list_tools(self, client: Client) -> dict[str, types.Tool]:
        tools: list[types.Tool] = []
        cursor = None
        while True:
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if len(tools) > self._max_tools:
                raise UsageError(f"it lists more than {self._max_tools} tools")
            if not (cursor := page.next_cursor):
                return {tool.name: tool for tool in tools}
