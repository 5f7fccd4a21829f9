"""The duplex that answers a `ToolCall` with the tool it names."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from frameweave.combinators import Call, Connection, Duplex
from frameweave.frames import (
    CallError,
    Capabilities,
    Describe,
    ToolCall,
    ToolSpec,
    UsageError,
    WrongTypeError,
)

from .definition import Tool, run_tool
from .threads import ToolThreads

_NAMES_SHOWN = 20


class _Route(NamedTuple):
    spec: ToolSpec
    target: Tool[..., Any] | Duplex


@dataclass
class _RouterState:
    """The state of one connection to a router."""

    routes: dict[str, _Route]
    threads: ToolThreads


class ToolRouter(Duplex):
    """Runs tools by name, with checked arguments. Every call gets exactly one `ToolResult`.

    A tool's failure becomes the result's `error`. Construction raises `WrongTypeError` for an item
    that is not a tool, and `UsageError` for a bad limit or two tools with one name. A name clash
    with a remote duplex is raised when the router opens.

    Args:
        tools: functions, tools, and duplexes that serve `ToolCall`, such as another router or an
            MCP server. A duplex brings the tools that it describes, and is opened and closed with
            the router. One that does not define `describe` is a single tool, under its own name.
            A mapping gives functions their names.
        max_concurrency: how many tools may run at once, and how many threads sync tools may hold.
        timeout: seconds a tool may run, counted from its start.
        policy: what a call past `max_concurrency` does: `"wait"`, or fail at once as `"busy"`.
        max_queue: how many calls may wait before the next fails as `busy`. With no limit here,
            senders are held back instead.
    """

    kind = "router"
    accepts = (ToolCall,)

    def __init__(
        self,
        tools: Iterable[Callable[..., Any] | Duplex] | Mapping[str, Callable[..., Any]],
        *,
        name: str | None = None,
        max_concurrency: int = 64,
        timeout: float | None = None,
        policy: Literal["wait", "busy"] = "wait",
        max_queue: int | None = None,
    ) -> None:
        self._targets = _targets(tools)
        super().__init__(
            name=name,
            max_concurrency=max_concurrency,
            timeout=timeout,
            policy=policy,
            max_queue=max_queue,
            uses=[
                duplex
                for target in self._targets
                for duplex in (target.uses if isinstance(target, Tool) else (target,))
            ],
        )
        self._routes = self._build_routes({d: d.describe() for d in self._duplexes()})

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[Any]:
        """Hold the threads for sync tools. Closing does not wait for a tool that is stuck."""
        with closing(ToolThreads(self.max_concurrency)) as threads:
            yield _RouterState(self._routes, threads)

    async def opened(self, state: Any, connections: Mapping[Duplex, Connection]) -> None:
        """Add the tools of remote duplexes, known only now. A name clash raises `UsageError`."""
        state.routes = self._build_routes(
            {d: (await connections[d].call(Describe())).unwrap() for d in self._duplexes()}
        )

    def describe(self, state: Any = None) -> Capabilities:
        """The tools, in the order given. Remote tools are listed only on an open connection."""
        routes = self._routes if state is None else state.routes
        specs = tuple(route.spec for route in routes.values())
        idempotent = bool(specs) and all(spec.idempotent for spec in specs)
        return replace(super().describe(state), tools=specs, idempotent=idempotent)

    async def handle(self, request: ToolCall, call: Call) -> Any:
        """Run or forward the call. Raises `CallError` for an unknown tool or bad arguments."""
        state: _RouterState = call.state
        route = state.routes.get(request.name)
        if route is None:
            raise unknown_tool(request.name, list(state.routes))
        if isinstance(route.target, Tool):
            return await run_tool(route.target, request, call, state.threads)
        return await call.forward(route.target)

    def _duplexes(self) -> list[Duplex]:
        return [target for target in self._targets if isinstance(target, Duplex)]

    def _build_routes(self, described: Mapping[Duplex, Capabilities]) -> dict[str, _Route]:
        routes: dict[str, _Route] = {}
        for target in self._targets:
            specs = (
                [target.spec] if isinstance(target, Tool) else _specs_of(target, described[target])
            )
            for spec in specs:
                if spec.name in routes:
                    raise UsageError(
                        f"{self.name!r} has two tools named {spec.name!r}: "
                        "give one another name=, or its MCP server a prefix="
                    )
                routes[spec.name] = _Route(spec, target)
        return routes


def find_tool(router: ToolRouter, name: str) -> Tool[..., Any] | None:
    """The function behind a name, through any inner routers. None if another duplex serves it."""
    route = router._routes.get(name)
    target = None if route is None else route.target
    if isinstance(target, ToolRouter):
        return find_tool(target, name)
    return target if isinstance(target, Tool) else None


def _targets(tools: Any) -> list[Tool[..., Any] | Duplex]:
    if isinstance(tools, Mapping):
        return [Tool(function, name=name) for name, function in tools.items()]
    if isinstance(tools, str | Duplex) or not isinstance(tools, Iterable):
        raise WrongTypeError(f"tools must be a list of tools, not a {type(tools).__name__}")
    targets = [item if isinstance(item, Tool | Duplex) else Tool(item) for item in tools]
    for target in targets:
        if isinstance(target, Duplex) and not issubclass(ToolCall, target.accepts):
            raise WrongTypeError(f"{target.name!r} does not take TOOL_CALL, so it is not a tool")
    return targets


def _specs_of(duplex: Duplex, described: Capabilities) -> Iterable[ToolSpec]:
    if type(duplex).describe is Duplex.describe:
        # A duplex that lists no tools is itself one tool, which takes any arguments.
        return [ToolSpec(duplex.name, "", {"type": "object"}, described.idempotent)]
    return [replace(s, idempotent=s.idempotent or described.idempotent) for s in described.tools]


def unknown_tool(name: str, known: list[str]) -> CallError:
    """Build the `unknown_tool` error, which suggests a close name or lists the known ones."""
    name = str(name)[:100]
    if close := get_close_matches(name, known, n=1):
        hint = f"Did you mean {close[0]!r}?"
    else:
        more = ", ..." if len(known) > _NAMES_SHOWN else ""
        hint = f"The tools are: {', '.join(known[:_NAMES_SHOWN]) or 'none'}{more}"
    return CallError("unknown_tool", f"there is no tool named {name!r}. {hint}")
