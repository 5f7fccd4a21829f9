"""Random agent hosts for `benchmarks.scans`: many healthy conversations, and one with a fault.

A host has an agent with two levels of sub-agents. Its models stream, its tools are async or sync,
and some of its callers read slowly. Healthy turns often last longer than the watchdog's timeout.
"""

import gc
import random
import sys
import threading
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio

import frameweave as fw
from frameweave.frames import Message, ModelCall
from frameweave.harness import Agent, FunctionModel
from frameweave.tools import ToolRouter, tool

TIMEOUT = 0.5
VICTIM = "victim"
CROWDS = (10, 30, 100, 300, 1000)
NAME_BLAMED = {
    "async tool": "load_order",
    "sync tool": "read_ledger",
    "silent model": "gpt",
    "stopped reader": "caller is not reading",
    "stuck on_progress": "caller is not reading",
    "held threads": "read_ledger",
    "blocked loop": "resize_image",
}
FAULTS = tuple(NAME_BLAMED)


@dataclass
class Plan:
    """What one turn does: the tools of each step, and then how its answer goes."""

    steps: list = field(default_factory=list)
    pieces: int = 3
    pause: float = 0.0
    hangs: bool = False


class Host:
    def __init__(self, seed, crowd):
        self.rng = random.Random(seed)
        self.crowd = crowd
        self.warm_up = TIMEOUT + crowd / 400
        self.plans = {}
        self.line = None
        """Where the fault is. It is set by the very line that then hangs."""
        self.released = threading.Event()
        self.model = FunctionModel(self.answer, name="gpt", max_concurrency=5000)
        self.pool = ToolRouter([self.read_ledger, self.add], name="pool", max_concurrency=2)
        self.agent = None
        for name in ("junior", "senior", "agent"):
            self.agent = self.make_agent(name, self.agent)

    def make_agent(self, name, expert):
        own_connection = self.rng.random() < 0.5

        async def consult(plan: str, call: fw.Call) -> str:
            if own_connection:
                return (await expert.run(plan)).content
            return (await call.connection(expert).call(ask(plan))).unwrap().content

        tools = [self.search, self.add, self.load_order, self.read_ledger, self.resize_image]
        tools.append(tool(self.audit, uses=[self.pool]))
        if expert is not None:
            tools.append(tool(consult, uses=[] if own_connection else [expert]))
        router = ToolRouter(tools, max_concurrency=self.rng.choice([4 + self.crowd // 3, 2000]))
        return Agent(self.model, router, name=name, max_concurrency=2000)

    def here(self):
        caller = sys._getframe(1)
        self.line = f"{caller.f_code.co_filename}:{caller.f_lineno}"
        return 3600

    async def answer(self, request):
        plan = self.plans[request.messages[0].content]
        step = sum(message.role == "assistant" for message in request.messages)
        if step < len(plan.steps):
            yield plan.steps[step]
            return
        for _ in range(plan.pieces):
            if plan.pause:
                await anyio.sleep(plan.pause)
            yield "word "
        if plan.hangs:
            await anyio.sleep(self.here())

    async def search(self, seconds: float) -> str:
        await anyio.sleep(seconds)
        return "found"

    def add(self, seconds: float = 0) -> int:
        time.sleep(seconds)
        return 3

    async def load_order(self) -> list[int]:
        async def rows():
            yield 1
            await anyio.sleep(self.here())

        return [row async for row in rows()]

    def read_ledger(self) -> None:
        self.released.wait(self.here())

    async def resize_image(self) -> None:
        time.sleep(min(self.here(), 3 * TIMEOUT))  # noqa: ASYNC251 - this is the fault

    async def audit(self, call: fw.Call) -> None:
        pool = call.connection(self.pool)
        for _ in range(2):
            await pool.call(fw.ToolCall("read_ledger"), timeout=TIMEOUT / 4)
        await pool.call(fw.ToolCall("add"))

    def remember(self, plan):
        key = f"plan {len(self.plans)}"
        self.plans[key] = plan
        return key

    def healthy_step(self, depth):
        rng, calls = self.rng, []
        for _ in range(rng.randint(1, 2)):
            if depth and rng.random() < 0.1:
                calls.append(fw.ToolCall("consult", {"plan": self.healthy_plan(depth - 1)}))
            else:
                name = rng.choice(["search", "add"])
                calls.append(fw.ToolCall(name, {"seconds": rng.uniform(0, TIMEOUT / 20)}))
        return calls

    def healthy_plan(self, depth=2):
        rng = self.rng
        steps = [self.healthy_step(depth) for _ in range(rng.randint(0, 2))]
        # A larger crowd gets longer answers, so that one processor can keep up with it.
        pieces = rng.randint(2, 20 + self.crowd // 10)
        return self.remember(Plan(steps, pieces, rng.uniform(0.2, 0.5) * TIMEOUT))

    def faulty_plan(self, fault):
        """The fault comes after some healthy steps, in the agent or in one of its sub-agents."""
        rng = self.rng
        if fault in ("stopped reader", "stuck on_progress"):
            return self.remember(Plan([self.healthy_step(0)] * rng.randint(0, 1), pieces=1000))
        name = "audit" if fault == "held threads" else NAME_BLAMED[fault]
        plan = Plan([[fw.ToolCall(name), *self.healthy_step(0)]])
        if fault == "silent model":
            plan = Plan(pieces=rng.choice([0, 3]), hangs=True)
        for _ in range(rng.randint(0, 2)):
            plan = Plan([[fw.ToolCall("consult", {"plan": self.remember(plan)})]])
        plan.steps[:0] = [self.healthy_step(0) for _ in range(rng.randint(0, 2))]
        return self.remember(plan)

    async def chat(self, conn, stream_id):
        """Take turn after turn. One caller in fifty reads far more slowly than its model writes."""
        rng = self.rng
        await anyio.sleep(rng.uniform(0, self.warm_up))
        slow = rng.random() < 0.02
        while True:
            plan = self.remember(Plan(pieces=300)) if slow else self.healthy_plan()
            async with conn.stream(ask(plan, stream_id)) as frames:
                async for _ in frames:
                    if slow:
                        await anyio.sleep(TIMEOUT / 5)

    async def suffer(self, conn, fault):
        async def on_progress(frame):
            if fault == "stuck on_progress":
                await anyio.sleep(self.here())

        request = ask(self.faulty_plan(fault), VICTIM)
        if fault == "stopped reader":
            async with conn.stream(request) as frames:
                await frames.receive()
                await anyio.sleep_forever()
        await conn.call(request, on_progress=on_progress)

    @asynccontextmanager
    async def running(self, on_stall):
        async with (
            self.agent.open() as conn,
            fw.watchdog(conn, timeout=TIMEOUT, on_stall=on_stall),
            anyio.create_task_group() as callers,
        ):
            for number in range(self.crowd):
                callers.start_soon(self.chat, conn, f"chat-{number}")
            await anyio.sleep(self.warm_up)
            try:
                yield conn, callers
            finally:
                self.released.set()
                callers.cancel_scope.cancel()


def ask(plan, stream_id=None):
    return ModelCall((Message("user", plan),), stream_id=stream_id)


async def mistakes(seed, fault, crowd):
    """What the watchdog and a plain scan got wrong about a host with this fault, or with none."""
    gc.collect()  # The last host's garbage would hold up this one's event loop.
    host, stalls, stalled = Host(seed, crowd), [], anyio.Event()

    def on_stall(scan):
        stalls.extend(finding for finding in scan.findings if finding.kind == "stall")
        stalled.set()

    async with host.running(on_stall) as (conn, callers):
        if fault is not None:
            callers.start_soon(host.suffer, conn, fault)
            with anyio.move_on_after(60 * TIMEOUT):
                await stalled.wait()
        await anyio.sleep((1.5 if fault else 4) * TIMEOUT)  # Time for a report too many.
        findings = conn.scan().findings
    if fault is None or len(stalls) != 1:
        return [stall.message for stall in stalls] or (["no report"] if fault else [])

    def is_right(finding):
        named = VICTIM in finding.message and NAME_BLAMED[fault] in finding.message
        return named and finding.waiting_at == host.line

    wrong = [] if is_right(stalls[0]) else [stalls[0].message]
    if fault == "blocked loop":
        return wrong  # A plain scan can be taken only when the block is over.
    return wrong + ([] if is_right(findings[0]) else [findings[0].message])


@asynccontextmanager
async def many_pending(shape, calls):
    """A connection with about this many unanswered calls."""
    host = Host(0, 0)
    if shape == "agent turns":  # Each is two calls: the turn's and its tool's.
        router = ToolRouter([host.load_order], max_concurrency=calls)
        duplex = Agent(host.model, router, max_concurrency=calls)
        plan = host.remember(Plan([[fw.ToolCall("load_order")]]))
        requests = [ask(plan, f"chat-{n}") for n in range(calls // 2)]
    else:
        slots = calls if shape == "running" else 64
        duplex = ToolRouter([host.load_order], max_concurrency=slots)
        requests = [fw.ToolCall("load_order", stream_id=f"chat-{n}") for n in range(calls)]
    async with duplex.open() as conn, anyio.create_task_group() as callers:
        for request in requests:
            callers.start_soon(conn.call, request)
        await anyio.wait_all_tasks_blocked()
        yield conn
        callers.cancel_scope.cancel()
