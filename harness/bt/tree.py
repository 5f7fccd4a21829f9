"""A whole behaviour tree, as a duplex, and as a part of another tree."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AsyncExitStack
from types import SimpleNamespace
from typing import Any, Generic, Literal, TypeVar, cast

import anyio
from msgspec import Struct
from msgspec.structs import replace

from frameweave.combinators import Call, Connection, Duplex
from frameweave.combinators.core.duplex import open_together
from frameweave.combinators.runtime.tasks import GRACE
from frameweave.frames import (
    CallError,
    Capabilities,
    ErrorInfo,
    ToolCall,
    ToolSpec,
    UsageError,
    WrongTypeError,
)
from frameweave.frames.checks import check_plain_function

from .blackboard import Inputs
from .budget import Budget, Spent
from .decorators import tick_child
from .node import SUCCESS, Node, Slot, Status
from .run import Connect, Execution
from .validation import TreeValidation

B = TypeVar("B")

_USE_AN_ACTION = "do the awaiting in an Action"


class Outcome(Struct, Generic[B], frozen=True):
    """The result of a run. `board` holds whatever was written, even after a failure."""

    board: B
    error: ErrorInfo | None
    spent: Spent

    @property
    def ok(self) -> bool:
        """Whether the run succeeded."""
        return self.error is None

    def unwrap(self) -> B:
        """Return the blackboard, or raise the error as a `CallError`."""
        if self.error is not None:
            raise CallError(self.error.code, self.error.message, self.error.retryable)
        return self.board


class BehaviourTree(Duplex, Generic[B]):
    """Runs `root` once for each `ToolCall` of its `name`, on a new blackboard for each call.

    The tree is ticked only when something that it waits for finishes. It is validated on
    construction: see `valid`, `errors` and `warnings`. An invalid tree can be built, but never
    runs. Errors cover empty composites, thresholds out of reach, unknown tools and fields, and a
    duplex or blackboard of the wrong kind. Warnings cover loops with no limit, nodes that cannot be
    reached, and async actions that a reactive parent would keep restarting.

    Raises `WrongTypeError` or `UsageError` for an invalid argument.

    Args:
        blackboard: a dataclass or struct. Its fields without a default are a call's arguments,
            which are checked against their types.
        inputs: fields with a default that a call may set too.
        result: makes a successful call's value from the blackboard. Without it the value is None.
        uses: duplexes that actions reach through `run.call`.
        manual: tick only when a `Tick` frame comes, the first time too. Running actions carry on
            between ticks, and a tick that finds none finished moves nothing forward.
        transitions: send a `Transition` frame whenever a node becomes `running`, `success`,
            `failure` or `halted`.
        max_concurrency: runs at once. The default is 64, or 1 with the policy `"busy"`.
        timeout: seconds after which a run is halted, and fails with the error `timeout`.
    """

    kind = "behaviour_tree"
    accepts = (ToolCall,)

    def __init__(
        self,
        root: Node,
        *,
        blackboard: type[B] = cast(Any, SimpleNamespace),  # noqa: B008
        inputs: Collection[str] = (),
        result: Callable[[B], Any] | None = None,
        name: str | None = None,
        description: str = "",
        budget: Budget | None = None,
        uses: Sequence[Duplex] = (),
        manual: bool = False,
        transitions: bool = True,
        max_concurrency: int | None = None,
        timeout: float | None = None,
        policy: Literal["wait", "busy"] = "wait",
    ) -> None:
        if not isinstance(root, Node):
            raise WrongTypeError(f"root must be a node, not {type(root).__name__}")
        if not isinstance(blackboard, type):
            raise WrongTypeError("blackboard must be a class, as each run makes one of its own")
        if result is not None:
            check_plain_function("result", result, _USE_AN_ACTION)
        self.root = root
        self.blackboard = blackboard
        self.description = description
        self.budget = _check_budget(budget) or Budget()
        self.manual = manual
        self._transitions = transitions
        self._result = result
        self._inputs = Inputs(blackboard, inputs)
        validation = TreeValidation(root, blackboard, self.budget, timed=timeout is not None)
        unknown = (f"inputs names {n!r}, which the blackboard lacks" for n in self._inputs.unknown)
        self.errors = (*validation.errors, *unknown)
        self.warnings = tuple(validation.warnings)
        if max_concurrency is None:
            max_concurrency = 1 if policy == "busy" else 64
        super().__init__(
            name=name,
            max_concurrency=max_concurrency,
            timeout=timeout,
            policy=policy,
            uses=[*uses, *validation.uses],
        )

    @property
    def valid(self) -> bool:
        """Whether validation found no errors."""
        return not self.errors

    async def run(
        self, board: B | None = None, *, budget: Budget | None = None, call: Call | None = None
    ) -> Outcome[B]:
        """Run the tree once. However this ends, every leaf has been halted and has cleaned up.

        A failed root, a spent budget and a timeout are returned as the outcome's `error`. An
        exception that no action catches propagates. Raises `UsageError` if the tree is invalid, or
        is manual and has no `call`, and `WrongTypeError` for a `board` or `budget` of the wrong
        type.

        Args:
            board: the default is a new `blackboard()`.
            budget: overrides the tree's budget.
            call: inside another duplex's handler, its call. The run then sends its frames there,
                and that duplex must list this tree's `uses` in its own. That call's deadline
                replaces the tree's `timeout`.
        """
        if self.errors:
            raise UsageError(self._invalid_message())
        if self.manual and call is None:
            raise UsageError("a manual tree needs Tick frames: open() it, and send them")
        board = self.blackboard() if board is None else board
        if self.blackboard is not SimpleNamespace and not isinstance(board, self.blackboard):
            wanted, given = self.blackboard.__name__, type(board).__name__
            raise WrongTypeError(f"the blackboard must be a {wanted}, not {given}")
        budget = _check_budget(budget) or self.budget
        if call is not None:
            run = Execution(self.root, budget, call.connection, call, transitions=self._transitions)
            return Outcome(board, await run.drive(board, manual=self.manual), run.spent)
        async with AsyncExitStack() as stack:
            run = Execution(self.root, budget, await self._connect(stack), None, transitions=False)
            with anyio.move_on_after(self.timeout) as deadline:
                error = await run.drive(board, manual=False)
            if deadline.cancelled_caught:
                error = ErrorInfo("timeout", f"{self.name} took more than {self.timeout} s", True)
        return Outcome(board, error, run.spent)

    async def handle(self, request: ToolCall, call: Call) -> Any:
        """Run the tree on the call's arguments, and return `result(board)`.

        Raises `CallError` for another tool's name, invalid arguments, an invalid tree or a failed
        run.
        """
        if request.name != self.name:
            raise CallError("unknown_tool", f"the tool here is {self.name!r}, not {request.name!r}")
        if self.errors:
            raise CallError("tool_error", self._invalid_message())
        board = (await self.run(self._inputs.make(request.arguments), call=call)).unwrap()
        return None if self._result is None else self._result(board)

    def describe(self, state: Any = None) -> Capabilities:
        """Describe the tree as one tool, whose parameters are the blackboard's inputs."""
        spec = ToolSpec(self.name, self.description, self._inputs.schema(), self.idempotent)
        return replace(super().describe(state), tools=(spec,))

    def _invalid_message(self) -> str:
        return f"{self.name!r} is not valid: {'; '.join(self.errors)}"

    async def _connect(self, stack: AsyncExitStack) -> Connect:
        opened = await open_together(stack, self.uses, GRACE, {})

        def connection(duplex: Duplex) -> Connection:
            if duplex not in opened:
                raise UsageError(f"{self.name!r} does not use {duplex!r}: list it in uses=")
            return opened[duplex]

        return connection


class Subtree(Node):
    """Runs another tree's nodes as part of this run, and on this run's budget and timeout.

    Raises `WrongTypeError` if `blackboard` or `output` is not a plain function.

    Args:
        blackboard: makes the subtree's own blackboard from this one, each time it is entered.
            Without it they share one.
        output: called as `output(board, inner_board)` when the subtree succeeds.
    """

    kind = "subtree"

    def __init__(
        self,
        tree: BehaviourTree[Any] | Node,
        *,
        blackboard: Callable[[Any], Any] | None = None,
        output: Callable[[Any, Any], object] | None = None,
        name: str | None = None,
    ) -> None:
        for option, function in ("blackboard", blackboard), ("output", output):
            if function is not None:
                check_plain_function(option, function, _USE_AN_ACTION)
        self._needs: type | None = None
        if isinstance(tree, BehaviourTree):
            self.uses = tree.uses
            self._needs = None if tree.blackboard is SimpleNamespace else tree.blackboard
            name, tree = name or tree.name, tree.root
        super().__init__(tree, name=name)
        self._make = blackboard
        self._output = output

    async def tick(self, slot: Slot) -> Status:
        inner = slot.children[0].board
        if slot.entering:
            inner = slot.board if self._make is None else self._make(slot.board)
        status = await tick_child(slot, inner)
        if status is SUCCESS and self._output is not None:
            self._output(slot.board, inner)
        return status

    def blackboard_below(self, blackboard: type | None) -> type | None:
        return blackboard if self._make is None else self._needs

    def errors(self, blackboard: type | None) -> Iterator[str]:
        if self._make or self._needs is None or blackboard is None:
            return
        if not issubclass(blackboard, self._needs):
            yield f"needs a blackboard of type {self._needs.__name__}: pass blackboard= to make one"


def _check_budget(budget: Budget | None) -> Budget | None:
    if budget is not None and not isinstance(budget, Budget):
        raise WrongTypeError(f"budget must be like Budget(model_calls=5), not {budget!r}")
    return budget
