"""Runs the turns that this process holds, each in a task that no caller owns."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from time import monotonic

from msgspec.structs import replace

from frameweave.combinators import Connection
from frameweave.combinators.runtime.pending_call import CURRENT_CALL
from frameweave.frames import (
    CallError,
    Delta,
    EncodeError,
    ErrorInfo,
    Frame,
    Message,
    ModelCall,
    ModelResult,
    Progress,
)
from frameweave.stores import StoreUnavailableError
from frameweave.stores.backends.journal_protocol import Head, JournalBackend

from ..journal import OUTCOME_UNKNOWN, PAUSED, offer_journal
from .entries import Began, Dropped, Ended, Reported, Resumed, Said, Streamed
from .lease import GAP, GroupCommit, Key, Lease, LeaseLostError
from .reader import Reader
from .replay import StoredJournal, TurnLog
from .state import TurnState
from .values import Status, Turn

MAX_RUNNING = 10_000
POLL = 0.2
"""Seconds between writes of deltas, and between looks at what other processes have written."""
SWEEP_EVERY = 60.0
SWEEP_AT_ONCE = 100

_DENIED = "Error (denied): this call was not approved, so it did not run"
_NOT_RUN = "Error (cancelled): the turn ended before this call ran"
_CUT_SHORT = "Error (cancelled): the turn ended while this call ran, so it may have taken effect"

log = logging.getLogger("frameweave")


@dataclass(frozen=True)
class Settings:
    """The arguments of `Conversations`."""

    lease: float
    retention: float | None
    history: int
    approval_timeout: float | None
    max_turns_per_tenant: int | None


@dataclass(eq=False)
class RunningTurn:
    """One attempt at a turn, from taking its lease to giving it up. `start` is for `follow`."""

    log: TurnLog
    start: int
    interrupted: bool = False
    claimed: bool = False
    outcome: Turn | None = None
    failure: Exception | None = None
    claim_settled: asyncio.Event = field(default_factory=asyncio.Event)
    over: asyncio.Event = field(default_factory=asyncio.Event)

    async def wait_claimed(self) -> bool:
        """Whether the lease was won. Raises what the store raised instead."""
        await self.claim_settled.wait()
        if not self.claimed and self.failure is not None:
            raise self.failure
        return self.claimed

    async def wait(self) -> Turn | None:
        """The turn once it ends or pauses, or None if another process has taken it over."""
        await self.over.wait()
        if self.failure is not None:
            raise self.failure
        return self.outcome

    def on_frame(self, frame: Frame) -> Awaitable[None] | None:
        """Take an interim frame of the agent's. It waits only if the store has fallen behind."""
        log = self.log
        entry: Streamed | Reported
        if isinstance(frame, Delta):
            entry = Streamed(log.turn, str(log.state.step + 1), [frame.text], frame.kind)
            log.state.apply(entry)
        elif isinstance(frame, Progress):
            done, total = (None if n is None else float(n) for n in (frame.done, frame.total))
            tool_call_id = frame.metadata.get("tool_call_id")
            entry = Reported(log.turn, str(frame.message), done, total, tool_call_id)
        else:
            return None
        return log.lease.commit() if log.lease.stream(entry) else None


class Runner:
    """An open `Conversations`: the agent's connection, and the turns that are running on it."""

    def __init__(
        self, connection: Connection, backend: JournalBackend, reader: Reader, settings: Settings
    ) -> None:
        self.connection = connection
        self.backend = backend
        self.settings = settings
        self.reader = reader
        self.running: dict[Key, RunningTurn] = {}
        self.closing = False
        self._writer = GroupCommit(backend, settings.lease, settings.retention)
        self._by_tenant: Counter[str] = Counter()
        self._turns: set[asyncio.Task[None]] = set()
        self._chores = [
            _repeat(self._keep_leases, min(POLL, settings.lease / 6)),
            _repeat(self._obey_interrupts, POLL),
        ]
        if settings.retention is not None:
            every = min(max(settings.retention, POLL), SWEEP_EVERY)
            self._chores.append(_repeat(self._sweep, every))

    async def begin(
        self,
        key: Key,
        head: Head | None,
        began: Began,
        history: tuple[Message, ...],
        context: object,
    ) -> RunningTurn | None:
        """Commit a new turn and set it going. Return None if `head` is out of date.

        Raises `CallError` if too many turns are running, and `EncodeError` for too large a message.
        """
        self._check_room(key[0])
        lease = Lease(self._writer, key, head)
        start = lease.position
        lease.add(began)
        lease.turn, lease.agent = lease.position, began.agent
        turn_log = TurnLog(lease, TurnState(began, lease.turn), self.settings.approval_timeout)
        return await self._launch(RunningTurn(turn_log, start), history, context)

    async def resume(
        self,
        key: Key,
        head: Head,
        state: TurnState,
        resumed: Resumed,
        history: tuple[Message, ...],
        context: object,
    ) -> RunningTurn | None:
        """Go on with a paused or abandoned turn. Returns and raises as `begin` does."""
        self._check_room(key[0])
        run = self._take_over(key, head, state, resumed)
        return await self._launch(run, history, context)

    async def end(self, key: Key, head: Head, state: TurnState) -> RunningTurn | None:
        """End a paused or abandoned turn as interrupted. Returns as `begin` does."""
        resumed = Resumed(state.began.turn, state.position, {})
        run = self._take_over(key, replace(head, interrupt=True), state, resumed)
        return await self._launch(run, (), None)

    def interrupt(self, run: RunningTurn) -> None:
        """Stop a turn that is running here."""
        run.interrupted = True
        run.log.stop_agent()

    async def aclose(self, drain: float) -> None:
        """Give turns `drain` seconds to end, then stop the rest and give up their leases."""
        self.closing = True
        try:
            if self._turns and drain:
                await asyncio.wait(self._turns, timeout=drain)
            for run in self.running.values():
                run.log.stop_agent()
            if self._turns:
                await asyncio.wait(self._turns, timeout=self.settings.lease)
        finally:
            for task in (tasks := [*self._turns, *self._chores]):
                task.cancel()
            await asyncio.gather(asyncio.wait(tasks), self._writer.aclose(), self.reader.aclose())

    def _check_room(self, tenant: str) -> None:
        limit = self.settings.max_turns_per_tenant
        if limit is not None and self._by_tenant[tenant] >= limit:
            raise CallError("busy", f"the tenant already has {limit:,} turns running", True)
        if len(self.running) >= MAX_RUNNING:
            raise CallError("busy", f"this process already runs {MAX_RUNNING:,} turns", True)

    def _take_over(self, key: Key, head: Head, state: TurnState, resumed: Resumed) -> RunningTurn:
        turn_log = TurnLog(Lease(self._writer, key, head), state, self.settings.approval_timeout)
        abandoned = head.status == "running"
        if abandoned:
            turn_log.lease.position += GAP
        refused = [ask for ask in state.pending() if resumed.answers.get(ask.call.call_id) is False]
        turn_log.add(resumed)
        if abandoned and not state.open_calls():
            streamed = state.streamed
            turn_log.add(Dropped(turn_log.turn, str(state.step + 1)))
            if head.interrupt:
                # Followers drop the deltas they saw, and get those that were stored as one message.
                state.streamed = streamed
        # The denial is the call's result, so it holds even if the tool no longer needs approval.
        for ask in refused:
            step, _, index = ask.path.rpartition(".")
            call_id = state.completions[step].tool_calls[int(index)].call_id
            message = _failed(OUTCOME_UNKNOWN if ask.ran else _DENIED, call_id)
            turn_log.add(Said(turn_log.turn, ask.path, message))
        return RunningTurn(turn_log, head.position, interrupted=head.interrupt)

    async def _launch(
        self, run: RunningTurn, history: tuple[Message, ...], context: object
    ) -> RunningTurn | None:
        if self.closing:
            raise closed_error()
        if (key := run.log.lease.key) in self.running:
            await asyncio.sleep(0.01)  # It has won the race, or is on its way out.
            return None
        self.running[key] = run
        self._by_tenant[key[0]] += 1
        # Sent from a handler, the turn would otherwise be cancelled along with that handler's call.
        variables = copy_context()
        variables.run(CURRENT_CALL.set, None)
        work = self._run(run, history, context)
        task = asyncio.create_task(work, name="frameweave:turn", context=variables)
        self._turns.add(task)
        task.add_done_callback(lambda _: self._forget(task, run))
        return run if await run.wait_claimed() else None

    def _forget(self, task: asyncio.Task[None], run: RunningTurn) -> None:
        lease = run.log.lease
        if task.cancelled():
            run.failure = closed_error()
        self._turns.remove(task)
        del self.running[lease.key]
        self._by_tenant[tenant := lease.key[0]] -= 1
        if not self._by_tenant[tenant]:
            del self._by_tenant[tenant]
        run.claim_settled.set()
        run.over.set()
        lease.wake_followers()

    async def _run(self, run: RunningTurn, history: tuple[Message, ...], context: object) -> None:
        lease = run.log.lease
        try:
            await lease.commit()
            run.claimed = True
            run.claim_settled.set()
            result = await self._call_agent(run, history, context)
            outcome = self._conclude(run, result)
            await lease.commit()
            run.outcome, run.failure = outcome, None if outcome else closed_error()
        except LeaseLostError:
            pass
        except Exception as error:
            run.failure = error
            if run.claimed:
                log.warning("the turn of conversation %r is abandoned: %s", lease.key[1], error)

    async def _call_agent(
        self, run: RunningTurn, history: tuple[Message, ...], context: object
    ) -> ModelResult | None:
        if run.interrupted or self.closing:
            return None
        tenant, chat = run.log.lease.key
        messages = (*_for_model(history), run.log.state.began.message)
        request = ModelCall(messages, stream_id=chat, metadata={"tenant": tenant})
        run.log.cancel_agent = partial(self.connection.cancel, request.call_id)
        try:
            with offer_journal(StoredJournal(run.log)):
                return await self.connection.call(
                    request, on_progress=run.on_frame, context=context
                )
        finally:
            run.log.cancel_agent = None

    def _conclude(self, run: RunningTurn, result: ModelResult | None) -> Turn | None:
        """Append the turn's last entries. With no outcome to append, give up the lease."""
        turn_log, error = run.log, run.log.error or (result.error if result else None)
        if result is not None and result.value is not None:
            answer = result.value
            outcome = replace(
                turn_log.state.so_far("done"), content=answer.content, output=answer.output
            )
        elif run.interrupted:
            outcome = _cut_short(turn_log, "interrupted", None)
        elif error is None or (self.closing and error.code in ("cancelled", "closed")):
            turn_log.lease.seconds = 0
            return None
        elif error.code == PAUSED and any(turn_log.state.pending()):
            approvals = tuple(ask.call for ask in turn_log.state.pending())
            outcome = replace(turn_log.state.so_far("paused"), approvals=approvals)
        else:
            outcome = _cut_short(turn_log, "failed", error)
        # The journal lacks calls that failed, and a replay that was cut short lacks the rest.
        reported = result.usage if result and result.usage else outcome.usage
        usage = max(reported, outcome.usage, key=lambda usage: usage.total_tokens)
        outcome = replace(outcome, usage=usage, position=run.start)
        try:
            turn_log.add(Ended(turn_log.turn, outcome, turn_log.lease.agent))
        except EncodeError:
            # The output was parsed from the content, so nothing is lost with it.
            turn_log.add(Ended(turn_log.turn, replace(outcome, output=None), turn_log.lease.agent))
        turn_log.lease.status = outcome.status
        return outcome

    async def _keep_leases(self) -> None:
        now = monotonic()
        for run in self.running.values():
            if run.log.lease.failure is not None:
                run.log.stop_agent()
            run.log.lease.keep_alive(now)

    async def _obey_interrupts(self) -> None:
        if self.running:
            for tenant, chat, turn in await self.backend.interrupts():
                run = self.running.get((tenant, chat))
                if run is not None and run.log.lease.turn == turn:
                    self.interrupt(run)

    async def _sweep(self) -> None:
        while await self.backend.sweep(SWEEP_AT_ONCE) == SWEEP_AT_ONCE:
            pass


def closed_error() -> CallError:
    """The error for a call made before its `Conversations` is open, or that outlives it."""
    return CallError(
        "closed", "the conversations are not open: call open(), and resume any unfinished turn"
    )


def _repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> asyncio.Task[None]:
    name = chore.__name__.strip("_")

    async def repeat() -> None:
        failing = False
        while True:
            try:
                await chore()
                failing = False
            except StoreUnavailableError:
                pass  # An outage reaches callers through their own reads and writes.
            except Exception:
                if not failing:
                    log.exception("the conversations' task %s failed, and will be retried", name)
                failing = True
            await asyncio.sleep(seconds)

    return asyncio.create_task(repeat(), name=f"frameweave:{name}")


def _cut_short(turn_log: TurnLog, status: Status, error: ErrorInfo | None) -> Turn:
    """Keep what had been streamed, and give each open call a result."""
    state = turn_log.state
    text, reasoning = "".join(state.streamed["text"]), "".join(state.streamed["reasoning"])
    for path, call in state.open_calls().items():
        message = _failed(_CUT_SHORT if path in state.started else _NOT_RUN, call.call_id)
        turn_log.add(Said(turn_log.turn, path, message))
    if text or reasoning:
        message = Message("assistant", text, reasoning)
        turn_log.add(Said(turn_log.turn, str(state.step + 1), message))
    return replace(state.so_far(status), error=error)


def _failed(text: str, call_id: str) -> Message:
    return Message("tool", text, call_id=call_id, is_error=True)


def _for_model(history: tuple[Message, ...]) -> list[Message]:
    """Servers refuse an answer with nothing in it, such as one interrupted while it reasoned."""
    return [m for m in history if m.role != "assistant" or m.content or m.tool_calls or m.state]
