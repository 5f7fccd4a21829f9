"""The agent loop: a stock behaviour tree that runs a model and its tools until it answers."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import anyio
from msgspec.structs import replace

from frameweave.combinators import Call, Duplex, History
from frameweave.combinators.runtime.callbacks import call_hook
from frameweave.frames import (
    CallError,
    Completion,
    Delta,
    Describe,
    ErrorInfo,
    Frame,
    Interim,
    Message,
    ModelCall,
    Step,
    Text,
    ToolCall,
    ToolResult,
    Usage,
    WrongTypeError,
)
from frameweave.frames.checks import check_count
from frameweave.frames.models import INVALID_JSON
from frameweave.tools import ToolRouter, result_content
from frameweave.tools.schemas import copy_data

from .bt import Action, BehaviourTree, Budget, Repeat, Run, Sequence
from .models.base import check_request

DEFAULT_BUDGET = Budget(model_calls=25)

MAX_ADDED = 10_000
"""Messages that one turn may add before its oldest are left out of what the model sees."""

_NOT_JSON = ErrorInfo(
    "invalid_arguments", "the arguments were cut off, or are not a JSON object. Call it again."
)


@dataclass
class _AgentTurn:
    """The blackboard of one turn: the request, the messages so far and the tokens used."""

    request: ModelCall
    call: Call
    history: History
    latest: Completion | None = None
    usage: Usage = Usage()  # noqa: RUF009 - it is frozen

    def answered(self) -> bool:
        """Whether the latest completion is the final answer."""
        last = self.latest
        # A server that runs tools of its own pauses a long turn, which must be sent again.
        return last is not None and not last.tool_calls and last.finish_reason != "pause_turn"

    async def add(self, message: Message) -> None:
        """Append a message to the history, and send it to the caller as a `Step`."""
        step = Step(self.request.call_id, message, stream_id=self.request.stream_id)
        self.history.apply(step)
        await self.call.emit(step)


class Agent(Duplex):
    """Answers a `ModelCall` like a model, running the tools that the model requests along the way.

    Before its `ModelResult` it sends the model's `Delta`s, a `Step` for each intermediate message,
    and the tools' other interim frames, such as `Progress`. A `History` that is given these frames
    stays valid if the turn is interrupted. The agent keeps no state between calls, so one
    connection serves many conversations.

    Raises `WrongTypeError` or `UsageError` for an invalid argument.

    Args:
        tools: a router, or what `ToolRouter` takes. The calls of one step run at the same time,
            and a failure goes back to the model as that call's result.
        system: a system prompt, put before each call's own messages.
        budget: for each turn. The default is 25 model calls. Exceeding it gives the error
            `budget_exceeded`.
        max_result: characters of a tool's result that the model is shown.
        transitions: also send a `Transition` whenever a node of the tree changes its state.
        timeout: seconds for a whole turn.
    """

    kind = "agent"
    accepts = (ModelCall,)
    error_code = "model_error"

    def __init__(
        self,
        model: Duplex,
        tools: Duplex
        | Iterable[Callable[..., Any] | Duplex]
        | Mapping[str, Callable[..., Any]] = (),
        *,
        system: str = "",
        budget: Budget | None = None,
        max_result: int = 50_000,
        transitions: bool = False,
        name: str | None = None,
        max_concurrency: int = 64,
        timeout: float | None = None,
        policy: Literal["wait", "busy"] = "wait",
        max_queue: int | None = None,
    ) -> None:
        if not (isinstance(model, Duplex) and issubclass(ModelCall, model.accepts)):
            raise WrongTypeError(
                f"model must be a model, such as load_model(name), not {type(model).__name__}"
            )
        if not isinstance(system, str):
            raise WrongTypeError(f"system must be text, not {type(system).__name__}")
        if not isinstance(tools, ToolRouter):
            tools = ToolRouter([tools] if isinstance(tools, Duplex) else tools)
        self._model, self._router = model, tools
        self._system = (Message("system", system),) if system else ()
        self._max_result = check_count("max_result", max_result)
        step = Sequence(
            Action(self._call_model, name="think"), Action(self._run_tools, name="act"), name="step"
        )
        self._tree = BehaviourTree(
            Repeat(step, until=_AgentTurn.answered, name="turn"),
            blackboard=_AgentTurn,
            budget=DEFAULT_BUDGET if budget is None else budget,
            uses=[model, tools],
            transitions=transitions,
        )
        super().__init__(
            name=name,
            max_concurrency=max_concurrency,
            timeout=timeout,
            policy=policy,
            max_queue=max_queue,
            uses=self._tree.uses,
        )

    async def run(
        self,
        prompt: str,
        *,
        history: History | None = None,
        on_progress: Callable[[Any], object] | None = None,
    ) -> Completion:
        """Run one turn on a new connection, and return the model's final answer.

        `history` receives the prompt and every later message, and is valid however the turn ends.
        `on_progress`, plain or async, is called with each interim frame.

        Raises `CallError` if the turn fails, and `WrongTypeError` if `prompt` is not a string.
        """
        if not isinstance(prompt, str):
            raise WrongTypeError(f"prompt must be text, not {type(prompt).__name__}")
        conversation = History() if history is None else history

        async def record(frame: Frame) -> None:
            conversation.apply(frame)
            if on_progress is not None:
                await call_hook(on_progress, frame)

        async with self.open() as connection:
            conversation.apply(Text(prompt, "user"))
            result = await connection.call(ModelCall(conversation.messages), on_progress=record)
            conversation.apply(result)
        return result.unwrap()

    async def handle(self, request: ModelCall, call: Call) -> Completion:
        """Run one turn, and return the final completion with the whole turn's token usage.

        Raises `CallError` if the request is invalid or has tools of its own, the model fails, or
        the budget runs out.
        """
        if request.tools:
            raise CallError("invalid_arguments", "an agent runs its own tools, and takes no others")
        tools = (await call.connection(self._router).call(Describe())).unwrap().tools
        request = replace(request, tools=tools)
        check_request(request)
        messages = self._with_system(request.messages)
        turn = _AgentTurn(request, call, History(messages, limit=len(messages) + MAX_ADDED))
        (await self._tree.run(turn, call=call)).unwrap()
        assert turn.latest is not None
        return replace(turn.latest, usage=turn.usage)

    def _with_system(self, messages: tuple[Message, ...]) -> tuple[Message, ...]:
        """Merge our system prompt with the caller's, as many chat templates allow only one."""
        if self._system and messages[0].role == "system":
            joined = f"{self._system[0].content}\n\n{messages[0].content}"
            return (Message("system", joined), *messages[1:])
        return (*self._system, *messages)

    async def _call_model(self, turn: _AgentTurn, run: Run) -> None:
        outer = turn.request
        # A tool that was forced at every step would leave the model no way to answer.
        choice = outer.tool_choice if turn.latest is None or outer.tool_choice == "none" else "auto"
        request = ModelCall(
            turn.history.messages,
            outer.tools,
            outer.params,
            outer.schema,
            choice,
            metadata=outer.metadata,
        )
        turn.latest = last = (await run.call(self._model, request)).unwrap()
        turn.usage += last.usage
        if not turn.answered():
            await turn.add(last.message)

    async def _run_tools(self, turn: _AgentTurn) -> None:
        assert turn.latest is not None
        async with anyio.create_task_group() as group:
            for wanted in turn.latest.tool_calls:
                group.start_soon(self._run_tool, turn, wanted)

    async def _run_tool(self, turn: _AgentTurn, wanted: ToolCall) -> None:
        async def forward(frame: Interim) -> None:
            # Deltas and steps from a model inside a tool do not belong to this conversation.
            if not isinstance(frame, Delta | Step):
                await turn.call.emit(frame.with_metadata(tool_call_id=wanted.call_id))

        if INVALID_JSON in wanted.arguments:
            result = ToolResult(wanted.call_id, error=_NOT_JSON)
        elif turn.request.tool_choice == "none":
            result = ToolResult(wanted.call_id, error=ErrorInfo("unknown_tool", "use no tools now"))
        else:
            # Use a new call id, since servers repeat their ids across conversations.
            outer = turn.request
            # A copy, or a handler that edits its request would rewrite the history.
            arguments = copy_data(wanted.arguments)
            request = ToolCall(
                wanted.name, arguments, stream_id=outer.stream_id, metadata=outer.metadata
            )
            result = await turn.call.connection(self._router).call(request, on_progress=forward)
        text, media = result_content(result)
        if (excess := len(text) - self._max_result) > 0:
            text = f"{text[: self._max_result]}\n[{excess:,} more characters were left out]"
        failed = result.error is not None
        await turn.add(Message("tool", text, call_id=wanted.call_id, is_error=failed, media=media))
