import asyncio

import anyio
import pytest
import trio
import trio.testing

from frameweave.frames import CallError, UsageError, WrongTypeError
from frameweave.harness import bt
from tests.harness.parts import Board, Job, note


def start(root, board, **options):
    return asyncio.create_task(bt.BehaviourTree(root, blackboard=Board, **options).run(board))


async def outcome_of(root, **options):
    return await start(root, Board(), **options)


async def test_a_sequence_stops_at_the_first_failure_and_names_it():
    outcome = await outcome_of(bt.Sequence(note("a"), note("b", False), note("c")))
    assert (outcome.ok, outcome.board.log) == (False, ["a", "b"])
    assert (outcome.error.code, outcome.error.message) == ("failed", "sequence/b failed")


async def test_a_selector_stops_at_the_first_success():
    outcome = await outcome_of(bt.Selector(note("a", False), note("b", 0), note("c")))
    assert (outcome.ok, outcome.error, outcome.board.log) == (True, None, ["a", "b"])


async def test_a_waiting_tree_is_not_ticked():
    job, board = Job("job"), Board()
    running = start(bt.Sequence(note("tick"), job, reactive=True), board)
    await job.began.wait()
    for _ in range(200):
        await asyncio.sleep(0)
    job.finish.set()
    assert (await running).ok
    assert board.log == ["tick", "job starts", "tick"]


def toggle(job):
    """Closes the board once `job` runs. Its end causes a tick."""

    async def close(board):
        await job.began.wait()
        board.open = False

    return bt.Action(close)


async def test_an_earlier_child_that_turns_running_halts_the_later_one_first():
    earlier, later = Job("earlier"), Job("later")
    earlier.finish.set()
    first = bt.Selector(bt.Condition(lambda board: board.open), earlier)
    root = bt.Parallel(bt.Sequence(first, later, reactive=True), toggle(later))
    outcome = await outcome_of(root, budget=bt.Budget(steps=5))
    assert outcome.board.log == [
        "later starts",
        "later is cancelled",
        "later has cleaned up",
        "earlier starts",
    ]


async def test_a_guard_halts_its_child_when_the_host_wakes_the_run():
    job = Job("job")

    async def host(board, run):
        await job.began.wait()
        board.open = False
        run.wake()
        await anyio.sleep_forever()

    outcome = await outcome_of(bt.Parallel(bt.Guard(lambda b: b.open, job), bt.Action(host)))
    assert outcome.error.message == "parallel/guard does not hold"
    assert outcome.board.log == ["job starts", "job is cancelled", "job has cleaned up"]


@pytest.mark.parametrize("by", ["guard", "caller", "error"])
async def test_nested_parallels_halt_each_leaf_once(by):
    before = asyncio.all_tasks()
    a, b, c = jobs = [Job(name) for name in "abc"]
    nested, board = bt.Parallel(a, bt.Parallel(b, bt.Parallel(c))), Board()

    async def crash(board):
        await c.began.wait()
        raise ConnectionError

    other = {"guard": toggle(c), "caller": note("n"), "error": bt.Action(crash)}[by]
    running = start(bt.Parallel(bt.Guard(lambda board: board.open, nested), other), board)
    if by == "caller":
        await c.began.wait()
        running.cancel()
    await asyncio.gather(running, return_exceptions=True)
    for job in jobs:
        events = [entry for entry in board.log if entry.startswith(job.name)]
        assert events == [f"{job.name} {e}" for e in ("starts", "is cancelled", "has cleaned up")]
    assert asyncio.all_tasks() == before


async def test_a_caller_cancelled_during_a_halt_still_waits_for_the_clean_up():
    board = Board()

    async def slow_to_stop(board):
        try:
            await anyio.sleep_forever()
        finally:
            running.cancel()
            for _ in range(5):
                await asyncio.sleep(0)
            board.log.append("clean")

    quick = bt.Action(lambda board: asyncio.sleep(0))
    running = start(bt.Parallel(bt.Action(slow_to_stop), quick, successes=1), board)
    with pytest.raises(asyncio.CancelledError):
        await running
    assert board.log == ["clean"]


async def test_an_anyio_deadline_does_not_cut_a_clean_up_short():
    job, board = Job("job"), Board()
    async with anyio.create_task_group() as group:
        group.start_soon(bt.BehaviourTree(job, blackboard=Board).run, board)
        await job.began.wait()
        group.cancel_scope.cancel()
    assert board.log[-1] == "job has cleaned up"


async def test_an_action_halted_in_the_tick_that_started_it_never_runs():
    outcome = await outcome_of(bt.Parallel(Job("job"), note("no", False)))
    assert outcome.board.log == ["no"]


@pytest.mark.parametrize(
    ("results", "thresholds", "ok"),
    [
        ((True, False, True), {"successes": 2}, True),
        ((True, False, False), {"successes": 2}, False),
        ((True, False, True), {"successes": 2, "failures": 1}, False),
        ((False, False, True), {"successes": 1}, True),
        ((True, True, False), {"failures": 3}, False),
    ],
)
async def test_parallel_thresholds(results, thresholds, ok):
    children = [note(str(index), result) for index, result in enumerate(results)]
    assert (await outcome_of(bt.Parallel(*children, **thresholds))).ok is ok


@pytest.mark.parametrize(
    "counted", [bt.Retry(note("x", False), attempts=3), bt.Repeat(note("x"), times=3)]
)
async def test_a_count_starts_afresh_after_a_halt(counted):
    halted_after_two = bt.Guard(lambda board: board.value or len(board.log) < 2, counted)
    reopen = bt.Action(lambda board: setattr(board, "value", True) or False)
    outcome = await outcome_of(bt.Retry(bt.Selector(halted_after_two, reopen), attempts=2))
    assert len(outcome.board.log) == 2 + 3


async def test_unlimited_retry_around_an_instant_failure_lets_the_loop_run():
    board = Board()
    running = start(bt.Retry(bt.Condition(lambda board: not board.open), attempts=None), board)
    for _ in range(50):
        await asyncio.sleep(0)
    assert not running.done()
    board.open = False
    assert (await running).ok


def on_a_virtual_clock(root):
    async def main():
        outcome = await bt.BehaviourTree(root, blackboard=Board).run()
        return outcome, trio.current_time()

    return trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))


def test_retry_waits_between_attempts():
    outcome, now = on_a_virtual_clock(bt.Retry(note("x", False), attempts=3, delay=10))
    assert (outcome.board.log, now) == (["x"] * 3, 20)


def test_a_timeout_fires_by_itself_and_starts_afresh():
    slow = bt.Action(lambda board: anyio.sleep(60), name="slow")
    outcome, now = on_a_virtual_clock(bt.Retry(bt.Timeout(slow, 5), attempts=2))
    assert (outcome.error.code, now) == ("timeout", 10)
    assert outcome.error.message == "retry/timeout/slow took more than 5 s"
    outcome, now = on_a_virtual_clock(bt.Timeout(slow, 90))
    assert (outcome.ok, now) == (True, 60)


def raising(error):
    async def fetch(board):
        raise error

    return fetch


async def test_a_call_error_fails_the_leaf_with_its_code():
    outcome = await outcome_of(bt.Action(raising(CallError("unavailable", "down", True))))
    with pytest.raises(CallError, match="unavailable: down") as caught:
        outcome.unwrap()
    assert caught.value.retryable


async def test_another_exception_reaches_the_caller_as_itself_unless_caught():
    fetch = raising(ConnectionError("reset"))
    with pytest.raises(ConnectionError) as caught:
        await outcome_of(bt.Selector(bt.Action(fetch), note("fallback")))
    assert caught.value.__notes__ == ["in the behaviour tree, at selector/fetch"]
    outcome = await outcome_of(bt.Action(fetch, catch=OSError))
    assert outcome.error.message == "fetch raised ConnectionError: reset"


async def test_a_stray_cancellation_is_an_error_and_not_a_hang():
    with pytest.raises(RuntimeError):
        await outcome_of(bt.Action(raising(asyncio.CancelledError())))


async def test_a_condition_that_returns_a_coroutine_is_refused():
    with pytest.raises(WrongTypeError, match="coroutine"):
        await outcome_of(bt.Condition(lambda board: asyncio.sleep(0)))


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: bt.Sequence(print), WrongTypeError, "wrap a function in Action"),
        (lambda: bt.Sequence([note("a")]), WrongTypeError, "takes nodes, not list"),
        (lambda: bt.Condition(raising(None)), WrongTypeError, "not an async one"),
        (lambda: bt.Action(print, catch=BaseException), WrongTypeError, "catch takes"),
        (lambda: bt.Retry(note("a"), attempts=0), UsageError, "at least 1"),
        (lambda: bt.Timeout(note("a"), 0), UsageError, "more than 0"),
        (lambda: bt.Budget(steps=-1), UsageError, "at least 0"),
        (lambda: bt.CallTool(print, "a"), WrongTypeError, "calls a duplex"),
    ],
)
def test_bad_arguments_fail_at_once(make, error, message):
    with pytest.raises(error, match=message):
        make()
