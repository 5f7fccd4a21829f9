"""The tool calls of one step, from the model's request to the message that answers each."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from frameweave.combinators import Call
from frameweave.combinators.core.duplex import relay_of
from frameweave.combinators.runtime.accounts import Account
from frameweave.frames import (
    CallError,
    Delta,
    ErrorInfo,
    Interim,
    Message,
    Step,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
)
from frameweave.frames.models import INVALID_JSON
from frameweave.tools import result_content
from frameweave.tools.approval import APPROVER, Approver
from frameweave.tools.definition import approval_rule
from frameweave.tools.router import find_tool, unknown_tool
from frameweave.tools.schemas import copy_data

from ..bt.work import run_together
from ..journal import OUTCOME_UNKNOWN, Journal, ToolRecord, offer_journal
from .delegate import is_delegate
from .team import Member

_NOT_JSON = "the arguments were cut off, or are not a JSON object. Call it again."


@dataclass
class ToolCalls:
    """Runs the calls that `member`'s model has requested in one step.

    `allowed` names the tools that may run, and None leaves that to the router. `add` takes each
    result, with what the tool spent on models.
    """

    call: Call
    journal: Journal
    member: Member
    specs: tuple[ToolSpec, ...]
    transfers: dict[str, Member]
    allowed: list[str] | None
    replayed: bool
    add: Callable[[Message, Usage | None], Awaitable[None]]
    handed_to: Member | None = None

    async def run(self, calls: list[tuple[ToolCall, ToolRecord]]) -> None:
        """Answer every call, apart from those that must wait for approval."""
        # Hand-offs go first and in order, so that the same one wins on every attempt.
        for wanted, record in calls:
            if wanted.name in self.transfers:
                await self._answer(wanted, record)
        calls = [call for call in calls if call[0].name not in self.transfers]
        if len(calls) == 1:
            await self._answer(*calls[0])
        elif calls:
            await run_together([self._answer(*call) for call in calls], "tool call")

    async def _answer(self, wanted: ToolCall, record: ToolRecord) -> None:
        with Account() as account:
            if record.result is not None and record.usage is not None:
                account.charge(record.usage, wanted.name)
            message = record.result or await self._attempt(wanted, record)
        if record.result is None and record.paused:
            return
        if wanted.name in self.transfers and not message.is_error:
            self.handed_to = self.transfers[wanted.name]
            await self.journal.hand_off(self.handed_to.name)
        if record.result is None:
            record.usage = account.usage if account.usage.total_tokens else None
            await record.finish(message)
        await self.add(message, record.usage)

    async def _attempt(self, wanted: ToolCall, record: ToolRecord) -> Message:
        result: ToolResult | None
        try:
            self._check(wanted)
            if wanted.name in self.transfers:
                result = self._transfer(wanted)
            else:
                result = await self._call_tool(wanted, record)
        except _Refused as refused:
            # If the tools have changed since a crash, this call may have run before.
            ran = self.replayed and not record.paused and not await record.start(repeatable=True)
            result = None if ran else ToolResult(wanted.call_id, error=refused.error)
        if result is None:
            return Message("tool", OUTCOME_UNKNOWN, call_id=wanted.call_id, is_error=True)
        text, media = result_content(result)
        if (excess := len(text) - (limit := self.member.max_result)) > 0:
            text = f"{text[:limit]}\n[{excess:,} more characters were left out]"
        failed = result.error is not None
        return Message("tool", text, call_id=wanted.call_id, is_error=failed, media=media)

    def _check(self, wanted: ToolCall) -> None:
        if INVALID_JSON in wanted.arguments:
            raise _Refused("invalid_arguments", _NOT_JSON)
        if self.allowed == []:
            raise _Refused("unknown_tool", "use no tools now")
        if self.allowed is not None and wanted.name not in self.allowed:
            raise _Refused("unknown_tool", unknown_tool(wanted.name, self.allowed).message)

    def _transfer(self, wanted: ToolCall) -> ToolResult:
        if self.handed_to is not None:
            raise _Refused("conflict", f"already handed to {self.handed_to.name}")
        name = self.transfers[wanted.name].name
        return ToolResult(wanted.call_id, f"Handed over. You are now {name}: carry on from here.")

    async def _call_tool(self, wanted: ToolCall, record: ToolRecord) -> ToolResult | None:
        """The tool's reply, or None if an earlier attempt started it and it may not run twice."""
        outer, router = self.call.request, self.member.router
        # It gets a new call id, since servers repeat theirs, and a copy of the arguments, or a
        # handler that edits its request would rewrite the history.
        request = ToolCall(
            wanted.name,
            copy_data(wanted.arguments),
            stream_id=outer.stream_id,
            metadata={
                **outer.metadata,
                "tool_call_id": wanted.call_id,
                "idempotency_key": record.id,
            },
        )
        tool = find_tool(router, wanted.name)
        rule = None if tool is None else approval_rule(tool)
        # A duplex of the host's may forward the call to a tool that we cannot see from here.
        approver = Approver(request.call_id, record.approve) if rule or tool is None else None
        if rule is not None and approver is not None:
            try:
                await approver.clear(rule, request, self.call.context)
            except CallError as error:
                raise _Refused(error.code, error.message) from None
        nested = is_delegate(tool)
        repeatable = nested or any(s.idempotent for s in self.specs if s.name == wanted.name)
        if not await record.start(repeatable=repeatable):
            return None
        APPROVER.set(approver)  # This task ends with the step.
        with offer_journal(record.nested() if nested else None):
            forward = partial(self._forward, wanted.call_id)
            return await self.call.connection(router).call(request, on_progress=forward)

    def _forward(self, tool_call_id: str, frame: Interim) -> Awaitable[None] | None:
        # Deltas and steps from a model inside a tool do not belong to this conversation.
        if isinstance(frame, Delta | Step):
            return None
        return relay_of(self.call)(frame.with_metadata(tool_call_id=tool_call_id))


class _Refused(Exception):
    """The call is answered with an error, and never reaches the router."""

    def __init__(self, code: str, message: str) -> None:
        self.error = ErrorInfo(code, message)
