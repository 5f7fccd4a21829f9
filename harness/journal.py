"""What a running turn tells its journal, and what it learns from it.

The agent has one loop. A turn that resumes runs that loop from the top, with the same request, and
its journal answers for every call that had finished. The classes here store nothing, and serve a
plain turn. `Conversations` offers subclasses that commit to a store. In outline:

    journal = take_journal()
    while True:
        if (completion := journal.next_step()) is None:
            completion = await ask_the_model()
            await journal.commit_completion(completion)
        for index, wanted in enumerate(completion.tool_calls):      # all at once
            record = journal.tool(index, wanted)
            message = record.result or await run_tool(record, wanted)
        if journal.paused:
            raise CallError(PAUSED, "a call is waiting for approval")

    async def run_tool(record, wanted):
        if needs_approval and not await record.approve(wanted):
            message = denied
        elif await record.start(repeatable=idempotent or is_sub_agent):
            with offer_journal(record.nested() if is_sub_agent else None):
                message = await call_the_tool(idempotency_key=record.id)
        else:
            message = Message("tool", OUTCOME_UNKNOWN, call_id=wanted.call_id, is_error=True)
        if not record.paused:
            await record.finish(message)

A stored conversation's messages and `Step` frames come from these commits, so the agent may emit
its own `Step`s on a replay too. A commit that fails cancels the turn, and never raises anything
else. A cancelled turn need not commit anything.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from frameweave.combinators.runtime.callbacks import maybe_await
from frameweave.frames import Completion, Message, ToolCall, Usage
from frameweave.frames.base import new_id

PAUSED = "paused"
"""The error code with which an agent or sub-agent ends a turn whose journal is `paused`."""

OUTCOME_UNKNOWN = (
    "Error (outcome_unknown): the process stopped while this call was running, so it may or may "
    "not have taken effect. It was not run again. Check before you repeat it."
)

Approve = Callable[[ToolCall], object]
"""Decides on one call, plain or async. Only `True` approves it."""


class Journal:
    """The calls of one agent in one turn. A sub-agent has its own, and a hand-off keeps this one.

    With no `approve`, nobody can be asked, so every call that needs approval is denied.
    """

    agent: str | None = None
    """The name last given to `hand_off` in an earlier turn: the agent that this turn starts with.

    None, or a name that no longer exists, means the first agent.
    """

    def __init__(self, approve: Approve | None = None) -> None:
        self._approve = approve

    @property
    def paused(self) -> bool:
        """Whether a call here, or in a sub-agent, is waiting for approval.

        Check it once all the calls of a step have returned.
        """
        return False

    def next_step(self) -> Completion | None:
        """Begin a step. Return its model call's result if that has finished before.

        Count a replayed completion's usage, and charge it to budgets, as for a new one.
        """
        return None

    async def commit_completion(self, completion: Completion) -> None:
        """Store this step's completion, final or not, before anything acts on it."""

    async def commit_message(self, message: Message) -> None:
        """Store a message that the agent itself adds after this step, such as a request to retry.

        A step has at most one. On a replay, this does nothing.
        """

    async def hand_off(self, agent: str) -> None:
        """Store the name of the agent that is active from now on. Call it on a replay too."""

    def tool(self, index: int, wanted: ToolCall) -> "ToolRecord":
        """The record of `completion.tool_calls[index]` in this step. Ask for it once."""
        return ToolRecord(new_id(), self._approve)


class ToolRecord:
    """One tool call that a model has requested. Every call ends in `finish`, unless it pauses."""

    result: Message | None = None
    """What `finish` was given on an earlier attempt. If it is set, do not run the call."""

    usage: Usage | None = None
    """What the call spent on models. It is set before `finish`, to be kept along with `result`."""

    def __init__(self, call_id: str, approve: Approve | None = None) -> None:
        self.id = call_id
        """Our id for the call, and its idempotency key: unique, and the same on every attempt."""
        self._approve = approve

    @property
    def paused(self) -> bool:
        """Whether this call, or one in its sub-agent, is waiting for approval.

        If so it has no result yet, whatever its reply says: do not `finish` it.
        """
        return False

    async def approve(self, call: ToolCall) -> bool:
        """Whether the tool may run with exactly these arguments. Ask again on every attempt.

        False means denied, or else that the record is now `paused`. It may be called before
        `start`, or after it from inside the router, as long as the tool's own code has not run.
        Whoever decides sees the call under our `id`.
        """
        if self._approve is None:
            return False
        shown = ToolCall(call.name, call.arguments, call_id=self.id, stream_id=call.stream_id)
        return await maybe_await(self._approve(shown)) is True

    async def start(self, *, repeatable: bool) -> bool:
        """Store that the tool is about to run, and return whether it may.

        It may not if an earlier attempt started it, unless it was `repeatable` then and is now.
        An idempotent tool is repeatable, and so is a sub-agent that is given `nested()`.
        """
        return True

    async def finish(self, message: Message) -> None:
        """Store the `"tool"` message that answers the call, before the model sees it."""

    def nested(self) -> Journal:
        """The journal for the one sub-agent turn that this call runs."""
        return Journal(self._approve)


_OFFERED: ContextVar[Journal | None] = ContextVar("frameweave.journal", default=None)


@contextmanager
def offer_journal(journal: Journal | None) -> Iterator[None]:
    """Give `journal` to the agent that is called inside the block, directly or through a router."""
    token = _OFFERED.set(journal)
    try:
        yield
    finally:
        _OFFERED.reset(token)


def take_journal() -> Journal:
    """The journal that the caller offered, or else a plain one. Call it first in the handler.

    The calls that the handler makes are offered none, so an agent that some tool happens to run
    cannot replay another's steps.
    """
    if (journal := _OFFERED.get()) is None:
        return Journal()
    _OFFERED.set(None)
    return journal
