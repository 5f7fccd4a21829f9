"""Real processes that are killed, raced and frozen, on both databases.

By default this is a sample. `FRAMEWEAVE_FULL_PROOFS=1` gives the sizes in docs/benchmarks.md.
"""

import asyncio
import multiprocessing
import os
import random
import signal
import time
from collections import Counter

import pytest

from frameweave import Step
from frameweave.harness import Conversations, TurnEnded
from frameweave.harness.conversations.entries import Completed, Said, from_row
from frameweave.harness.journal import OUTCOME_UNKNOWN
from frameweave.stores import open_store
from frameweave.stores.backends.journal_protocol import Query

from . import host
from .host import DENIED, NEED_APPROVAL, RUN_ONCE, SCRIPT, Host
from .parts import FULL, answers, followed, screen

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.timeout(1200),
]


class Trial:
    """One conversation, and the processes that work on it."""

    def __init__(self, address, log):
        self.address, self.log, self.processes = address, log, []
        self.finished = []
        """After each kill: the length of the log, and the calls whose results were stored."""
        log.touch()

    def host(self, **options):
        return Host(self.address, str(self.log), self.log.name, **options)

    def start(self, **options):
        forks = multiprocessing.get_context("forkserver")
        forks.set_forkserver_preload(["pytest", host.__name__])
        self.processes.append(process := forks.Process(target=self.host(**options).run))
        process.start()
        return process

    def lines(self, kind=None):
        lines = [line.split() for line in self.log.read_text().split("\n")[:-1]]
        return [line for line in lines if kind in (None, line[0])]

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.001)

    def was_killed(self, process):
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL), self.log.read_text()
        if process.exitcode:
            self.finished.append((len(self.lines()), set(asyncio.run(self.results()))))
        return bool(process.exitcode)

    async def results(self):
        async with open_store(self.address) as store:
            query = Query("default", self.log.name, limit=10_000)
            [page] = await store._backend.journal.read([query])
        entries = [entry for entry in map(from_row, page.rows) if type(entry) in (Completed, Said)]
        assert len({entry.path for entry in entries}) == len(entries)
        return {entry.path: entry for entry in entries}

    async def frames(self):
        agent = self.host().agent()
        async with open_store(self.address) as store, Conversations(agent, store).open() as chats:
            return await followed(chats.get(self.log.name))

    def finish(self):
        """Resume it here, check every promise, and return the calls whose outcome is unknown."""
        self.host().run()
        lines, results = self.lines(), asyncio.run(self.results())
        calls = [(n, *line[1:3]) for n, line in enumerate(lines) if line[0] == "call"]
        runs = Counter(place for _, place, _ in calls)

        assert {tuple(line[1:]) for line in self.lines("end")} == {("done", "500")}
        for killed_at, finished in self.finished:
            assert not [place for n, place, _ in calls if n >= killed_at and place in finished]
        for n, place, _ in calls:
            assert place not in NEED_APPROVAL or ["answer", place] in lines[:n]
        assert len({(place, key) for _, place, key in calls}) == len(runs)
        assert (runs[DENIED], results["1.0"].message.content) == (0, "did 1.0")
        assert "denied" in results[DENIED].message.content
        unknown = {place for place in RUN_ONCE if results[place].message.content == OUTCOME_UNKNOWN}
        for place in RUN_ONCE - {DENIED}:
            assert runs[place] <= 1
            assert place in unknown or (runs[place], results[place].message.content) == (
                1,
                f"did {place}",
            )

        frames = asyncio.run(self.frames())
        positions = [frame.metadata["position"] for frame in frames]
        assert positions == sorted(set(positions))
        assert screen(frames) == answers(frames)
        assert sum(isinstance(frame, Step) for frame in frames) == 11
        ends = [frame.turn.status for frame in frames if isinstance(frame, TurnEnded)]
        assert ends == ["paused"] * (len(ends) - 1) + ["done"]
        return unknown


@pytest.fixture
def new_trial(address, tmp_path):
    trials = []

    def make():
        trials.append(Trial(address, tmp_path / f"chat{len(trials)}"))
        return trials[-1]

    yield make
    for trial in trials:
        for process in trial.processes:
            process.kill()
            process.join()


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_at_every_commit(new_trial, moment):
    whole = new_trial()
    assert whole.finish() == set()
    entries = sorted(name for line in whole.lines("after") for name in line[2:])
    sample = ["started:1.2", "said:2.0.1.0"]
    assert set(sample) < set(entries)
    for entry in entries if FULL else sample:
        trial = new_trial()
        assert trial.was_killed(trial.start(kill_at=(moment, entry)))
        unknown = trial.finish()
        kind, _, place = entry.partition(":")
        if kind in ("started", "said") and place in RUN_ONCE - {DENIED}:
            in_between = (moment, kind) in (("after", "started"), ("before", "said"))
            assert (place in unknown) == in_between, entry
    print(f"{len(entries)} entries, in {len(whole.lines('after'))} commits")


def test_kills_at_random_moments(new_trial):
    """A moment is a random delay after a random commit. Those who take over are killed too."""
    rng, kills, stages = random.Random(17), 0, Counter()
    while kills < (200 if FULL else 2):
        trial = new_trial()
        for _ in range(rng.randint(1, 3)):
            begun = len(trial.lines("before")) + rng.randint(1, 12)
            process = trial.start(pace=0.003)
            trial.wait_until(lambda: len(trial.lines("before")) >= begun or not process.is_alive())  # noqa: B023
            time.sleep(rng.expovariate(1 / 0.005))
            process.kill()
            if trial.was_killed(process) and not trial.lines("end"):
                kills += 1
                stages[len(trial.finished[-1][1])] += 1
        trial.finish()
    print(f"{kills} kills, by results stored:", sorted(stages.items()))


def test_two_processes_that_race_make_each_call_once(new_trial):
    shared = 0
    for _ in range(20 if FULL else 1):
        trial = new_trial()
        racers = [trial.start(lease=60, pace=0.01) for _ in range(2)]
        assert not any(map(trial.was_killed, racers))
        assert trial.finish() == set()
        places = [line[1] for line in trial.lines("call")]
        assert sorted(places) == sorted({*SCRIPT, *RUN_ONCE, "1.0"} - {DENIED})
        shared += len({line[1] for line in trial.lines("before")}) == 2
    print("races in which both tried to commit:", shared)


@pytest.mark.parametrize("place", ["1", "1.0", "1.2", "2.0.1.1", "4"] if FULL else ["1.2"])
def test_a_holder_frozen_past_its_lease_commits_nothing_more(new_trial, place):
    trial = new_trial()
    frozen = trial.start(freeze_at=place)
    trial.wait_until(lambda: trial.lines("frozen"))
    unknown = trial.finish()
    assert place in unknown or place not in RUN_ONCE
    stored, woken_at = asyncio.run(trial.frames()), len(trial.lines())

    def wake():
        os.kill(frozen.pid, signal.SIGCONT)  # Again and again, as it may not have stopped yet.
        return len(trial.lines("end")) == 2

    trial.wait_until(wake)
    assert not trial.was_killed(frozen)
    assert not [line for line in trial.lines()[woken_at:] if line[0] == "after"]
    assert len(asyncio.run(trial.frames())) == len(stored)
    assert trial.finish() == unknown
