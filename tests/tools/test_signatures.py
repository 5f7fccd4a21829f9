"""What a caller may see and set of a callable, whatever wraps it."""

import dataclasses
import functools
import inspect
from functools import partial

import pytest

from frameweave.frames import WrongTypeError
from frameweave.tools import tool

from .test_definition import Point, run


def orders(key: str, at: "Point | None" = None, tenant: str = "nobody", **where: str):
    """List the orders."""
    return key, tenant


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class Traced:
    def __init__(self, function):
        functools.update_wrapper(self, function)

    def __call__(self, *args, **kwargs):
        return self.__wrapped__(*args, **kwargs)


def with_signature(function):
    wrapper = logged(function)
    wrapper.__signature__ = inspect.signature(function)
    return wrapper


class Shop:
    def orders(self, key: str, at: "Point | None" = None, tenant: str = "nobody", **where: str):
        """List the orders."""
        return key, tenant

    ours = __call__ = functools.partialmethod(orders, "secret", tenant="acme")


BOUND = partial(orders, "secret", tenant="acme")
WRAPPED = {
    "decorator": logged(BOUND),
    "two decorators": logged(logged(BOUND)),
    "class decorator": Traced(BOUND),
    "partials around a decorator": partial(logged(partial(orders, tenant="acme")), "secret"),
    "partial with a copied name": functools.wraps(orders)(partial(orders, "secret", tenant="acme")),
    "decorator that sets a signature": with_signature(BOUND),
    "decorated tool": logged(tool(BOUND)),
    "partial of a tool": partial(tool(BOUND)),
    "method": logged(partial(Shop().orders, "secret", tenant="acme")),
    "partialmethod": logged(Shop().ours),
    "callable object": Shop(),
}


@pytest.mark.parametrize("function", WRAPPED.values(), ids=WRAPPED)
async def test_bound_values_stay_hidden_and_fixed_under_any_wrapper(function):
    spec = tool(function, name="orders").spec
    assert (list(spec.parameters["properties"]), spec.description) == (["at"], "List the orders.")
    assert "acme" not in repr(spec)
    assert (await run(function, at={"x": 1}, colour="red")).value == ("secret", "acme")
    assert (await run(function, tenant="globex")).error.code == "invalid_arguments"
    assert (await run(function, key="mine")).error is not None


async def test_a_cache_around_a_partial_hides_nothing_less():
    assert (await run(functools.cache(BOUND), tenant="globex")).error.code == "invalid_arguments"


def test_a_callable_object_is_described_by_its_class_and_its_call():
    @dataclasses.dataclass
    class Find:
        password: str = "hunter2"

        def __call__(self, number: "int", near: "Point"):
            """Find an order.

            Args:
                number: as printed.
            """

    class Documented(Find):
        """The order book."""

    class Bare:
        def __call__(self): ...

    spec = tool(Find()).spec
    assert (spec.name, spec.description) == ("Find", "Find an order.")
    assert spec.parameters["properties"]["number"]["description"] == "as printed."
    assert tool(Documented()).spec.description == "The order book.\n\nFind an order."
    assert tool(Bare()).spec.description == ""


def test_a_callable_object_that_yields_is_refused():
    class Pages:
        async def __call__(self):
            yield 1

    with pytest.raises(WrongTypeError, match="generator"):
        tool(Pages())
