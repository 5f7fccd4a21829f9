"""The hook through which telemetry sees calls and graphs. Unset, it costs a call two `if`s."""

from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from ..core.call import Call
    from ..engine.graph import Graph


class Observer(Protocol):
    """Told of each beginning, and then once of its end."""

    def call_began(self, call: "Call") -> None: ...

    def call_ended(self, call: "Call") -> None: ...

    def graph_began(self, graph: "Graph") -> None: ...

    def graph_ended(self, graph: "Graph") -> None: ...


OBSERVER: ContextVar[Observer | None] = ContextVar("frameweave.observer", default=None)
"""Read once, when a flow starts or a duplex is opened."""
