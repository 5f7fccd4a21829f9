import socket
import tempfile
import time
from contextlib import AsyncExitStack, suppress
from itertools import count

import anyio
import pytest

import frameweave as fw
from frameweave.combinators.monitoring import scan_socket as attach
from frameweave.combinators.topology import bottlenecks
from frameweave.combinators.topology import warnings as notes
from frameweave.combinators.topology.render.records import CallInfo
from tests.combinators.topology.parts import found, read


@pytest.mark.parametrize(("slow", "named"), [(0.001, True), (3600, False)])
async def test_a_step_quicker_than_the_threshold_is_never_blamed(monkeypatch, slow, named):
    def parse(frame):
        time.sleep(0.02)
        return frame

    monkeypatch.setattr(bottlenecks, "SLOW", slow)
    async with (fw.source(fw.Text("a") for _ in count()) | fw.transform(parse)).stream() as out:
        for _ in range(4):
            await out.receive()
        assert (("parse",) in found(out.scan(), "bottleneck")) == named


@pytest.mark.skipif(not hasattr(socket, "AF_UNIX"), reason="needs Unix sockets")
async def test_the_ninth_client_of_a_scan_socket_waits_until_one_is_cut_off(monkeypatch):
    async def drain(client):
        return b"".join([chunk async for chunk in client])

    # Too long for a socket's buffer, so a client that does not read keeps its place.
    flow = fw.source([], name="x" * 1_000_000)
    monkeypatch.setattr(attach, "TIMEOUT", 0.3)
    async with AsyncExitStack() as stack:
        # The path of pytest's own folder can be too long for a socket.
        path = f"{stack.enter_context(tempfile.TemporaryDirectory())}/scan"
        out = await stack.enter_async_context(flow.stream())
        await stack.enter_async_context(fw.scan_socket(path, out))
        idle = [await stack.enter_async_context(await anyio.connect_unix(path)) for _ in range(8)]
        for client in idle:
            with suppress(anyio.EndOfStream):  # On a slow machine it may be cut off already.
                await client.receive(1)
        monkeypatch.setattr(attach, "TIMEOUT", 60)
        async with await anyio.connect_unix(path) as ninth:
            assert (await drain(ninth)).endswith(b"}\n")
        assert not (await drain(idle[0])).endswith(b"}\n")


@pytest.mark.parametrize(("threshold", "reported"), [(0.01, True), (3600, False)])
async def test_only_a_long_hold_of_the_loop_is_a_finding(monkeypatch, threshold, reported):
    monkeypatch.setattr(notes, "BLOCKING", threshold)
    async with (fw.source([fw.Text("a")]) | fw.tap(lambda _: time.sleep(0.02))).stream() as out:
        await read(out)
        assert bool(found(out.scan(), "blocking")) == reported


def test_long_waits_past_the_twentieth_row_are_counted():
    calls = tuple(
        CallInfo(str(n), None, "r", f"tool{n}", None, 9, "running", quiet=9) for n in range(23)
    )
    text = fw.Topology((), (), calls=calls).to_text()
    assert text.count("running") == 20
    assert text.endswith("and 3 more")
