"""Duplexes: things that take request frames and give exactly one final reply to each."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any, Literal

from frameweave.frames import Capabilities, Request, WrongTypeError
from frameweave.frames.checks import check_choice, check_count, check_seconds

from ..engine.specs import Operator
from ..runtime.tasks import GRACE
from .call import Call
from .connection import Connection
from .duplex_stage import serve_as_stage
from .flow import Stage
from .lifespan import Opening


class Duplex(Stage):
    """Subclass this and write `handle`. Queueing, timeouts and cancelling are done for you.

    A duplex is an inert description. Use it as a stage (`source(calls) | duplex`) or `open` it.
    Limits hold for each connection, and for each run of a flow.

    Args:
        max_concurrency: how many handlers may run at once.
        timeout: seconds a handler may run, counted from its start.
        policy: what a call past `max_concurrency` does: `"wait"`, or fail at once as `"busy"`.
        max_queue: how many calls may wait before the next fails as `busy`, under either policy.
        uses: duplexes to open along with this one. A handler reaches them with
            `call.connection(duplex)`, and scans show them.
    """

    kind = "duplex"
    """What a scan calls this sort of node."""

    accepts: tuple[type[Request[Any]], ...] = (Request,)
    """The requests that `handle` takes. Any other is answered with `invalid_arguments`."""

    error_code = "tool_error"
    """The code of the reply when `handle` raises anything but a `CallError`."""

    idempotent = False
    """Whether a call may safely run twice."""

    def __init__(
        self,
        *,
        name: str | None = None,
        max_concurrency: int = 64,
        timeout: float | None = None,
        policy: Literal["wait", "busy"] = "wait",
        max_queue: int | None = None,
        uses: Sequence["Duplex"] = (),
    ) -> None:
        check_choice("policy", policy, ("wait", "busy"))
        if max_queue is None and policy == "busy":
            max_queue = 0
        for used in uses:
            if not isinstance(used, Duplex):
                raise WrongTypeError(f"uses takes duplexes, not {type(used).__name__}")
        self.name = name or self.kind
        self.max_concurrency = check_count("max_concurrency", max_concurrency)
        self.timeout = None if timeout is None else check_seconds("timeout", timeout)
        self.max_queue = None if max_queue is None else check_count("max_queue", max_queue, least=0)
        self.uses = tuple(dict.fromkeys(uses))
        super().__init__(Operator(self.kind, name, partial(serve_as_stage, self), subject=self))

    async def handle(self, request: Any, call: Call) -> Any:
        """Return the reply's value, or raise `CallError` to choose its error.

        Each call runs in a task of its own, and is cancelled once if its answer is no longer
        wanted. A frame of the request's `reply_type` is taken as the reply itself.
        """
        raise NotImplementedError(f"{type(self).__name__} must define handle(request, call)")

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[Any]:
        """Hold resources for as long as a connection is open. `call.state` is what it yields."""
        yield None

    async def opened(self, state: Any, connections: Mapping["Duplex", Connection]) -> None:
        """Runs before the first call, once `lifespan` and the duplexes in `uses` are open."""

    def describe(self, state: Any = None) -> Capabilities:
        """What `Describe` is answered with. `state` is what `lifespan` yielded, once open."""
        accepts = tuple(str(kind.__struct_config__.tag) for kind in self.accepts)
        return Capabilities(self.name, accepts, idempotent=self.idempotent)

    def open(
        self, *, drain: float = 0, grace: float = GRACE
    ) -> AbstractAsyncContextManager[Connection]:
        """Connect for the length of an `async with` block.

        When the block ends without an error, calls get `drain` seconds to finish. Those left are
        answered with `closed`, and their handlers get `grace` seconds to clean up.
        """
        check_seconds("drain", drain, zero=True)
        return Opening(self, drain, check_seconds("grace", grace))

    def _has_lifespan(self) -> bool:
        return type(self).lifespan is not Duplex.lifespan
