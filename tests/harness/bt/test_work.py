import asyncio

import pytest

from frameweave.harness.bt.work import run_together


async def hang(started, log):
    try:
        started.set()
        await asyncio.Event().wait()
    finally:
        await asyncio.sleep(0)
        log.append("cleaned up")


async def test_all_run_at_the_same_time():
    barrier = asyncio.Barrier(3)
    await run_together([barrier.wait() for _ in range(3)], "work")
    assert barrier.n_waiting == 0


async def test_a_failure_is_raised_once_the_rest_have_cleaned_up():
    started, log = asyncio.Event(), []

    async def fail():
        await started.wait()
        raise KeyError("why")

    with pytest.raises(KeyError, match="why"):
        await run_together([hang(started, log), fail()], "work")
    assert log == ["cleaned up"]


async def test_cancelling_waits_for_the_clean_up():
    started, log = asyncio.Event(), []
    task = asyncio.create_task(run_together([hang(started, log), hang(started, log)], "work"))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert log == ["cleaned up"] * 2
