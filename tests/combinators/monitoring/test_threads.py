"""What scans say about tools' threads, and what is said while the event loop is blocked."""

import asyncio
import gc
import logging
import re
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

import frameweave as fw
from benchmarks import scan_hosts
from frameweave.combinators.monitoring import scan_socket as attach
from frameweave.combinators.monitoring.blocked_loop import LoopProbe
from frameweave.frames import Message, ModelCall
from frameweave.harness import FunctionModel
from frameweave.tools import SyncCall, ToolRouter
from tests.clocks import VirtualLoop
from tests.combinators.topology.parts import Hanging, found, line_of


@pytest.fixture(params=["asyncio", "uvloop", "trio"])
def anyio_backend(request):
    """Threads need the real clock."""
    return ("asyncio", {"use_uvloop": True}) if request.param == "uvloop" else request.param


@pytest.fixture
def released():
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def path():
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        yield f"{folder}/scan"


async def scan_when(target, condition):
    with anyio.fail_after(30):
        while not condition(topology := target.scan()):  # noqa: ASYNC110 - a scan has no event
            await anyio.sleep(0.005)
    return topology


async def test_sync_code_has_the_line_that_its_thread_is_at(released):
    def plain() -> None:
        released.wait()  # here

    def reporting(call: SyncCall) -> None:
        released.wait()  # here

    def model(request):
        released.wait()  # here

    async with ToolRouter([plain, reporting]).open() as conn:
        for name in ("plain", "reporting"):
            await conn.send(fw.ToolCall(name))
        lines = [line_of(plain), line_of(reporting)]
        await scan_when(conn, lambda scan: [call.waiting_at for call in scan.calls] == lines)
    async with FunctionModel(model).open() as conn:
        await conn.send(ModelCall((Message("user", "hi"),)))
        await scan_when(conn, lambda scan: scan.calls[0].waiting_at == line_of(model))


async def test_the_tool_that_holds_the_threads_is_blamed_and_not_the_next(released):
    def hangs() -> None:
        released.wait()  # here

    def add() -> None: ...

    async with ToolRouter([hangs, add], max_concurrency=2).open() as conn:
        for call_id in "ab":
            await conn.send(fw.ToolCall("hangs", call_id=call_id))
        await scan_when(conn, lambda scan: all(c.waiting_at == line_of(hangs) for c in scan.calls))
        for call_id in "ab":
            conn.cancel(call_id)
        await conn.send(fw.ToolCall("add", stream_id="chat-1"))
        topology = await scan_when(conn, lambda scan: "a thread" in scan.findings[0].message)
    assert f"All are held: 2 by 'hangs', at {line_of(hangs)}." in topology.findings[0].message
    assert [(call.name, call.state) for call in topology.calls] == [("add", "queued")]


async def test_each_tool_that_blocked_the_loop_is_named():
    async def resize() -> None:
        time.sleep(0.2)  # noqa: ASYNC251

    async def compress() -> None:
        time.sleep(0.11)  # noqa: ASYNC251
        await anyio.lowlevel.checkpoint()

    async with ToolRouter([resize, compress]).open() as conn:
        for name in ("resize", "compress"):
            await conn.call(fw.ToolCall(name))
        said = sorted(finding.message.split(" (made")[0] for finding in conn.scan().findings)
    assert said == ["'compress' in 'router'", "'resize' in 'router'"]


async def test_attach_gives_the_blocking_line_while_the_loop_is_blocked(path, monkeypatch):
    async def resize() -> list:
        fetches = [clients.submit(attach.fetch, path, timeout=60) for _ in range(2)]
        return [fetched.result() for fetched in fetches]  # here

    monkeypatch.setattr(attach, "PATIENCE", 0.1)
    with ThreadPoolExecutor() as clients:
        async with ToolRouter([resize]).open() as conn, fw.scan_socket(path, conn):
            scans = (await conn.call(fw.ToolCall("resize", stream_id="chat-3"))).unwrap()
            monkeypatch.setattr(attach, "PATIENCE", 60)
            after = await anyio.to_thread.run_sync(attach.fetch, path)
    for topology in scans:
        (finding,) = topology.findings
        assert (finding.kind, finding.nodes) == ("blocking", ("event loop",))
        assert f"at {line_of(resize)}, in chat-3's call to 'router'" in finding.message
        assert "event loop" in topology.to_text()
    assert [node.name for node in after.nodes] == ["caller", "router"]


async def test_a_slow_scan_is_no_block(path, monkeypatch):
    class Large:
        def scan(self):
            time.sleep(0.4)
            return fw.scan(Hanging())

    monkeypatch.setattr(attach, "PATIENCE", 0.2)
    target = Large()
    async with fw.scan_socket(path, target):
        topology = await anyio.to_thread.run_sync(attach.fetch, path)
    assert [node.name for node in topology.nodes] == ["caller", "duplex"]


async def test_calls_of_several_targets_keep_their_nodes(path):
    async with Hanging().open() as a, Hanging().open() as b, fw.scan_socket(path) as scans:
        for name, conn in (("b", b), ("a", a)):
            await conn.send(fw.ToolCall("wait", call_id=name))
            await anyio.sleep(0.05)
        with scans.show(a, name="a"), scans.show(b, name="b"):
            topology = await anyio.to_thread.run_sync(attach.fetch, path)
    assert {(c.node, c.call_id) for c in topology.calls} == {("b:duplex", "b"), ("a:duplex", "a")}
    assert [finding.calls for finding in topology.findings] == [("a",), ("b",)]


class Logged(logging.Handler):
    def __init__(self):
        super().__init__()
        self.said = []
        self.event = threading.Event()

    def emit(self, record):
        self.said.append(record.getMessage())
        if "resize" in self.said[-1]:
            self.event.set()


async def test_the_watchdog_logs_a_block_at_once_and_calls_back_afterwards(monkeypatch):
    async def resize() -> bool:
        return logged.event.wait(30)  # here

    logged, first, second = Logged(), [], []
    monkeypatch.setattr(logging.getLogger("frameweave"), "handlers", [logged])
    async with (
        ToolRouter([resize]).open() as conn,
        fw.watchdog(conn, timeout=0.2, on_stall=first.append),
        fw.watchdog(conn, timeout=0.2, on_stall=second.append),
    ):
        assert (await conn.call(fw.ToolCall("resize"))).unwrap()
    (said,) = (text for text in logged.said if "resize" in text)
    assert "logged.event.wait(30)" in said
    for scans in (first, second):
        (topology,) = (s for s in scans if s.findings[0].waiting_at == line_of(resize))
        assert found(topology, "stall") == [("event loop",)]
    for thread in threading.enumerate():
        if thread.name == "frameweave watchdog":
            thread.join(30)
            assert not thread.is_alive()


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_time_in_which_no_thread_ran_is_not_a_block():
    def check_across_a_pause():
        checks = [probe.check(held=0.1) for _ in range(2)]
        time.sleep(0.2)
        return [*checks, probe.check(held=0.1)]

    probe = LoopProbe(every=0.01)
    with ThreadPoolExecutor() as thread:
        assert thread.submit(check_across_a_pause).result() == [None] * 3


def test_calls_that_could_not_run_during_a_block_are_not_blamed():
    async def main():
        stalls = []
        async with Hanging().open() as conn, fw.watchdog(conn, on_stall=stalls.append):
            await conn.send(fw.ToolCall("a"))
            await anyio.sleep(3)
            asyncio.get_running_loop()._selector.now += 60
            await anyio.sleep(1)
            assert stalls == []
            await anyio.sleep(10)
            assert len(stalls) == 1

    anyio.run(main, backend_options={"loop_factory": VirtualLoop})


def test_a_loop_that_is_stopped_is_not_blocked(caplog):
    with asyncio.Runner() as runner:
        watching = fw.watchdog(attach.ScanSocket(), timeout=0.1)

        async def step(awaitable):
            await awaitable

        runner.run(step(watching.__aenter__()))
        time.sleep(0.3)
        runner.run(step(watching.__aexit__(None, None, None)))
    assert "test_a_loop_that_is_stopped" not in caplog.text


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("fault", ["sync tool", "held threads"])
async def test_a_fault_in_a_random_host(fault):
    host, stalled = scan_hosts.Host(0, 10), anyio.Event()

    def on_stall(scan):
        if any(f.waiting_at == host.line for f in scan.findings if f.kind == "stall"):
            said.append(str(scan))
            stalled.set()

    said = []
    async with host.running(on_stall) as (conn, callers):
        callers.start_soon(host.suffer, conn, fault)
        await stalled.wait()
    assert "stall: victim has waited" in said[0]


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_asyncios_own_task_groups_and_threads_are_followed(released):
    def query():
        released.wait(60)  # here

    async def report() -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(asyncio.to_thread(query))

    async with ToolRouter([report]).open() as conn:
        await conn.send(fw.ToolCall("report"))
        await scan_when(conn, lambda scan: scan.calls[0].waiting_at == line_of(query))
    released.set()  # The loop waits for its executor before fixtures end.


async def test_a_block_that_keeps_the_gil_is_reported_once_with_its_line():
    async def validate() -> None:
        backtracking.match(text)  # here

    def blocks():
        return [stall for stall in stalls if stall.waiting_at == line_of(validate)]

    backtracking, text, seconds, stalls = re.compile("(a+)+$"), "a" * 16 + "b", 0, []
    while seconds < 0.1:  # Each letter doubles the time.
        began = time.thread_time()
        backtracking.match(text)
        text, seconds = "a" + text, time.thread_time() - began
    async with (
        ToolRouter([validate]).open() as conn,
        fw.watchdog(conn, timeout=0.1, on_stall=lambda scan: stalls.append(scan.findings[0])),
    ):
        await conn.call(fw.ToolCall("validate", stream_id="chat-3"))
        with anyio.fail_after(30):
            while not blocks():  # noqa: ASYNC110 - the thread may still be reading source files
                await anyio.sleep(0.01)
    (stall,) = blocks()
    assert f"at {line_of(validate)}, in chat-3's call" in stall.message


async def test_no_line_is_blamed_for_a_long_garbage_collection():
    class Garbage:
        def __init__(self):
            self.cycle = self

        def __del__(self):
            began = time.thread_time()
            while time.thread_time() - began < 0.6:
                pass

    async def innocent() -> None:
        garbage = Garbage()
        del garbage
        gc.collect()

    stalls = []
    async with (
        ToolRouter([innocent]).open() as conn,
        fw.watchdog(conn, timeout=0.3, on_stall=lambda scan: stalls.append(scan.findings[0])),
    ):
        await conn.call(fw.ToolCall("innocent"))
        await anyio.sleep(0.1)
    assert stalls == []


def test_calls_are_not_blamed_for_an_overloaded_loop():
    async def overload():
        while True:
            asyncio.get_running_loop()._selector.now += 5
            await asyncio.sleep(0)

    async def healthy() -> None:
        for _ in range(16):
            await asyncio.sleep(0)

    async def main():
        stalls, load = [], asyncio.create_task(overload())
        async with ToolRouter([healthy]).open() as conn, fw.watchdog(conn, on_stall=stalls.append):
            await conn.call(fw.ToolCall("healthy"))
        load.cancel()
        assert stalls == []

    anyio.run(main, backend_options={"loop_factory": VirtualLoop})
