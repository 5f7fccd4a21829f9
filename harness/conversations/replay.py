"""The journal that a stored turn offers its agent."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from frameweave.frames import CallError, Completion, EncodeError, ErrorInfo, Message, ToolCall

from ..journal import Journal, ToolRecord
from .entries import Asked, Completed, Entry, Said, Started, to_json
from .lease import Lease
from .state import TurnState


class TurnLog:
    """Appends to a turn's journal, and keeps its state in step."""

    def __init__(self, lease: Lease, state: TurnState, approval_timeout: float | None) -> None:
        self.lease = lease
        self.state = state
        self.turn = state.began.turn
        self.approval_timeout = approval_timeout
        self.cancel_agent: Callable[[], object] | None = None
        """Set until the agent has been answered for. Its tasks may wind down for longer."""
        self.error: ErrorInfo | None = None
        """Why an entry of the agent's could not be stored, which fails the turn."""

    def add(self, entry: Entry) -> None:
        """Append an entry, for the next commit."""
        self.lease.add(entry)
        self.state.apply(entry)

    async def commit(self, entry: Entry, *, wait: bool = True) -> None:
        """Append an entry of the agent's, and wait until it is durable, or cancel the agent."""
        if self.cancel_agent is not None:
            try:
                self.add(entry)
            except EncodeError as error:
                self.error = ErrorInfo("too_large", str(error))
            else:
                with suppress(Exception):  # The lease keeps it, and raises it to the runner.
                    return await self.lease.commit() if wait else None
        self.stop_agent()
        await asyncio.sleep(1)  # The cancellation arrives here, unless a hook has swallowed it.
        raise CallError("cancelled", "the turn is over")

    def stop_agent(self) -> None:
        """Cancel the agent's call, if one is in flight."""
        if self.cancel_agent is not None:
            self.cancel_agent()


class StoredJournal(Journal):
    """The steps of the conversation's agent, or of the sub-agent that `parent` runs."""

    def __init__(self, log: TurnLog, parent: "StoredToolRecord | None" = None) -> None:
        self.agent = None if parent else log.state.began.agent
        self._log = log
        self._parent = parent
        self._step = 0
        self._path = ""

    @property
    def paused(self) -> bool:
        return any(self._log.state.pending(self._path))

    def next_step(self) -> Completion | None:
        self._step += 1
        self._path = f"{self._parent.path}.{self._step}" if self._parent else str(self._step)
        return self._log.state.completions.get(self._path)

    async def commit_completion(self, completion: Completion) -> None:
        # All that acts on it commits first: a tool's start, a request for approval, a correction
        # or the turn's end. So it shares that transaction, unless another model call comes next.
        entry = Completed(self._log.turn, self._path, completion)
        await self._log.commit(entry, wait=completion.finish_reason == "pause_turn")

    async def commit_message(self, message: Message) -> None:
        if (path := f"{self._path}.note") not in self._log.state.messages:
            await self._log.commit(Said(self._log.turn, path, message))

    async def hand_off(self, agent: str) -> None:
        # It goes with the next commit. Should that never come, the replay hands off again.
        if self._parent is None:
            self._log.lease.agent = agent

    def tool(self, index: int, wanted: ToolCall) -> "StoredToolRecord":
        outermost_id = self._parent.outermost_id if self._parent else wanted.call_id
        return StoredToolRecord(self._log, f"{self._path}.{index}", outermost_id)


class StoredToolRecord(ToolRecord):
    """The tool call at `path`. `outermost_id` is the id under which followers know it."""

    def __init__(self, log: TurnLog, path: str, outermost_id: str) -> None:
        self.id = f"{log.state.began.key}.{path}"
        self.result = log.state.messages.get(path)
        self.usage = log.state.spent.get(path)
        self.path = path
        self.outermost_id = outermost_id
        self._log = log
        self._was_repeatable = log.state.started.get(path)
        """None unless an earlier attempt started the tool."""

    @property
    def paused(self) -> bool:
        return any(self._log.state.pending(self.path))

    async def approve(self, call: ToolCall) -> bool:
        log, earlier = self._log, self._log.state.asked.get(self.path, [])
        if earlier and _same_call(last := earlier[-1].call, call):
            return log.state.answers.get(last.call_id, False)
        metadata: dict[str, object] = {"tool_call_id": self.outermost_id}
        if log.approval_timeout is not None:
            metadata["expires_at"] = time.time() + log.approval_timeout
        # If changed code has changed the arguments, an answer about the old ones must not count.
        call_id = f"{self.id}~{len(earlier)}" if earlier else self.id
        shown = ToolCall(call.name, call.arguments, call_id=call_id, metadata=metadata)
        await log.commit(Asked(log.turn, self.path, shown, ran=self._was_repeatable is not None))
        return False

    async def start(self, *, repeatable: bool) -> bool:
        state = self._log.state
        # A request for approval stands, even if the tool has since stopped needing one.
        if (asked := state.asked.get(self.path)) and not state.answers.get(asked[-1].call.call_id):
            return False
        if self._was_repeatable is not None:
            return self._was_repeatable and repeatable
        await self._log.commit(Started(self._log.turn, self.path, repeatable))
        return True

    async def finish(self, message: Message) -> None:
        await self._log.commit(Said(self._log.turn, self.path, message, self.usage))

    def nested(self) -> Journal:
        return StoredJournal(self._log, self)


def _same_call(stored: ToolCall, call: ToolCall) -> bool:
    """Compared as JSON, in which one of them was stored, and in which 1 is not True."""
    return stored.name == call.name and to_json(stored.arguments) == to_json(call.arguments)
