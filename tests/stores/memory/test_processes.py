import subprocess
import sys
from contextlib import ExitStack

import anyio
import pytest

from frameweave.stores import open_store

RACER = """
import asyncio, sys
from frameweave.stores import open_store

async def main(path, name):
    async with open_store(path) as store:
        memory = store.memory
        print("ready", flush=True)
        input()
        for number in range(25):
            print((await memory.write_once(f"claim {number}", name)).value)
            written = None
            while written is None:
                old = await memory.write_once("count", 0)
                written = await memory.compare_and_set("count", old.value + 1, version=old.version)

asyncio.run(main(*sys.argv[1:]))
"""

WRITER = """
import asyncio, itertools, sys
from frameweave.stores import open_store

async def main(path):
    async with open_store(path) as store:
        for number in itertools.count():
            await store.memory.write("k", [number, "x" * 100_000], text=f"n{number}")
            print(number, flush=True)

asyncio.run(main(sys.argv[1]))
"""


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(script, *args):
            command = [sys.executable, "-c", script, *map(str, args)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
            stack.callback(process.kill)
            return process

        yield start


async def read(path, look):
    async with open_store(path) as store:
        return await look(store.memory)


def test_processes_agree_on_winners_and_lose_no_update(start, path):
    racers = [start(RACER, path, name) for name in "abc"]
    assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 3
    for racer in racers:
        print(file=racer.stdin, flush=True)
    winners = [racer.stdout.read().split() for racer in racers]
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    assert winners[0] == winners[1] == winners[2]
    assert anyio.run(read, path, lambda memory: memory.get("count")).value == 75


@pytest.mark.parametrize("writes", [1, 20, 60])
def test_a_killed_writer_loses_nothing_that_it_had_confirmed(start, path, writes):
    writer = start(WRITER, path)
    lines = [writer.stdout.readline() for _ in range(writes)]
    writer.kill()
    confirmed = int([*lines, *writer.stdout][-1])
    number, padding = anyio.run(read, path, lambda memory: memory.get("k")).value
    assert number in (confirmed, confirmed + 1)
    assert len(padding) == 100_000
    for word, hits in ((f"n{number}", 1), (f"n{number - 1 if number else 1} n{number + 1}", 0)):
        assert len(anyio.run(read, path, lambda memory, word=word: memory.search(word))) == hits
