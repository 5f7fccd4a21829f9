"""`frameweave worker` in processes of its own, which are killed, frozen and drained."""

import asyncio
import signal
from collections import Counter

import pytest

pytest.importorskip("nats")

from frameweave import ToolCall, source
from frameweave.combinators.nats import remote

from .servers import closed_port, until

TOOLS, SINGLE = "tests.combinators.nats.served:tools", "tests.combinators.nats.served:single"


async def started(conn, name, **arguments):
    """A call that is running, and the process id of its worker."""
    reports = asyncio.Queue()
    request = ToolCall(name, {"report": True, **arguments})
    calling = asyncio.create_task(conn.call(request, on_progress=reports.put_nowait))
    while (report := await reports.get()).type != "PROGRESS":
        pass
    return calling, int(report.message)


@pytest.mark.parametrize("name", ["safe", "unsafe"])
async def test_10_000_calls_get_one_reply_each_though_a_worker_is_killed(
    url, subject, processes, name
):
    victim, *_ = await asyncio.gather(*(processes.worker(TOOLS, url, subject) for _ in range(3)))
    # From the 3,000th on, the victim answers nothing, so it dies with calls in hand.
    calls = [
        ToolCall(name, {"n": n, "hang_on": victim.pid if n >= 3000 else 0}) for n in range(10_000)
    ]
    replies = []
    async with (source(calls) | remote(url, subject)).stream() as out:
        async for reply in out:
            replies.append(reply)
            if len(replies) == 5000:
                victim.kill()
    assert Counter(r.call_id for r in replies) == Counter(call.call_id for call in calls)
    asked = {call.call_id: call.arguments["n"] for call in calls}
    assert all(r.value[1] == asked[r.call_id] for r in replies if r.error is None)
    assert len({r.value[0] for r in replies if r.error is None}) == 3
    errors = [r.error for r in replies if r.error]
    assert {(e.code, e.retryable) for e in errors} <= {("unavailable", False)}
    assert len(errors) == 0 if name == "safe" else 0 < len(errors) <= 16


async def test_a_frozen_worker_costs_only_its_running_calls(url, subject, processes):
    frozen = await processes.worker(TOOLS, url, subject)
    async with remote(url, subject, patience=3).open() as conn:
        calls = [await started(conn, n, hang_on=frozen.pid) for n in ("safe", "unsafe", "stream")]
        other = await processes.worker(TOOLS, url, subject)
        frozen.send_signal(signal.SIGSTOP)
        later = await asyncio.gather(*(conn.call(ToolCall("unsafe")) for _ in range(50)))
        assert {reply.unwrap()[0] for reply in later} == {other.pid}
        safe, unsafe, streamed = [await calling for calling, _ in calls]
    assert safe.value[0] == other.pid
    assert "silent for 3 s" in unsafe.error.message
    assert (streamed.error.code, streamed.error.retryable) == ("unavailable", True)


async def test_a_call_that_kills_its_workers_is_given_up(url, subject, processes):
    workers = await asyncio.gather(*(processes.worker(TOOLS, url, subject) for _ in range(3)))
    async with remote(url, subject, attempts=2).open() as conn:
        assert (await conn.call(ToolCall("safe", {"crash": True}))).error.code == "unavailable"
        assert (await conn.call(ToolCall("safe"))).error is None
    await until(lambda: [worker.returncode for worker in workers].count(None) == 1)


async def test_sigterm_finishes_running_calls_and_takes_no_more(url, subject, processes, tmp_path):
    worker = await processes.worker("tests.combinators.nats.served:entered", url, subject)
    async with remote(url, subject).open() as conn:
        running, _ = await started(conn, "unsafe", gate=str(tmp_path / "open"))
        worker.terminate()
        assert b"draining" in await worker.stderr.readline()
        later = asyncio.create_task(conn.call(ToolCall("unsafe")))
        other = await processes.worker(TOOLS, url, subject)
        assert (await later).value[0] == other.pid
        (tmp_path / "open").touch()
        assert (await running).value[0] == worker.pid
    assert (await worker.wait(), await worker.stderr.read()) == (0, b"")


@pytest.mark.parametrize(("drain", "signals"), [("0.1", 1), ("600", 2)])
async def test_a_drain_ends_at_its_deadline_or_a_second_signal(
    url, subject, processes, drain, signals
):
    worker = await processes.worker(TOOLS, url, subject, "--drain", drain)
    async with remote(url, subject).open() as conn:
        running, _ = await started(conn, "unsafe", hang_on="all")
        for _ in range(signals):
            worker.terminate()
            await worker.stderr.readline()
        assert (await running).error.code == "unavailable"
    assert await worker.wait() == (0 if signals == 1 else -signal.SIGTERM)


async def test_a_dead_callers_calls_are_cancelled(url, subject, processes):
    await processes.worker(SINGLE, url, subject)
    script = f"""if True:
        import asyncio, os
        from frameweave import ToolCall
        from frameweave.combinators.nats import remote

        async def main():
            async with remote({url!r}, {subject!r}, patience=0.5).open() as conn:
                request = ToolCall("safe", dict(report=True, hang_on="all"))
                await conn.call(request, on_progress=lambda frame: os._exit(7))

        asyncio.run(main())
    """
    assert await (await processes.python("-c", script)).wait() == 7
    async with remote(url, subject).open() as conn:
        assert (await conn.call(ToolCall("safe"))).error is None


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["nowhere:x"], 2, "cannot load nowhere:x"),
        (["os:sep"], 2, "name a duplex"),
        ([TOOLS, "--types", "os:sep"], 2, "subclass of Frame"),
        ([TOOLS, "--tls-ca", "missing.pem"], 2, "missing.pem"),
        ([TOOLS], 1, "cannot connect to NATS"),
    ],
)
async def test_mistakes_get_a_message(processes, arguments, status, words):
    with closed_port() as holder:
        env = {"NATS_URL": f"nats://127.0.0.1:{holder.getsockname()[1]}"}
        process = await processes.command("worker", *arguments, "--subject", "s", env=env)
        _, said = await process.communicate()
    assert process.returncode == status
    assert words in said.decode()
    assert said.count(b"\n") == 1
