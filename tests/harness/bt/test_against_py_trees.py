"""Random trees run on both py_trees and frameweave, tick by tick, and must do the same.

Our side is the real duplex in manual mode, with real tasks for leaves, on a virtual clock.
"""

import random
from collections import Counter
from dataclasses import dataclass
from types import SimpleNamespace

import anyio
import py_trees
import pytest
import trio
import trio.testing
from py_trees.common import ParallelPolicy
from py_trees.common import Status as PyStatus

from frameweave.frames import Tick, ToolCall, Transition
from frameweave.harness import bt

TREES = 2_000
BATCH = 250
TICKS = 12
COMPOSITES = ("sequence", "selector", "parallel")
DECORATORS = ("inverter", "retry", "repeat", "timeout", "guard")


@dataclass
class Spec:
    """`runs` gives each run of a leaf: the ticks it stays running, and whether it then succeeds."""

    kind: str
    name: str
    children: list
    flag: bool
    number: int
    runs: list
    truth: list


def random_spec(rng, depth=0, name="n"):
    if depth == 4 or (depth and rng.random() < 0.3):
        kind, width = rng.choice(("action", "action", "action", "condition")), 0
    elif rng.random() < 0.6:
        kind, width = rng.choice(COMPOSITES), rng.randint(1, 3)
    else:
        kind, width = rng.choice(DECORATORS), 1
    return Spec(
        kind,
        name,
        [random_spec(rng, depth + 1, f"{name}{index}") for index in range(width)],
        flag=rng.random() < 0.5,
        number=rng.randint(1, 3),
        runs=[(rng.choice((0, 0, 1, 1, 2, 4)), rng.random() < 0.6) for _ in range(TICKS)],
        truth=[rng.random() < 0.8 for _ in range(TICKS)],
    )


def random_tree(seed):
    """Every other tree is started again whenever it ends, which tests entering a node afresh."""
    spec = random_spec(random.Random(seed))
    for kind in ("retry", "repeat") if seed % 2 else ():
        spec = Spec(kind, kind, [spec], flag=False, number=TICKS, runs=[], truth=[])
    return spec


class World:
    """The tick number, and what each leaf did at each tick."""

    def __init__(self):
        self.now = 0
        self.log = []
        self.statuses = []
        self.working = []
        self.running_after_tick = []
        self.starts = Counter()

    def note(self, spec, event):
        self.log.append((self.now, spec.name, event))

    def start(self, spec):
        self.note(spec, "start")
        ticks, succeeds = spec.runs[self.starts[spec.name]]
        self.starts[spec.name] += 1
        return self.now + ticks, succeeds

    def check(self, spec):
        self.note(spec, "check")
        return spec.truth[self.now]


class TheirLeaf(py_trees.behaviour.Behaviour):
    def __init__(self, spec, world):
        super().__init__(spec.name)
        self.spec, self.world = spec, world

    def initialise(self):
        if self.spec.kind == "action":
            self.due, self.succeeds = self.world.start(self.spec)

    def update(self):
        if self.spec.kind == "condition":
            return PyStatus.SUCCESS if self.world.check(self.spec) else PyStatus.FAILURE
        self.world.note(self.spec, "tick")
        if self.world.now < self.due:
            return PyStatus.RUNNING
        return PyStatus.SUCCESS if self.succeeds else PyStatus.FAILURE

    def terminate(self, new_status):
        if new_status == PyStatus.INVALID and self.status == PyStatus.RUNNING:
            self.world.note(self.spec, "halt")


def theirs(spec, world):
    children = [theirs(child, world) for child in spec.children]
    composites, decorators, name = py_trees.composites, py_trees.decorators, spec.name
    policy = ParallelPolicy.SuccessOnOne() if spec.flag else ParallelPolicy.SuccessOnAll()
    return {
        "action": lambda: TheirLeaf(spec, world),
        "condition": lambda: TheirLeaf(spec, world),
        "sequence": lambda: composites.Sequence(name, not spec.flag, children),
        "selector": lambda: composites.Selector(name, not spec.flag, children),
        "parallel": lambda: composites.Parallel(name, policy, children),
        "inverter": lambda: decorators.Inverter(name, *children),
        "retry": lambda: decorators.Retry(name, *children, spec.number),
        "repeat": lambda: decorators.Repeat(name, *children, spec.number),
        "timeout": lambda: decorators.Timeout(name, *children, spec.number - 0.5),
        "guard": lambda: decorators.EternalGuard(name, *children, lambda: world.check(spec)),
    }[spec.kind]()


class OurLeaf(bt.Action):
    def __init__(self, spec, world):
        super().__init__(self.begin, name=spec.name)
        self.spec, self.world = spec, world

    def begin(self, board):
        due, succeeds = self.world.start(self.spec)
        return succeeds if due == self.world.now else self.work(due - self.world.now, succeeds)

    async def work(self, ticks, succeeds):
        self.world.working.append(self.name)
        try:
            await anyio.sleep(ticks - 0.5)
        finally:
            self.world.working.remove(self.name)
        return succeeds

    async def tick(self, slot):
        status = await super().tick(slot)
        self.world.note(self.spec, "tick")
        return status


def ours(spec, world):
    children = [ours(child, world) for child in spec.children]
    name, one = spec.name, {"successes": 1, "failures": 1} if spec.flag else {}
    return {
        "action": lambda: OurLeaf(spec, world),
        "condition": lambda: bt.Condition(lambda _: world.check(spec), name=name),
        "sequence": lambda: bt.Sequence(*children, reactive=spec.flag, name=name),
        "selector": lambda: bt.Selector(*children, reactive=spec.flag, name=name),
        "parallel": lambda: bt.Parallel(*children, **one, name=name),
        "inverter": lambda: bt.Inverter(*children, name=name),
        "retry": lambda: bt.Retry(*children, attempts=spec.number, name=name),
        "repeat": lambda: bt.Repeat(*children, times=spec.number, name=name),
        "timeout": lambda: bt.Timeout(*children, spec.number - 0.5, name=name),
        "guard": lambda: bt.Guard(lambda _: world.check(spec), *children, name=name),
    }[spec.kind]()


def run_theirs(spec, monkeypatch):
    world = World()
    monkeypatch.setattr(py_trees.decorators, "time", SimpleNamespace(monotonic=lambda: world.now))
    root = theirs(spec, world)
    leaves = [node for node in root.iterate() if isinstance(node, TheirLeaf)]
    for world.now in range(TICKS):
        root.tick_once()
        world.statuses.append(root.status.name.lower())
        world.running_after_tick.append(
            sorted(leaf.name for leaf in leaves if leaf.status == PyStatus.RUNNING)
        )
        if root.status != PyStatus.RUNNING:
            break
    return world


def actions(spec):
    return {spec.name} if spec.kind == "action" else set().union(*map(actions, spec.children))


async def run_ours(spec, clock):
    world, leaves, state = World(), actions(spec), {}

    async def listen(conn):
        async for frame in conn:
            if isinstance(frame, Transition):
                name = frame.node.rpartition("/")[2]
                state[name] = frame.state
                if frame.state == "halted" and name in leaves:
                    world.log.append((world.now, name, "halt"))

    tree = bt.BehaviourTree(ours(spec, world), manual=True)
    async with tree.open() as conn, anyio.create_task_group() as group:
        group.start_soon(listen, conn)
        await conn.send(ToolCall(tree.name))
        for now in range(TICKS):
            clock.jump(0.75)
            await trio.testing.wait_all_tasks_blocked()
            clock.jump(0.25)
            world.now = now
            await conn.send(Tick())
            await trio.testing.wait_all_tasks_blocked()
            world.statuses.append(state[spec.name])
            world.running_after_tick.append(sorted(world.working))
            if state[spec.name] != "running":
                break
        group.cancel_scope.cancel()
    assert world.working == []
    return world


def without_halts(world):
    return [entry for entry in world.log if entry[2] != "halt"]


@pytest.mark.parametrize("first", range(0, TREES, BATCH))
def test_random_trees_behave_as_in_py_trees(first, monkeypatch):
    clock, seen = trio.testing.MockClock(), Counter()

    async def compare():
        for seed in range(first, first + BATCH):
            spec = random_tree(seed)
            expected, actual = run_theirs(spec, monkeypatch), await run_ours(spec, clock)
            assert actual.statuses == expected.statuses, seed
            assert without_halts(actual) == without_halts(expected), seed
            # Halts are compared by tick: they reach us as frames, after the tick's other events.
            assert sorted(actual.log) == sorted(expected.log), seed
            assert actual.running_after_tick == expected.running_after_tick, seed
            seen.update({event for _, _, event in expected.log} | {expected.statuses[-1]})

    trio.run(compare, clock=clock)
    assert min(seen[kind] for kind in ("halt", "success", "failure", "running")) >= 5, seen
