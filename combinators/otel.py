"""Spans for calls and metrics for edges, through the OpenTelemetry API. Needs the `otel` extra."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from frameweave.frames import ToolCall
from frameweave.frames.errors import needs_extra

from .engine.graph import GRAPH_OBSERVER, Graph
from .monitoring.genai import operation_of, outcome_of
from .runtime.dispatcher import CALL_OBSERVER, Dispatcher
from .runtime.pending_call import PendingCall
from .topology.snapshot import count_frames

with needs_extra("otel"):
    from opentelemetry import context, metrics, trace

__all__ = ["Telemetry"]

MAX_EDGES = 2000
"""Edges that get their own series. The rest share one, which bounds metric cardinality."""

_OVERFLOW = ("(other)", "(other)")
_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)

Edge = tuple[str, str]


class Telemetry:
    """Reports on the flows that start, and the duplexes that open, inside `observe()`.

    Make one for each meter provider, and keep it. Providers default to OpenTelemetry's global
    ones. Edge metrics are read when they are collected, so they cost a frame nothing.

    Each call has a span, such as `router DESCRIBE`, which is a child of its caller's. Its
    attributes are `frameweave.duplex`, `frameweave.request`, `frameweave.call_id`, `error.type` and
    `gen_ai.conversation.id`, which is the stream. Error messages are never recorded.

    Spans of agents, models and tools follow the GenAI conventions. Their `gen_ai.*` attributes give
    the operation, provider, model, tokens, finish reason, tool and its call id, and
    `frameweave.cost` the cost. With `contents` they also hold messages, tool arguments and results,
    which may be personal data.

    The metrics are:

    - `frameweave.call.duration`, in seconds, by `frameweave.duplex`, `frameweave.request` and
      `error.type`.
    - `frameweave.edge.frames`, `.dropped`, `.depth` and `.capacity`, by `frameweave.source` and
      `frameweave.target`.
    """

    def __init__(
        self,
        *,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
        contents: bool = False,
    ) -> None:
        self._observer = _OtelObserver(
            trace.get_tracer("frameweave", tracer_provider=tracer_provider),
            metrics.get_meter("frameweave", meter_provider=meter_provider),
            contents,
        )

    @contextmanager
    def observe(self) -> Iterator[None]:
        """Report every flow and duplex that starts in this block, or in a task it spawns.

        Each is reported until it ends, even after the block. Exceptions pass through unchanged.
        """
        # Restore by value: resetting a token fails if another task leaves the block.
        calls, graphs = CALL_OBSERVER.get(), GRAPH_OBSERVER.get()
        CALL_OBSERVER.set(self._observer)
        GRAPH_OBSERVER.set(self._observer)
        try:
            yield
        finally:
            CALL_OBSERVER.set(calls)
            GRAPH_OBSERVER.set(graphs)


class _OtelObserver:
    def __init__(self, tracer: trace.Tracer, meter: metrics.Meter, contents: bool) -> None:
        self._tracer = tracer
        self._contents = contents
        self._spans: dict[PendingCall, tuple[trace.Span, bool]] = {}
        """Each open span, and whether it is a GenAI operation."""
        # An exporter collects from a thread of its own.
        self._lock = threading.Lock()
        self._graphs: dict[Graph, None] = {}
        self._ended: dict[Edge, dict[str, int]] = {}
        self._durations = meter.create_histogram(
            "frameweave.call.duration", "s", "From a request's arrival to its final reply.",
            explicit_bucket_boundaries_advisory=_SECONDS,
        )  # fmt: skip
        counter, level = meter.create_observable_counter, meter.create_observable_up_down_counter
        for create, metric, description in (
            (counter, "frames", "Frames that have crossed the edge."),
            (counter, "dropped", "Frames that the edge's overflow policy has dropped."),
            (level, "depth", "Frames waiting in the edge's buffer."),
            (level, "capacity", "Frames that the edge's buffer can hold."),
        ):
            callback = partial(self._collect, metric)
            create(f"frameweave.edge.{metric}", [callback], "{frame}", description)

    def call_began(self, dispatcher: Dispatcher, call: PendingCall) -> None:
        request = call.request
        attributes = {**_call_attributes(dispatcher, call), "frameweave.call_id": request.call_id}
        if isinstance(request, ToolCall):
            attributes["gen_ai.tool.name"] = request.name
        if request.stream_id is not None:
            attributes["gen_ai.conversation.id"] = request.stream_id
        name, kind = f"{dispatcher.duplex.name} {request.type}", trace.SpanKind.INTERNAL
        if (operation := operation_of(dispatcher.duplex, call, self._contents)) is not None:
            name, attributes = operation.span_name, attributes | operation.attributes
            kind = trace.SpanKind.CLIENT if operation.remote else kind
        span = self._tracer.start_span(name, kind=kind, attributes=attributes)
        self._spans[call] = span, operation is not None
        # The handler runs in this context, so its own spans and calls become children.
        call.context.run(context.attach, trace.set_span_in_context(span))

    def call_ended(self, dispatcher: Dispatcher, call: PendingCall) -> None:
        span, is_operation = self._spans.pop(call)
        if is_operation:
            span.set_attributes(outcome_of(call, self._contents))
        attributes = _call_attributes(dispatcher, call)
        if call.reply is not None and (error := call.reply.error) is not None:
            # Only the code: the message may quote the request.
            attributes["error.type"] = error.code
            span.set_attribute("error.type", error.code)
            span.set_status(trace.StatusCode.ERROR, error.code)
        span.end()
        self._durations.record(dispatcher.tasks.now() - call.received, attributes)

    def graph_began(self, graph: Graph) -> None:
        with self._lock:
            self._graphs[graph] = None

    def graph_ended(self, graph: Graph) -> None:
        with self._lock:
            del self._graphs[graph]
            for edge, values in _edge_metrics(graph):
                totals = self._ended[self._series(edge)]
                totals["frames"] += values["frames"]
                totals["dropped"] += values["dropped"]

    def _series(self, edge: Edge) -> Edge:
        if edge not in self._ended:
            edge = edge if len(self._ended) < MAX_EDGES else _OVERFLOW
            self._ended.setdefault(edge, {"frames": 0, "dropped": 0})
        return edge

    def _collect(self, metric: str, _: metrics.CallbackOptions) -> list[metrics.Observation]:
        """Runs that share an edge's names are added up, so that counters never fall."""
        with self._lock:
            totals = {edge: values.get(metric, 0) for edge, values in self._ended.items()}
            for graph in self._graphs:
                for edge, values in _edge_metrics(graph):
                    series = self._series(edge)
                    totals[series] = totals.get(series, 0) + values[metric]
        return [
            metrics.Observation(total, {"frameweave.source": source, "frameweave.target": target})
            for (source, target), total in totals.items()
        ]


def _call_attributes(dispatcher: Dispatcher, call: PendingCall) -> dict[str, str]:
    return {"frameweave.duplex": dispatcher.duplex.name, "frameweave.request": call.request.type}


def _edge_metrics(graph: Graph) -> Iterator[tuple[Edge, dict[str, int]]]:
    counted = count_frames(graph)
    for node in graph.nodes:
        for link in node.inputs:
            buffer = link.buffer
            values = {
                "frames": buffer.taken if buffer else counted[link.source][1],
                "dropped": buffer.dropped if buffer else 0,
                "depth": buffer.depth if buffer else 0,
                "capacity": buffer.capacity if buffer else 0,
            }
            yield (link.source.name, node.name), values
