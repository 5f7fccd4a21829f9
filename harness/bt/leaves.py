"""Leaf nodes: conditions, actions, and calls to tools and models."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from frameweave.combinators import Duplex
from frameweave.frames import (
    CallError,
    ErrorInfo,
    Message,
    ModelCall,
    Request,
    ToolCall,
    WrongTypeError,
)
from frameweave.frames.checks import check_callable, check_plain_function
from frameweave.frames.errors import describe_error

from .blackboard import field_names, is_frozen
from .node import RUNNING, SUCCESS, Node, Slot, Status
from .run import Run

Predicate = Callable[[Any], object]

_NOT_ASYNC = "await it in an Action, and test what that wrote on the blackboard"


def check_predicate(name: str, predicate: Predicate) -> Predicate:
    """Return `predicate`. Raises `WrongTypeError` unless it is a plain function."""
    check_plain_function(name, predicate, _NOT_ASYNC)
    return predicate


def is_true(predicate: Predicate, board: Any) -> bool:
    """Return the predicate's truth value. Raises `WrongTypeError` if it returns a coroutine."""
    answer = predicate(board)
    if inspect.iscoroutine(answer):
        answer.close()
        raise WrongTypeError(f"a condition returned a coroutine: {_NOT_ASYNC}")
    return bool(answer)


def may_wait(node: Node) -> bool:
    """Whether this node is, or contains, an async action, which takes more than one tick."""
    if isinstance(node, Action):
        return inspect.iscoroutinefunction(node.function)
    return any(map(may_wait, node.children))


def _name_of(function: object) -> str | None:
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() else None


def takes_run(function: Callable[..., Any]) -> bool:
    """Whether the function has exactly two required positional parameters."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some built-in functions have no signature.
        return False
    positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return sum(p.default is p.empty for p in positional) == 2


class Condition(Node):
    """Succeeds immediately if `predicate(board)` is true, and otherwise fails.

    Raises `WrongTypeError` unless `predicate` is a plain function.
    """

    kind = "condition"

    def __init__(self, predicate: Predicate, *, name: str | None = None) -> None:
        self.predicate = check_predicate("predicate", predicate)
        super().__init__(name=name or _name_of(predicate))

    async def tick(self, slot: Slot) -> Status:
        passed = is_true(self.predicate, slot.board)
        return SUCCESS if passed else slot.fail(because="does not hold")


class Action(Node):
    """Calls `function(board)`, or `function(board, run)` if it takes two arguments.

    An async function runs in a task, and is cancelled once if the node is halted. A plain function
    runs inside the tick, so it must not block. Returning False fails the node.

    Raises `WrongTypeError` if `function` is a generator function or not callable, or if `catch` is
    not an exception class or a tuple of them.

    Args:
        catch: the exceptions that fail the node. Any other ends the run, and reaches its caller.
    """

    kind = "action"

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        catch: type[Exception] | tuple[type[Exception], ...] = CallError,
        name: str | None = None,
    ) -> None:
        check_callable("function", function)
        if inspect.isasyncgenfunction(function) or inspect.isgeneratorfunction(function):
            raise WrongTypeError("an action cannot yield: send frames with `await run.emit(...)`")
        self.catch = catch if isinstance(catch, tuple) else (catch,)
        if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in self.catch):
            raise WrongTypeError(f"catch takes an exception class or a tuple of them: {catch!r}")
        super().__init__(name=name or _name_of(function))
        self.function = function
        self._takes_run = takes_run(function)

    async def tick(self, slot: Slot) -> Status:
        try:
            if slot.work is None:
                arguments = (slot.board, slot.run) if self._takes_run else (slot.board,)
                value = self.function(*arguments)
                if inspect.isawaitable(value):
                    slot.start(value)
                    return RUNNING
            elif slot.work.done:
                work, slot.work = slot.work, None
                value = work.result()
            else:
                return RUNNING
        except self.catch as error:
            if isinstance(error, CallError):
                return slot.fail(ErrorInfo(error.code, error.message, error.retryable))
            return slot.fail(because=f"raised {describe_error(error)}")
        return slot.fail() if value is False else SUCCESS


class _CallLeaf(Action):
    """Sends one request to a duplex, and writes the reply's value on the blackboard."""

    request_type: type[Request[Any]]

    def __init__(self, duplex: Duplex, into: str | None, name: str) -> None:
        if not isinstance(duplex, Duplex):
            given = type(duplex).__name__
            raise WrongTypeError(f"{type(self).__name__} calls a duplex, not {given}")
        super().__init__(self._call, name=name)
        self.uses = (duplex,)
        self.into = into

    def request(self, board: Any) -> Request[Any]:
        """Build the request to send from the blackboard."""
        raise NotImplementedError

    async def _call(self, board: Any, run: Run) -> None:
        value = (await run.call(self.uses[0], self.request(board))).unwrap()
        if self.into is not None:
            setattr(board, self.into, value)

    def errors(self, blackboard: type | None) -> Iterator[str]:
        (duplex,) = self.uses
        if not issubclass(self.request_type, duplex.accepts):
            yield f"calls {duplex.name!r}, which takes no {self.request_type.__name__}"
        fields = field_names(blackboard)
        if self.into is None or fields is None:
            return
        if self.into not in fields:
            yield f"writes {self.into!r}, which the blackboard lacks{_hint(self.into, fields)}"
        elif is_frozen(blackboard):
            yield f"writes {self.into!r}, but the blackboard is frozen"


def _hint(wrong: str, names: Iterable[str]) -> str:
    return "".join(f": did you mean {name!r}?" for name in get_close_matches(wrong, names, n=1))


class CallTool(_CallLeaf):
    """Calls one tool of a router, or of any duplex that takes a `ToolCall`.

    An error reply fails the node. Raises `WrongTypeError` if `router` is not a duplex, or
    `arguments` is neither a mapping nor a plain function.

    Args:
        arguments: the call's arguments, or a function that makes them from the blackboard.
        into: the blackboard's field that gets the result.
    """

    kind = "call_tool"
    request_type = ToolCall

    def __init__(
        self,
        router: Duplex,
        tool: str,
        arguments: Mapping[str, Any] | Callable[[Any], Mapping[str, Any]] | None = None,
        *,
        into: str | None = None,
        name: str | None = None,
    ) -> None:
        if arguments is not None and not isinstance(arguments, Mapping):
            check_plain_function("arguments", arguments, _NOT_ASYNC)
        super().__init__(router, into, name or tool)
        self.tool = tool
        self.arguments = arguments or {}

    def request(self, board: Any) -> ToolCall:
        arguments = self.arguments(board) if callable(self.arguments) else self.arguments
        return ToolCall(self.tool, dict(arguments))

    def errors(self, blackboard: type | None) -> Iterator[str]:
        yield from super().errors(blackboard)
        (router,) = self.uses
        # A duplex that lists no tools yet, such as a mounted server, learns them when opened.
        offered = [spec.name for spec in router.describe().tools]
        if offered and self.tool not in offered:
            yield f"calls {self.tool!r}, which {router.name!r} lacks{_hint(self.tool, offered)}"


class CallModel(_CallLeaf):
    """Calls a model, and forwards its `Delta` frames to the tree's caller.

    An error reply fails the node. Raises `WrongTypeError` if `model` is not a duplex, or `prompt`
    is not a plain function.

    Args:
        prompt: makes a user's message, several `Message`s or a `ModelCall` from the blackboard.
        into: the blackboard's field that gets the `Completion`.
    """

    kind = "call_model"
    request_type = ModelCall

    def __init__(
        self,
        model: Duplex,
        prompt: Callable[[Any], str | Iterable[Message] | ModelCall],
        *,
        into: str | None = None,
        name: str | None = None,
    ) -> None:
        check_plain_function("prompt", prompt, _NOT_ASYNC)
        super().__init__(model, into, name or self.kind)
        self.prompt = prompt

    def request(self, board: Any) -> ModelCall:
        prompt = self.prompt(board)
        if isinstance(prompt, ModelCall):
            return prompt
        return ModelCall((Message("user", prompt),) if isinstance(prompt, str) else tuple(prompt))
