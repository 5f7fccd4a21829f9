import subprocess
import sys

import anyio
import pytest

import frameweave as fw
from tests.clocks import rest
from tests.combinators.topology.parts import Forwarding, Hanging, stuck, texts

pytest.importorskip("opentelemetry.sdk", reason="needs opentelemetry-sdk")

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from frameweave.combinators import otel


class Backend:
    def __init__(self, **options):
        self.exporter, self.reader = InMemorySpanExporter(), InMemoryMetricReader()
        tracers = TracerProvider(shutdown_on_exit=False)
        tracers.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer = tracers.get_tracer("host")
        meters = MeterProvider(metric_readers=[self.reader], shutdown_on_exit=False)
        self.observe = otel.Telemetry(
            tracer_provider=tracers, meter_provider=meters, **options
        ).observe

    def spans(self):
        return {span.name: span for span in self.exporter.get_finished_spans()}

    def points(self, name):
        (scope,) = self.reader.get_metrics_data().resource_metrics[0].scope_metrics
        return next(metric for metric in scope.metrics if metric.name == name).data.data_points

    def edges(self, what):
        points = self.points(f"frameweave.edge.{what}")
        return {point.attributes["frameweave.target"]: point.value for point in points}


async def test_spans_nest_from_the_host_through_used_duplexes():
    backend = Backend()

    class Inner(fw.Duplex):
        async def handle(self, request, call):
            with backend.tracer.start_as_current_span("work"):
                await anyio.sleep(2)
                return "secret"

    with backend.observe(), backend.tracer.start_as_current_span("host"):
        async with Forwarding(name="outer", uses=[Inner(name="inner")]).open() as conn:
            await conn.call(fw.ToolCall("add", {"a": "secret"}))
    spans = backend.spans()
    work, inner, outer, host = (
        spans[name] for name in ("work", "inner TOOL_CALL", "execute_tool add", "host")
    )
    assert [work.parent, inner.parent, outer.parent] == [inner.context, outer.context, host.context]
    assert outer.attributes["gen_ai.tool.name"] == "add"
    assert "secret" not in outer.to_json()
    assert [p.sum for p in backend.points("frameweave.call.duration")] == pytest.approx([2, 2])


async def test_every_ending_ends_its_span():
    backend = Backend()
    with backend.observe():
        async with Hanging(max_concurrency=1).open() as conn:
            await conn.call(fw.ToolCall("a"), timeout=1)
            with anyio.move_on_after(1):
                await conn.call(fw.ToolCall("a"))
            for call_id in "xxy":
                await conn.send(fw.ToolCall("a", call_id=call_id))
    spans = backend.exporter.get_finished_spans()
    codes = [span.attributes["error.type"] for span in spans]
    assert codes == ["timeout", "cancelled", "invalid_arguments", "closed", "closed"]
    assert not any(span.status.is_ok for span in spans)


async def test_edges_are_measured_and_counters_outlive_a_run():
    backend = Backend()
    flow = texts(10) | fw.buffer(4, overflow="drop_newest") | stuck()
    with backend.observe():
        for runs in (1, 2):
            async with flow.stream():
                await rest()
                assert backend.edges("frames") == {"buffer": 10 * runs, "stuck": runs, "reader": 0}
                assert backend.edges("depth")["stuck"] == backend.edges("capacity")["stuck"] == 4
    assert backend.edges("dropped")["stuck"] == 10
    assert backend.edges("depth")["stuck"] == 0


async def test_edges_past_the_limit_share_a_series(monkeypatch):
    monkeypatch.setattr(otel, "MAX_EDGES", 1)
    backend = Backend()
    with backend.observe():
        await (texts(3) | fw.stamp()).collect()
    assert backend.edges("frames") == {"stamp": 3, "(other)": 3}


async def test_nothing_is_reported_outside_the_block():
    backend = Backend()
    with backend.observe():
        pass
    async with Hanging().open() as conn:
        await conn.call(fw.ToolCall("a"), timeout=1)
    assert not backend.spans()


def test_it_is_imported_only_on_request_and_names_its_extra():
    code = (
        "import sys, frameweave; assert 'opentelemetry' not in sys.modules;"
        "sys.modules['opentelemetry'] = None; import frameweave.combinators.otel"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "with its 'otel' extra" in result.stderr
