"""`@tool`: a typed function, and what a model needs to know to call it."""

import copy
import functools
import inspect
import re
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, get_args, get_origin, overload

from frameweave.combinators import Call, Duplex
from frameweave.combinators.runtime.callbacks import maybe_await
from frameweave.combinators.topology.stacks import CALLEES
from frameweave.frames import ToolCall, ToolSpec, UsageError, WrongTypeError
from frameweave.frames.checks import check_callable

from .approval import Approval, ApprovalRule, require_approval
from .arguments import Arguments
from .docstrings import read_docstring
from .signatures import is_callable_object, layers, read_signature
from .threads import SyncCall, ToolThreads

P = ParamSpec("P")
R = TypeVar("R")

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
"""The names that OpenAI, Anthropic and MCP all accept."""


class Tool(Generic[P, R]):
    """A function that a `ToolRouter` can run, with its `spec`. See `tool` for the arguments.

    Calling it directly calls the function, with no argument checks. Construction raises
    `WrongTypeError` for a generator or a non-callable, and `UsageError` for a bad name or a
    signature that JSON cannot describe.
    """

    name: str
    spec: ToolSpec
    uses: tuple[Duplex, ...]
    _function: Callable[P, R]
    _approval: Approval

    def __init__(
        self,
        function: Callable[P, R],
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        idempotent: bool = False,
        uses: Sequence[Duplex] = (),
        read_only: bool = False,
        approval: Approval = False,
    ) -> None:
        check_callable("a tool", function)
        if isinstance(function, Tool):
            name, description = name or function.name, description or function.spec.description
            idempotent, uses = idempotent or function.spec.idempotent, (*function.uses, *uses)
            read_only = read_only or function.spec.read_only
            approval = approval or function._approval
            function = function._function
        inner = next(f for f in layers(function) if not isinstance(f, functools.partial))
        functools.update_wrapper(self, inner, updated=())
        # Not `inner`: whatever wraps this tool must still find what a partial binds.
        self.__wrapped__ = function
        self.name = _check_name(_default_name(inner) if name is None else name)
        self.uses = tuple(uses)
        self._function = function
        self._is_async = _is_async(inner)
        if _is_generator(inner):
            raise WrongTypeError(
                f"tool {self.name!r} is a generator: return one value, and report on the way "
                "with call.progress()"
            )
        summary, descriptions = read_docstring(function)
        try:
            parameters, bound = read_signature(function)
            self._call_parameter = self._take_call_parameter(parameters)
            self._arguments = Arguments(parameters, descriptions, bound)
            self._approval = approval or _wraps_approval(function)
            self._rule = (
                ApprovalRule(self._approval, parameters, self._arguments)
                if self._approval
                else None
            )
        except UsageError as error:
            raise UsageError(f"tool {self.name!r}: {error}") from None
        description = summary if description is None else description
        self.spec = ToolSpec(
            self.name, description, self._arguments.schema, idempotent or read_only, read_only
        )

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool[..., R]":
        """On an instance, a decorated method is a tool without `self`."""
        if instance is None or not inspect.isfunction(self._function):
            return self
        bound = copy.copy(self._as_method)
        bound._function = bound.__wrapped__ = MethodType(self._function, instance)
        return bound

    @functools.cached_property
    def _as_method(self) -> "Tool[..., R]":
        """This tool bound to a placeholder, so that all instances share one schema."""
        return Tool(
            MethodType(self._function, object()),
            name=self.name,
            description=self.spec.description,
            idempotent=self.spec.idempotent,
            uses=self.uses,
            read_only=self.spec.read_only,
            approval=self._approval,
        )

    def __repr__(self) -> str:
        return f"<tool {self.name}({', '.join(self.spec.parameters['properties'])})>"

    def _take_call_parameter(self, parameters: list[inspect.Parameter]) -> str | None:
        """Remove the `Call` or `SyncCall` parameter, if there is one, and return its name."""
        wanted, other = (Call, SyncCall) if self._is_async else (SyncCall, Call)
        for parameter in parameters:
            hint = parameter.annotation
            kinds = [get_origin(kind) or kind for kind in (hint, *get_args(hint))]
            if other in kinds:
                sort = "an async" if self._is_async else "a sync"
                raise UsageError(f"in {sort} tool, annotate {parameter.name!r} {wanted.__name__}")
            if wanted in kinds:
                if parameter.kind is parameter.POSITIONAL_ONLY:
                    raise UsageError(f"{parameter.name!r} is passed by name: move it after the /")
                parameters.remove(parameter)
                return parameter.name
        return None


def approval_rule(tool: Tool[..., Any]) -> ApprovalRule | None:
    """Which of the tool's calls need approval, or None if none do."""
    return tool._rule


def _wraps_approval(function: object) -> bool:
    """Whether a partial or a decorator hides a tool that has a rule.

    It may change the arguments that the rule was written for, so every call then needs approval.
    """
    return any(isinstance(layer, Tool) and layer._approval for layer in layers(function))


async def run_tool(
    tool: Tool[..., Any], request: ToolCall, call: Call, threads: ToolThreads
) -> Any:
    """Check the request's arguments, run the tool and return its value.

    A sync tool runs in one of `threads`. Raises `CallError` (`invalid_arguments`) if the arguments
    do not fit the schema or (`denied`) lack approval, and otherwise whatever the tool raises.
    """
    args, kwargs = tool._arguments.check(request.arguments)
    if tool._rule is not None:
        await require_approval(tool._rule, request, call.context)
    if tool._is_async:
        if tool._call_parameter is not None:
            kwargs[tool._call_parameter] = call
        return await tool._function(*args, **kwargs)
    sync_call = None
    if tool._call_parameter is not None:
        sync_call = kwargs[tool._call_parameter] = SyncCall(request, threads.post, call.context)
    work = functools.partial(tool._function, *args, **kwargs)
    value = await threads.run(tool.name, work, call, sync_call)
    # A lambda, or a decorator with a plain wrapper, can hide an async function.
    return await maybe_await(value)


CALLEES[run_tool.__qualname__] = lambda names: names["tool"]._function


def _is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


def _is_generator(function: Callable[..., Any]) -> bool:
    return any(
        inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body)
        for body in (function, type(function).__call__)
    )


def _default_name(function: Callable[..., Any]) -> str:
    unnamed = type(function).__name__ if is_callable_object(function) else ""
    return getattr(function, "__name__", unnamed)


def _check_name(name: str) -> str:
    if not isinstance(name, str) or not NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} cannot name a tool: pass name= with 1 to 64 ASCII letters, digits, _ or -"
        )
    return name


class _ToolDecorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Tool[P, R]: ...


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    idempotent: bool = False,
    uses: Sequence[Duplex] = (),
    read_only: bool = False,
    approval: Approval = False,
) -> Tool[P, R]: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    idempotent: bool = False,
    uses: Sequence[Duplex] = (),
    read_only: bool = False,
    approval: Approval = False,
) -> _ToolDecorator: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a tool of a typed function, sync or async.

    The schema comes from the annotations, and the descriptions from the docstring (Google, NumPy
    or Sphinx style). A bad name, or a signature that no caller could satisfy, raises `UsageError`
    here, not at the first call. A generator or a non-callable raises `WrongTypeError`.

    A parameter annotated `Call` (`SyncCall` in a sync tool) is left out of the schema, and receives
    the current call, with its `context`, and a way to report progress. What a `functools.partial`
    binds is left out too, also under a decorator that uses `functools.wraps`.

    | In the signature | In the schema |
    |---|---|
    | `str`, `int`, `float`, `bool`, `None`, lists, tuples, sets, dicts, unions | The JSON type |
    | `Literal`, `Enum` | The choices |
    | Dates, times, `UUID`, `Decimal`, `Path` | A string; the tool gets the Python type |
    | Dataclasses, `TypedDict`, structs, pydantic models | An object; `$ref` only if recursive |
    | `msgspec.Meta` or `pydantic.Field` in `Annotated` | The constraint, at any depth |
    | `city: str = pydantic.Field(...)` | Its default, description, constraints and alias |
    | `**options: Unpack[Options]` | The keys of that `TypedDict` |
    | `Annotated[int, "text"]` | The description |
    | No annotation | Any value |

    msgspec checks what it can. pydantic is imported only for the rest, such as its own types, a
    union of dataclasses or a `deque`. Without pydantic, only one member of a union is tried for
    each JSON type, so `Literal[5] | float` refuses `2`. Of a union such as `Version | str`, the
    members with a JSON form are offered. A class that mixes msgspec's types with pydantic's is
    refused if it is an array in JSON or has validator methods.

    Arguments are checked by these rules:

    - `"3"` is not an integer, though `3.0` is. A pydantic model follows its own configuration, and
      an argument with a `before` or `wrap` validator follows pydantic's lax rules.
    - A list or object that comes as a JSON string is decoded, where the schema allows no string.
    - An unknown name is refused unless the function has `**kwargs`. Inside a nested object, its
      type decides: most ignore unknown keys.
    - A parameter whose default is `None` takes null.

    Args:
        name: 1 to 64 ASCII letters, digits, `_` or `-`. By default it is the function's name, or a
            callable object's class.
        description: what a model is told; by default the docstring, without its argument list.
        idempotent: whether a call may safely run twice.
        uses: duplexes that the router opens for this tool, reached with `call.connection(duplex)`.
        read_only: whether it changes nothing, and so is idempotent too. MCP clients are told.
        approval: True if every call needs approval, or a function, plain or async, that says
            whether one does. It takes any of the tool's arguments by name, and `context`. Where
            nobody can be asked, such a call is answered with `denied`.
    """
    if function is None:
        return functools.partial(Tool, **options)
    return Tool(function, **options)
