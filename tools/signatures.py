"""Finds the parameters of a callable that are left to a caller, through partials and decorators."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from inspect import Parameter
from types import MethodType, SimpleNamespace
from typing import Any, NamedTuple, get_type_hints

from frameweave.frames import UsageError

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


class Signature(NamedTuple):
    """The `parameters` that a caller fills, and the `bound` names that no caller may use."""

    parameters: list[Parameter]
    bound: frozenset[str]


def layers(function: Any) -> Iterator[Any]:
    """`function`, and then each callable that it passes its call on to, from the outside in."""
    for _ in range(sys.getrecursionlimit()):  # `__wrapped__` can lead in a circle.
        yield function
        # A partial or a method may have `__wrapped__` too, which would skip what it binds.
        if isinstance(function, functools.partial):
            function = function.func
        elif isinstance(function, MethodType):
            function = function.__func__
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif is_callable_object(function):
            function = function.__call__
        else:
            return


def is_callable_object(value: Any) -> bool:
    """Whether `value` is an instance of a class that defines `__call__` in Python."""
    method = inspect.getattr_static(type(value), "__call__", None)
    return not isinstance(value, type) and not isinstance(method, type(type.__call__) | None)


def read_signature(function: Callable[..., Any]) -> Signature:
    """The signature of `function`, with its annotations evaluated.

    `inspect.signature` is not enough: it shows a partial's keywords as defaults to override.

    Raises `UsageError` if the signature cannot be read or an annotation is not a known type.
    """
    chain = list(layers(function))
    partials = [layer for layer in chain if isinstance(layer, functools.partial)]
    bound = {name for partial in partials for name in partial.keywords}
    parameters, filled = _declared_parameters(chain)
    taken = [parameter for parameter in parameters if parameter.kind in _POSITIONAL][:filled]
    bound |= {p.name for p in taken if p.kind is Parameter.POSITIONAL_OR_KEYWORD}
    left_out = bound | {parameter.name for parameter in taken}
    module = sys.modules.get(getattr(chain[-1], "__module__", ""))
    names = getattr(chain[-1], "__globals__", None) or getattr(module, "__dict__", {})
    free = [p.replace(annotation=_evaluate(p, names)) for p in parameters if p.name not in left_out]
    return Signature(free, frozenset(bound))


def _declared_parameters(chain: list[Any]) -> tuple[list[Parameter], int]:
    """The parameters of the layer that declares them, and how many are filled by position."""
    filled = 0
    for layer in chain:
        if isinstance(layer, functools.partial):
            filled += len(layer.args)
        elif isinstance(layer, MethodType):
            filled += 1
        elif getattr(layer, "__signature__", None) is not None:
            break
    try:
        return list(inspect.signature(layer).parameters.values()), filled
    except ValueError:
        raise UsageError("its signature cannot be read: wrap it in a typed function") from None


def _evaluate(parameter: Parameter, names: dict[str, Any]) -> Any:
    if parameter.annotation is Parameter.empty:
        return Any
    # One at a time, so that a return type imported only for type checkers does no harm.
    holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    try:
        return get_type_hints(holder, names, include_extras=True)["hint"]
    except NameError as error:
        raise UsageError(
            f"the annotation of {parameter.name!r} cannot be evaluated ({error}): "
            "import or define the type at the top level of the module, "
            "or give the parameter a value with functools.partial"
        ) from None
    except (AttributeError, SyntaxError, TypeError) as error:
        raise UsageError(f"the annotation of {parameter.name!r} is not a type ({error})") from None
