import anyio
import pytest

import frameweave as fw
from frameweave import watchdog
from frameweave.frames import UsageError, WrongTypeError
from tests.combinators.topology.parts import Forwarding, Hanging, found, read, stuck, texts


async def stalls_in(target, seconds):
    scans = []
    async with watchdog(target, timeout=10, on_stall=scans.append):
        await anyio.sleep(seconds)
    return [found(scan, "stall") for scan in scans]


async def test_a_stall_is_reported_once_and_not_early():
    async with (texts(5) | stuck()).stream() as out:
        assert await stalls_in(out, 9) == []
        assert await stalls_in(out, 100) == [[("stuck",)]]


async def test_each_new_stall_is_reported():
    async def halting(frame):
        await anyio.sleep(30)

    async with (texts(2) | fw.map_async(halting) | fw.stamp()).stream() as out:
        assert await stalls_in(out, 100) == [[("halting",)]] * 2


async def test_slow_and_idle_flows_do_not_stall():
    async def slow(frame):
        await anyio.sleep(8)

    async with fw.join(
        [texts(20) | fw.map_async(slow), fw.source(fw.channel()[1])]
    ).stream() as out:
        assert await stalls_in(out, 500) == []


async def test_a_stall_is_seen_while_another_branch_moves():
    async def ticking():
        while True:
            yield fw.Text("a")
            await anyio.sleep(1)

    flow = fw.join([texts(1) | stuck(), fw.source(ticking)])
    async with flow.stream() as out, anyio.create_task_group() as tasks:
        tasks.start_soon(read, out)
        assert await stalls_in(out, 30) == [[("stuck",)]]
        tasks.cancel_scope.cancel()


async def test_a_hung_call_is_logged(caplog):
    outer = Forwarding(name="outer", uses=[Hanging(name="inner")])
    async with outer.open() as conn, watchdog(conn, timeout=10):
        await conn.call(fw.ToolCall("a"), timeout=60)
    (record,) = caplog.records
    assert record.getMessage().startswith("'inner' has not moved for 1")


async def test_a_failing_callback_is_logged_and_the_flow_goes_on(caplog):
    async def on_stall(scan):
        raise OSError("no pager")

    async with (texts(1) | stuck()).stream() as out, watchdog(out, timeout=1, on_stall=on_stall):
        await anyio.sleep(5)
    assert "no pager" in caplog.text


async def test_bad_arguments():
    with pytest.raises(WrongTypeError, match="running flow"):
        await watchdog(texts(1)).__aenter__()
    async with texts(1).stream() as out:
        with pytest.raises(UsageError, match="timeout"):
            await watchdog(out, timeout=0).__aenter__()
