"""Offers the tools of a duplex to MCP clients."""

import math
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from frameweave.combinators import Connection, Duplex
from frameweave.frames import (
    Describe,
    ErrorInfo,
    Interim,
    Progress,
    ToolCall,
    ToolResult,
    ToolSpec,
    WrongTypeError,
)

from ..export import replace_surrogates
from .results import to_mcp

PENDING_LIMIT = 1024
"""The most calls in flight, from all clients. MCP has no backpressure, so more get `busy`."""

_BUSY = ErrorInfo("busy", "the server has too many calls in flight", retryable=True)

_Context = ServerRequestContext[Connection]


def mcp_server(router: Duplex) -> Server[Connection]:
    """The official SDK's server over a router, or any duplex that describes its tools.

    The router is open while the server runs, and its limits hold across all HTTP clients. Progress
    reaches a client that asks for it. A client that cancels or goes away cancels the tool.

    Text is sent as text. Any other value is sent as JSON text and as structured content, under
    `result` if it is not an object. Each `Media` in it becomes an image, audio, resource or link
    block. MCP needs the number in a progress report to rise, so one that does not gets 0.001 added.

    Raises `WrongTypeError` if `router` is not a duplex that accepts `ToolCall`.
    """
    if not isinstance(router, Duplex) or not issubclass(ToolCall, router.accepts):
        raise WrongTypeError(f"cannot serve {router!r}: pass a ToolRouter")
    pending = 0

    async def list_tools(context: _Context, params: Any) -> types.ListToolsResult:
        described = (await context.lifespan_context.call(Describe())).unwrap()
        return types.ListToolsResult(tools=[_mcp_tool(spec) for spec in described.tools])

    async def call_tool(
        context: _Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        nonlocal pending
        request = ToolCall(params.name, params.arguments or {})
        if pending >= PENDING_LIMIT:
            return to_mcp(ToolResult(request.call_id, error=_BUSY))
        pending += 1
        try:
            result = await context.lifespan_context.call(
                request, on_progress=_ProgressForwarder(context)
            )
        finally:
            pending -= 1
        if result.error is not None and result.error.code == "unknown_tool":
            # The protocol's one exception to the rule that a failed call is a result.
            raise MCPError(types.INVALID_PARAMS, replace_surrogates(result.error.message))
        return to_mcp(result)

    return Server(
        router.name,
        version=version("frameweave"),
        lifespan=lambda server: router.open(),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _mcp_tool(spec: ToolSpec) -> types.Tool:
    return types.Tool(
        name=spec.name,
        description=spec.description,
        input_schema=spec.parameters,
        annotations=types.ToolAnnotations(
            idempotent_hint=spec.idempotent, read_only_hint=spec.read_only
        ),
    )


class _ProgressForwarder:
    """Forwards one call's progress. MCP requires a number that rises with each notification."""

    def __init__(self, context: _Context) -> None:
        self._session = context.session
        self._minimum = 0.0

    async def __call__(self, frame: Interim) -> None:
        if not isinstance(frame, Progress):
            return
        done = max(_finite(frame.done) or 0.0, self._minimum)
        self._minimum = max(round(done + 0.001, 6), math.nextafter(done, math.inf))
        message = replace_surrogates(frame.message)
        await self._session.report_progress(done, _finite(frame.total), message or None)


def _finite(number: float | None) -> float | None:
    return float(number) if number is not None and math.isfinite(number) else None
