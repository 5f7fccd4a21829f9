"""Sync tools: off the event loop, in a bounded number of threads."""

import asyncio
import contextvars
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from frameweave.combinators import source
from frameweave.frames import CallError, ToolCall
from frameweave.tools import SyncCall, ToolRouter


def block(label, **options):
    return ToolCall("block", {"label": label}, call_id=label, **options)


async def test_sync_tools_overlap_and_their_threads_end_with_the_connection():
    all_three = threading.Barrier(3, timeout=30)

    def meet():
        all_three.wait()
        return threading.current_thread()

    async with ToolRouter([meet], max_concurrency=3).open() as conn:
        results = await asyncio.gather(*(conn.call(ToolCall("meet")) for _ in range(9)))
    threads = {result.unwrap() for result in results}
    assert len(threads) == 3
    for thread in threads:
        thread.join(30)
        assert not thread.is_alive()


async def test_a_stuck_thread_is_answered_for_and_still_counts_against_the_limit(gate):
    async def ping():
        return "pong"

    async with ToolRouter([gate.block, ping], max_concurrency=2).open() as conn:
        for label in "ab":
            await conn.send(block(label))
        await gate.until(started=2)
        for label in "ab":
            conn.cancel(label)
            assert (await conn.receive()).error.code == "cancelled"
        assert (await conn.call(block("third", timeout=0.05))).error.code == "timeout"
        assert (await conn.call(ToolCall("ping"))).value == "pong"
        gate.unlocked.set()
        await gate.until(stopped=2)
        assert (await conn.call(block("later"))).value == "later"
    assert sorted(gate.started) == ["a", "b", "later"]
    assert [frame async for frame in conn] == []


async def test_a_quick_tool_that_turns_slow_does_not_hold_the_loop():
    release = threading.Event()

    def echo(n: int):
        return n if n >= 0 else release.wait(30)

    async with ToolRouter([echo], max_concurrency=2).open() as conn:
        for n in range(200):
            assert (await conn.call(ToolCall("echo", {"n": n}))).value == n
        await conn.send(ToolCall("echo", {"n": -1}))
        assert (await conn.call(ToolCall("echo", {"n": 0}))).value == 0
        release.set()
        assert (await conn.receive()).value is True


async def test_progress_from_threads_is_whole_and_in_order():
    def crunch(call: SyncCall):
        def report(name):
            for n in range(150):
                call.progress(name, done=n)

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(report, "xy"))
        return call.request.stream_id

    flow = source([ToolCall("crunch", stream_id="s")]) | ToolRouter([crunch])
    *steps, result = await flow.collect()
    assert result.value == "s"
    for name in "xy":
        assert [step.done for step in steps if step.message == name] == list(range(150))


async def test_unread_progress_holds_the_thread_back_until_the_call_ends():
    sent, filled, finished = 0, threading.Event(), threading.Event()

    def chatter(call: SyncCall):
        nonlocal sent
        while not call.cancelled:
            call.progress()
            sent += 1
            if sent == 256:
                filled.set()
        finished.set()

    async with ToolRouter({"chatter": chatter, "other": lambda: None}).open() as conn:
        await conn.send(ToolCall("chatter", call_id="a"))
        assert await anyio.to_thread.run_sync(filled.wait, 30)
        for _ in range(100):  # Turns in which it could run ahead.
            await conn.call(ToolCall("other"))
        conn.cancel("a")
        assert await anyio.to_thread.run_sync(finished.wait, 30)
    assert sent <= 257


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (ValueError("bad"), "tool_error"),
        (CallError("not_found", "gone"), "not_found"),
        (SystemExit(2), "tool_error"),
        (KeyboardInterrupt(), "tool_error"),
        (StopIteration(), "tool_error"),
    ],
)
async def test_whatever_a_sync_tool_raises_ends_only_its_call(error, code):
    def fail():
        raise error

    async with ToolRouter([fail], max_concurrency=1).open() as conn:
        for _ in range(2):
            assert (await conn.call(ToolCall("fail"))).error.code == code


async def test_a_sync_tool_sees_its_callers_context():
    user = contextvars.ContextVar("user")

    async def call_as(name):
        user.set(name)
        return (await conn.call(ToolCall("whoami"))).value

    async with ToolRouter({"whoami": lambda: user.get()}, max_concurrency=1).open() as conn:
        assert await asyncio.gather(call_as("a"), call_as("b")) == ["a", "b"]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_tool_that_never_returns_does_not_keep_the_process_alive(backend):
    program = f"""
import anyio, threading
from frameweave.frames import ToolCall
from frameweave.tools import ToolRouter

async def main():
    tools = dict(hang=lambda: threading.Event().wait(), one=lambda: 1)
    async with ToolRouter(tools).open() as conn:
        print((await conn.call(ToolCall("hang", timeout=0.05))).error.code)
        print((await conn.call(ToolCall("one"))).value)

anyio.run(main, backend={backend!r})
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (done.stdout.split(), done.stderr, done.returncode) == ([b"timeout", b"1"], b"", 0)
