"""One turn of an agent: the blackboard of its tree, and the two actions, think and act."""

from collections.abc import Awaitable

from msgspec.structs import replace

from frameweave.combinators import Call, History
from frameweave.combinators.core.connection import dispatcher_of
from frameweave.combinators.core.duplex import relay_of
from frameweave.combinators.runtime.callbacks import call_hook, maybe_await
from frameweave.frames import (
    CallError,
    Completion,
    InputError,
    Message,
    ModelCall,
    Step,
    ToolSpec,
    Usage,
    WrongTypeError,
)

from ..bt.run import Execution
from ..journal import PAUSED, Journal
from ..models.base import check_messages, check_request
from ..models.structured import correction
from .output import OUTPUT_ATTEMPTS
from .team import Member, Team
from .tool_calls import ToolCalls

MAX_ADDED = 10_000
"""Messages that one turn may add before its oldest are left out of what the model sees."""

_REFUSALS = ("refusal", "content_filter")


class AgentTurn:
    """The state of one turn. Raises `CallError` (`invalid_arguments`) for an invalid request."""

    def __init__(self, team: Team, request: ModelCall, call: Call, journal: Journal) -> None:
        if request.tools:
            raise CallError("invalid_arguments", "an agent runs its own tools, and takes no others")
        check_messages(request.messages)
        self._team, self._request, self._call, self._journal = team, request, call, journal
        self._history = History(request.messages, limit=len(request.messages) + MAX_ADDED)
        self._member = team.active(journal.agent, request.messages)
        self._specs: dict[Member, tuple[ToolSpec, ...]] = {}
        self._step = 0
        self._known: tuple[Message, ...] = ()
        """The history as it was when this step began."""
        self._sent: ModelCall | None = None
        """This step's request to the model, or None if the journal had its answer."""
        self._latest = Completion()
        self._bad_answers = 0
        self.steps: list[Message] = []
        """The messages on the way, if the request asks for them."""
        self.answer: Completion | None = None

    def answered(self) -> bool:
        """Whether the turn has its final answer."""
        return self.answer is not None

    async def think(self, run: Execution) -> None:
        """Get the model's next message, which may be the answer."""
        self._step += 1
        self._known, self._sent = self._history.messages, None
        if (completion := self._journal.next_step()) is not None:
            run.count_replayed(completion)
        else:
            self._sent = await self._model_call()
            result = await run.call(self._member.model, self._sent)
            completion = _without_refused_calls(result.unwrap())
            # It may be more than the answer's own, as when a fallback's first model failed.
            completion = replace(completion, usage=result.usage or completion.usage)
            completion = self._team.signed(self._member, completion)
            await self._journal.commit_completion(completion)
        self._latest = completion
        # A server that runs tools of its own pauses a long turn, which must be sent again.
        if completion.tool_calls or completion.finish_reason == "pause_turn":
            await self._add(completion.message, completion.usage)
        else:
            await self._conclude(completion)

    def act(self) -> Awaitable[None] | None:
        """Run the tools that the model has requested. With none, this needs no task."""
        return self._run_tools() if self._latest.tool_calls else None

    async def _run_tools(self) -> None:
        member, journal = self._member, self._journal
        calls = [(call, journal.tool(n, call)) for n, call in enumerate(self._latest.tool_calls)]
        replayed, allowed = self._sent is None, None
        if any(record.result is None for _, record in calls):
            # On a replay `prepare` runs again, as a tool that it hides must stay hidden.
            sent = self._sent or await self._model_call()
            if sent.tool_choice == "none":
                allowed = []
            elif member.prepare:
                allowed = [spec.name for spec in sent.tools]
        specs, transfers = self._specs.get(member, ()), self._team.transfers[member]
        step = ToolCalls(
            self._call, journal, member, specs, transfers, allowed, replayed, self._add
        )
        await step.run(calls)
        if journal.paused:
            raise CallError(PAUSED, "a call is waiting for approval")
        self._member = step.handed_to or member

    async def _model_call(self) -> ModelCall:
        member, outer = self._member, self._request
        if member not in self._specs:
            router = dispatcher_of(self._call.connection(member.router))
            if (refusal := router.refusal) is not None:
                raise CallError(refusal.code, refusal.message, refusal.retryable)
            tools = router.duplex.describe(router.state).tools
            self._specs[member] = self._team.offer(member, tools)
        # A tool that was forced at every step would leave the model no way to answer.
        choice = outer.tool_choice if self._step == 1 or outer.tool_choice == "none" else "auto"
        request = ModelCall(
            _with_system(member.system, self._known),
            self._specs[member],
            outer.params,
            outer.schema if member.output is None else member.output.schema,
            choice,
            stream_id=outer.stream_id,
            metadata=outer.metadata,
        )
        if self._step == 1:
            check_request(request)
        for prepare in member.prepare:
            request = await call_hook(prepare, request, self._call.context)
            if not isinstance(request, ModelCall):
                raise WrongTypeError(
                    f"prepare must return a ModelCall, not {type(request).__name__}"
                )
        return request

    async def _conclude(self, completion: Completion) -> None:
        """Take the completion as the answer, or ask again if its output cannot be used."""
        if self._member.output is None:
            self.answer = completion
            return
        try:
            self.answer = replace(completion, output=self._member.output.parse(completion.message))
            return
        except InputError as error:
            fault = str(error)
        await self._add(completion.message, completion.usage)
        self._bad_answers += 1
        if completion.finish_reason in _REFUSALS:
            raise CallError("model_error", "the model refused to answer, so there is no output")
        if self._bad_answers >= OUTPUT_ATTEMPTS:
            reason = f"no usable output in {OUTPUT_ATTEMPTS} attempts; the last: {fault[:500]}"
            raise CallError("model_error", reason)
        await self._journal.commit_message(again := correction(fault))
        await self._add(again, None)

    async def _add(self, message: Message, usage: Usage | None) -> None:
        """Append a message to the history, and send it to the caller as a `Step`."""
        step = Step(self._request.call_id, message, usage, stream_id=self._request.stream_id)
        self._history.apply(step)
        if self._request.with_steps:
            self.steps.append(message)
        await maybe_await(relay_of(self._call)(step))


def _with_system(system: str, messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """Merge our system prompt with the caller's, as many chat templates allow only one."""
    if not system:
        return messages
    if messages and messages[0].role == "system":
        return (Message("system", f"{system}\n\n{messages[0].content}"), *messages[1:])
    return (Message("system", system), *messages)


def _without_refused_calls(completion: Completion) -> Completion:
    """A refusal can land inside a call, so none may run. `state` would repeat them."""
    if completion.tool_calls and completion.finish_reason in _REFUSALS:
        return replace(completion, tool_calls=(), state=None)
    return completion
