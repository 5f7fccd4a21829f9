"""One run of a tree: the `Run` that its actions use, and the loop that ticks it."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NoReturn, TypeVar

from anyio.lowlevel import checkpoint
from msgspec.structs import replace

from frameweave.combinators import Call, Connection, Detail, Duplex
from frameweave.combinators.core.duplex import relay_of
from frameweave.combinators.runtime.accounts import Account
from frameweave.combinators.runtime.tasks import Tasks
from frameweave.combinators.topology.stacks import FOLLOWERS
from frameweave.frames import (
    CallError,
    Completion,
    ErrorInfo,
    Interim,
    ModelCall,
    Reply,
    Request,
    Transition,
    new_id,
)
from frameweave.frames.waiting import Wakeup

from ..models.prices import list_prices
from .budget import Budget, Spent
from .node import FAILURE, RUNNING, Node, Slot, build_slots
from .work import Work

R = TypeVar("R", bound=Reply[Any])
Connect = Callable[[Duplex], Connection]


class Run:
    """An action's optional second argument: it calls duplexes, sends frames and requests ticks.

    The tree creates one for each run, with a budget count of its own. Its `call_id` and `stream_id`
    are those of the call that started the run.
    """

    def __init__(self, budget: Budget, connect: Connect, call: Call | None) -> None:
        self.call_id = new_id() if call is None else call.request.call_id
        self.stream_id = None if call is None else call.request.stream_id
        self._budget = budget
        self._connect = connect
        self._call = call
        self._woken = Wakeup()
        self._steps = self._model_calls = 0
        self._account = Account(budget.tokens, budget.cost)
        if budget.cost is not None and self._account.price is None:
            self._account.price = list_prices()
        self._exceeded: ErrorInfo | None = None

    @property
    def spent(self) -> Spent:
        """The steps, model calls, tokens and cost so far."""
        usage = self._account.usage
        return Spent(self._steps, self._model_calls, usage.total_tokens, usage.cost)

    async def call(self, duplex: Duplex, request: Request[R], *, forward: bool = True) -> R:
        """Call a duplex in the tree's `uses`, and return its reply, which may hold an error.

        A `ModelCall` is charged to the budget. With `forward`, the call's `Progress` and `Delta`
        frames go on to the tree's caller.

        Raises `UsageError` if the tree does not use `duplex`. Raises `CallError` with the code
        `budget_exceeded` if the budget is spent, which ends the run even if it is caught.
        """
        connection = self._connect(duplex)
        if isinstance(request, ModelCall):
            self._check_limit("model calls", self._model_calls, self._budget.model_calls)
            if (refusal := self._account.refusal()) is not None:
                self._exceed(refusal.message)
            self._model_calls += 1
        if request.stream_id is None and self.stream_id is not None:
            request = replace(request, stream_id=self.stream_id)
        relay = relay_of(self._call) if forward and self._call is not None else None
        return await connection.call(request, on_progress=relay)

    async def emit(self, frame: Interim) -> None:
        """Send a frame to the tree's caller, if there is one. Waits if the caller reads slowly."""
        if self._call is not None:
            await self._call.emit(frame)

    def wake(self) -> None:
        """Request a tick, so that guards see a change. In manual mode this does nothing."""
        self._woken.set()

    def _check_limit(self, what: str, used: int, limit: int | None) -> None:
        if limit is not None and used >= limit:
            self._exceed(f"the budget of {limit} {what} has been spent")

    def _exceed(self, message: str) -> NoReturn:
        # Recorded as well as raised, so that the run ends even if an action catches it.
        self._exceeded = self._exceeded or ErrorInfo("budget_exceeded", message)
        self.wake()
        raise CallError(self._exceeded.code, message)


class Execution(Run):
    """A `Run` with the loop that ticks its tree. It is the `Scheduler` of that tree's slots."""

    def __init__(
        self, root: Node, budget: Budget, connect: Connect, call: Call | None, *, transitions: bool
    ) -> None:
        super().__init__(budget, connect, call)
        self._root = build_slots(root, root.name, self)
        self._transitions: list[Transition] | None = [] if transitions and call else None
        self._tasks = Tasks()
        self._scheduled: list[Work] = []
        self._annotated: Exception | None = None

    async def drive(self, board: Any, *, manual: bool) -> ErrorInfo | None:
        """Tick until the root finishes. Return the error if it failed, and otherwise None.

        An exception that no node catches propagates. All work is stopped first in either case.
        """
        if self._call is not None:
            self._call.show(self._details)
        try:
            with self._account:
                await self._tick_until_done(board, manual)
        except CallError:
            if self._exceeded is None:
                raise
        finally:
            for slot in self._root.walk():
                slot.abandon()
            await self._tasks.close()
        await self._send_transitions()
        if self._exceeded is None and self._root.status is FAILURE:
            return self._root.error or ErrorInfo("failed", f"{self._root.path} failed")
        return self._exceeded

    async def _tick_until_done(self, board: Any, manual: bool) -> None:
        self._woken.set()
        while True:
            if manual and self._call:
                await self._call.tick()
            else:
                # Always yield, so that instant retries cannot hog the loop.
                await (checkpoint() if self._woken.is_set else self._woken)
            self._woken = Wakeup(self._tasks.loop)
            if self._exceeded or await self._root.tick(board) is not RUNNING:
                return
            # Order matters: halted work has stopped, transitions are sent, then new work starts.
            await self._send_transitions()
            for work in self._scheduled:
                work.launch(self._tasks)
            self._scheduled.clear()

    async def _send_transitions(self) -> None:
        if self._transitions:
            transitions, self._transitions = self._transitions, []
            for transition in transitions:
                await self.emit(transition)

    def schedule(self, awaitable: Awaitable[Any], name: str) -> Work:
        work = Work(awaitable, name, self.wake)
        self._scheduled.append(work)
        return work

    def record_transition(self, slot: Slot) -> None:
        if self._transitions is not None:
            node, state = slot.path, slot.status.value
            self._transitions.append(
                Transition(self.call_id, f"{node}: {state}", node=node, state=state)
            )

    def annotate_error(self, slot: Slot, error: Exception) -> None:
        """An exception passes through every ancestor slot. Only the first, its origin, is named."""
        if error is not self._annotated:
            self._annotated = error
            error.add_note(f"in the behaviour tree, at {slot.path}")

    def count_step(self) -> None:
        self._check_limit("steps", self._steps, self._budget.steps)
        self._steps += 1

    def count_replayed(self, completion: Completion) -> None:
        """Charge a model call that an earlier attempt at this run made."""
        self._model_calls += 1
        self._account.charge(completion.usage, completion.model or "the model")

    def _details(self) -> Iterator[Detail]:
        parents: dict[Slot, int] = {}
        for index, slot in enumerate(self._root.walk()):
            parents.update(dict.fromkeys(slot.children, index))
            state, parent = slot.status.value, parents.get(slot)
            yield Detail(slot.path, slot.node.kind, state, parent, slot.started, slot.ended)


# For scans: while a run waits for its next tick, the user's code is in the tasks of its actions.
FOLLOWERS[Execution._tick_until_done.__qualname__] = lambda names, stacks: stacks.of_first(
    task.native for task in names["self"]._tasks.running
)
