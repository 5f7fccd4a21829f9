"""`Agent`: its options, and the ways to call it."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, Literal, TypedDict, Unpack, overload

from msgspec.structs import replace
from typing_extensions import TypeVar

from frameweave.combinators import Call, Duplex, History
from frameweave.combinators.runtime.accounts import Account, Price
from frameweave.combinators.runtime.callbacks import call_hook
from frameweave.frames import (
    Completion,
    Delta,
    Frame,
    Media,
    Message,
    ModelCall,
    Step,
    ToolCall,
    WrongTypeError,
)
from frameweave.frames.checks import check_callable, check_count
from frameweave.tools import Tool, ToolRouter
from frameweave.tools.approval import Approval

from ..bt import Action, BehaviourTree, Budget, Repeat, Sequence
from ..journal import Approve, Journal, offer_journal, take_journal
from ..models.base import check_model
from ..models.prices import list_prices
from .delegate import Delegate
from .output import OutputType
from .team import Member, Team, tool_name
from .turn import AgentTurn

Out = TypeVar("Out", default=Any)
Tools = Duplex | Iterable[Callable[..., Any] | Duplex] | Mapping[str, Callable[..., Any]]
Prepare = Callable[[ModelCall], Any] | Callable[[ModelCall, Any], Any]

DEFAULT_BUDGET = Budget(model_calls=25)

_STEP = Sequence(
    Action(AgentTurn.think, name="think"), Action(AgentTurn.act, name="act"), name="step"
)
_TURN = Repeat(_STEP, until=AgentTurn.answered, name="turn")


class _AgentOptions(TypedDict, total=False):
    system: str
    budget: Budget | None
    max_result: int
    transitions: bool
    name: str | None
    max_concurrency: int
    timeout: float | None
    policy: Literal["wait", "busy"]
    max_queue: int | None
    prepare: Prepare | Iterable[Prepare]
    description: str
    price: bool | Callable[[Completion], float | None]


class Agent(Duplex, Generic[Out]):
    """Answers a `ModelCall` like a model, running the tools that the model requests along the way.

    Before its `ModelResult` it sends the model's `Delta`s, a `Step` for each intermediate message,
    and the tools' other interim frames, such as `Progress`. A `History` that is given these frames
    stays valid if the turn is interrupted. The agent keeps no state between calls, so one
    connection serves many conversations.

    A call's `params` and `schema` go to every model call, and its `stream_id` and `metadata` to the
    tools too. A `tool_choice` that forces a tool holds for the first step only. An answer that ends
    in a refusal runs none of its tool calls.

    Raises `WrongTypeError` or `UsageError` for an invalid argument, and `MissingExtraError` if
    list prices are needed and not installed.

    Args:
        tools: a router, or what `ToolRouter` takes. The calls of one step run at the same time,
            and a failure goes back to the model as that call's result.
        system: a system prompt, put before each call's messages and not kept in the history.
        budget: for each turn. The default is 25 model calls. Exceeding it gives the error
            `budget_exceeded`. Tokens and cost include those of sub-agents and tools.
        max_result: characters of a tool's result that the model is shown. It is told of a cut.
        transitions: also send a `Transition` whenever a node of the tree changes its state.
        timeout: seconds for a whole turn.
        output: any type that a tool's argument may have. The answer's text is parsed into
            `Completion.output`, and an answer that does not fit is requested again. The third
            such answer fails the turn.
        prepare: `prepare(request)` or `prepare(request, context)`, plain or async, returns the
            `ModelCall` to send in place of each one. A tool that it leaves out cannot run. Several
            are applied in order. A second parameter that has a default gets the context only if it
            is named `context`.
        handoffs: agents that the model may hand the conversation to, each through a tool named
            `transfer_to_NAME`. That agent gets the history, and answers with its own model, tools,
            `system`, `prepare` and `output`, in later turns too, until it hands on or back. This
            agent's budget and limits still hold.
        description: tells other agents what this one is for, as a tool or a hand-off.
        price: True fills in `Usage.cost` from list prices, as a cost budget does. Or a function
            that gives a `Completion`'s cost in US dollars, or None if that is unknown.
    """

    kind = "agent"
    accepts = (ModelCall,)
    error_code = "model_error"

    @overload
    def __init__(
        self,
        model: Duplex,
        tools: Tools = (),
        *,
        output: type[Out],
        **options: Unpack[_AgentOptions],
    ) -> None: ...
    # Type checkers cannot follow a `Literal`, or a hand-off to an agent with another output.
    @overload
    def __init__(
        self: "Agent[Any]",
        model: Duplex,
        tools: Tools = (),
        *,
        output: object = None,
        handoffs: Iterable["Agent[Any]"] = (),
        **options: Unpack[_AgentOptions],
    ) -> None: ...
    def __init__(
        self,
        model: Duplex,
        tools: Tools = (),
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
        output: object = None,
        prepare: Prepare | Iterable[Prepare] = (),
        handoffs: Iterable["Agent[Any]"] = (),
        description: str = "",
        price: bool | Callable[[Completion], float | None] = False,
    ) -> None:
        for option, text in ("system", system), ("description", description):
            if not isinstance(text, str):
                raise WrongTypeError(f"{option} must be text, not {type(text).__name__}")
        check_model(model)
        if not isinstance(tools, ToolRouter):
            tools = ToolRouter([tools] if isinstance(tools, Duplex) else tools)
        output_type = None if output is None else OutputType(output)
        if output_type is not None and output_type.instruction:
            system = f"{system}\n\n{output_type.instruction}".lstrip()
        self._member: Member = Member(
            name or self.kind,
            description,
            model,
            tools,
            system,
            _prepare_functions(prepare),
            output_type,
            check_count("max_result", max_result),
            tuple(agent._member for agent in _check_handoffs(handoffs)),
        )
        self._team = Team(self._member)
        self._tree = BehaviourTree(
            _TURN,
            blackboard=AgentTurn,
            budget=DEFAULT_BUDGET if budget is None else budget,
            uses=[used for member in self._team.members for used in (member.model, member.router)],
            transitions=transitions,
        )
        self._price = _price_function(price)
        if self._price is None and self._tree.budget.cost is not None:
            list_prices()  # To fail now, not in a turn. An agent above may have prices of its own.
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
        *media: Media,
        history: History | None = None,
        on_progress: Callable[[Any], object] | None = None,
        context: object = None,
        approve: Approve | None = None,
    ) -> Completion[Out]:
        """Run one turn on a new connection, and return the model's final answer.

        Each call opens the model and the tools, and so connects to the model's server anew. A
        server should `open` the agent once instead.

        Raises `CallError`, with the turn's `usage`, if the turn fails, `WrongTypeError` for an
        argument of the wrong type, and whatever `on_progress` or `approve` raises.

        Args:
            media: images and documents that go with the prompt.
            history: gets the prompt and every later message, and is valid however the turn ends.
            on_progress: plain or async, is called with each interim frame.
            context: what tools get as `call.context`. No model sees it.
            approve: plain or async, is asked about each `ToolCall` that needs approval, those of
                sub-agents too. Only `True` lets it run. Without this, such calls are denied.
        """
        question = _question(prompt, media)
        if history is not None and not hasattr(history, "apply"):
            raise WrongTypeError(f"history must be a History, not {type(history).__name__}")
        for option, function in ("on_progress", on_progress), ("approve", approve):
            if function is not None:
                check_callable(option, function)
        conversation = History() if history is None else history
        failures: list[Exception] = []

        def record(frame: Frame) -> object:
            if type(frame) is not Delta:  # A history ignores these, which are nearly all.
                conversation.apply(frame)
            return None if on_progress is None else on_progress(frame)

        async def decide(call: ToolCall) -> object:
            try:
                return approve is not None and await call_hook(approve, call)
            except Exception as error:
                # The function is the caller's, so the caller gets its error, not the model.
                failures.append(error)
                connection.cancel(request.call_id)
                return False

        journal = Journal(decide)
        # Read first, as the question may push every earlier message out of the history.
        journal.agent = self._team.active(None, conversation.messages).name
        async with self.open() as connection:
            conversation.apply(Step("", question))
            request = ModelCall(conversation.messages)
            with offer_journal(journal):
                result = await connection.call(request, on_progress=record, context=context)
            conversation.apply(result)
        if failures:
            raise failures[0]
        return result.unwrap()

    def as_tool(
        self,
        name: str | None = None,
        description: str | None = None,
        *,
        approval: Approval = False,
    ) -> Tool[..., Any]:
        """Make a tool that gives this agent a prompt, and returns its output or else its text.

        It shares the caller's context, approvals, deadline and token and cost budgets, but not its
        history. `name` and `description` default to the agent's own. Raises as `tool` does.
        """
        own = self._member
        return Tool(
            Delegate(self),
            name=tool_name(own.name) if name is None else name,
            description=description or own.description or f"Ask the agent {own.name}.",
            uses=[self],
            approval=approval,
        )

    async def handle(self, request: ModelCall, call: Call) -> Completion[Out]:
        """Run one turn, and return the final completion with the whole turn's usage.

        Raises `CallError` if the request is invalid or has tools of its own, the model fails, or
        the budget runs out.
        """
        turn = AgentTurn(self._team, request, call, take_journal())
        with Account() as account:
            account.price = self._price or account.price
            (await self._tree.run(turn, call=call)).unwrap()
        assert turn.answer is not None
        return replace(turn.answer, usage=account.usage, steps=tuple(turn.steps))


def parse_output(agent: Agent[Any], active: str | None, answer: str) -> Any:
    """An answer as the `output` of whichever agent was `active`, or None if it has no such type.

    Raises `InputError` if the answer does not fit.
    """
    output = agent._team.active(active, ()).output
    return None if output is None else output.parse(Message("assistant", answer))


def agents_behind_models(agent: Agent[Any]) -> list[Agent[Any]]:
    """The agents that serve as a model of this one or a sub-agent, and so get no journal."""
    agents = (each for each in _reached([agent]) if isinstance(each, Agent))
    models = (member.model for each in agents for member in each._team.members)
    return [each for each in _reached(models) if isinstance(each, Agent)]


def _reached(duplexes: Iterable[Duplex]) -> list[Duplex]:
    found = list(duplexes)
    for duplex in found:
        found += [used for used in duplex.uses if used not in found]
    return found


def _question(prompt: object, media: tuple[Media, ...]) -> Message:
    if not isinstance(prompt, str):
        raise WrongTypeError(f"prompt must be text, not {type(prompt).__name__}")
    for item in media:
        if not isinstance(item, Media):
            raise WrongTypeError(f"only Media may follow the prompt, not {type(item).__name__}")
    return Message("user", prompt, media=media)


def _check_handoffs(handoffs: Iterable[Agent[Any]]) -> list[Agent[Any]]:
    agents = list(handoffs) if isinstance(handoffs, Iterable) else None
    if agents is None or not all(isinstance(agent, Agent) for agent in agents):
        raise WrongTypeError("handoffs must be a list of agents")
    return agents


def _prepare_functions(prepare: Any) -> tuple[Callable[[ModelCall, Any], Any], ...]:
    many = isinstance(prepare, Iterable) and not callable(prepare)
    return tuple(map(_taking_context, prepare if many else [] if prepare is None else [prepare]))


def _taking_context(prepare: Callable[..., Any]) -> Callable[[ModelCall, Any], Any]:
    check_callable("prepare", prepare)
    return prepare if _takes_context(prepare) else lambda request, _: prepare(request)


def _takes_context(prepare: Callable[..., Any]) -> bool:
    """A second parameter such as `keep=10` is the function's own, and must keep its default."""
    signature = inspect.signature(prepare)
    try:
        *_, name = signature.bind("request", "context").arguments
    except TypeError:
        return False
    return name == "context" or signature.parameters[name].default is inspect.Parameter.empty


def _price_function(price: bool | Callable[[Completion], float | None]) -> Price | None:
    if isinstance(price, bool):
        return list_prices() if price else None
    check_callable("price", price)
    return lambda _, completion: price(completion)
