"""The thread behind each connection."""

import asyncio
import subprocess
import sys
import threading

import pytest

from frameweave.stores.backends.sqlite.worker import Worker


async def test_jobs_run_in_order_whatever_became_of_earlier_ones():
    worker, gate, ran = Worker("test"), threading.Event(), []
    worker.submit(gate.wait)
    worker.submit(lambda: 1 / 0)
    worker.call(lambda: ran.append("cancelled")).cancel()
    failed, last = worker.call(lambda: 1 / 0), worker.call(lambda: ran.append("last"))
    worker.stop()
    gate.set()
    await last
    assert (ran, failed.done()) == (["last"], True)
    with pytest.raises(ZeroDivisionError):
        await failed


async def test_the_thread_of_a_forgotten_worker_ends():
    thread = await Worker("test").call(threading.current_thread)
    await asyncio.to_thread(thread.join, 30)
    assert not thread.is_alive()


USED_AT_EXIT = """
import atexit

atexit.register(lambda: asyncio.run(say("at exit")))  # The first to be registered runs last.

import asyncio
from frameweave.stores.backends.sqlite.worker import Worker

async def say(text):
    print(await asyncio.wait_for(worker.call(lambda: text), 10))

worker = Worker("test")
asyncio.run(say("before"))
"""


def test_a_worker_still_answers_an_exit_handler():
    done = subprocess.run([sys.executable, "-c", USED_AT_EXIT], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["before", "at exit"], done.stderr
