import asyncio

import anyio

from frameweave.frames import Delta, ModelCall
from frameweave.frames.buffer import CAPACITY
from frameweave.harness import Agent, FallbackModel, FunctionModel

from .parts import HI


async def test_deltas_pass_up_without_a_pass_of_the_loop_for_each(monkeypatch):
    # With a clock that stands still, only a task whose time slice had already ended would yield.
    now, passes = [0.0], []
    for module in "runtime.tasks", "core.duplex":
        monkeypatch.setattr(f"frameweave.combinators.{module}.clock", lambda: now[0])

    async def talk(request):
        now[0] += 60
        await asyncio.sleep(0)
        asyncio.get_running_loop().call_soon(passes.append, 1)
        for _ in range(100):
            yield "word "
        yield f"{len(passes)}"

    answer = await Agent(FallbackModel(FunctionModel(talk))).run("hi")
    assert answer.content == "word " * 100 + "0"


async def test_a_reader_that_stalls_stops_the_model_and_loses_nothing():
    written = []

    async def talk(request):
        for number in range(CAPACITY * 3):
            written.append(f"{number} ")
            yield written[-1]

    agent = Agent(FallbackModel(FunctionModel(talk)))
    async with agent.open() as conn, conn.stream(ModelCall(HI)) as frames:
        await anyio.wait_all_tasks_blocked()
        assert len(written) == CAPACITY + 1
        assert [frame.text async for frame in frames if isinstance(frame, Delta)] == written
