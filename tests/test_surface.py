"""The public surface is a promise, so a change to it must be a deliberate one.

After adding to it, run `python -m tests.test_surface` to rewrite `surface.txt`. A line that would
disappear from that file is a break, and so is a default that would change.
"""

import inspect
import re
from enum import Enum
from importlib import import_module
from pathlib import Path
from typing import Protocol

import msgspec
import pytest

from frameweave.cli import COMMANDS, _app
from frameweave.frames import MissingExtraError
from frameweave.harness.bt import Node

PINNED = Path(__file__).with_name("surface.txt")
PACKAGES = [
    "frameweave",
    "frameweave.frames",
    "frameweave.combinators",
    "frameweave.combinators.nats",
    "frameweave.combinators.otel",
    "frameweave.stores",
    "frameweave.stores.backend",
    "frameweave.stores.embeddings",
    "frameweave.stores.filters",
    "frameweave.stores.ingest",
    "frameweave.stores.memory_backend",
    "frameweave.tools",
    "frameweave.tools.mcp",
    "frameweave.tools.web",
    "frameweave.harness",
    "frameweave.harness.asgi",
    "frameweave.harness.bt",
    "frameweave.harness.research",
    "frameweave.harness.tree_search",
    "frameweave.testing",
]
# `frameweave.stores.backend` has no `__all__`. These are the names that a backend is written to.
BACKEND_NAMES = [
    "AllOf", "AnyOf", "Backend", "BranchRow", "DocumentRows", "Fingerprint", "Keys", "Not",
    "PassageReader", "PassageRow", "Posting", "Scored", "Snapshot", "Space", "State", "Terms",
    "Totals", "TreeReader", "Unembedded", "check_space", "embedding_text",
]  # fmt: skip
# Users get these from us, and never make them.
NOT_CONSTRUCTED = {
    "Call", "Chat", "Connection", "Flow", "Output", "Receiver", "Run", "Sender", "Stage", "Store",
    "SyncCall", "TreeStore", "Worker",
}  # fmt: skip
# Documented attributes that only instances have.
ATTRIBUTES = {
    "BehaviourTree": "errors warnings",
    "CallError": "code message retryable",
    "Duplex": "name",
    "FilterParseError": "expected fix layer location path rule source you_wrote",
    "FunctionEmbedder": "model",
    "Memory": "backend tenant",
    "OnnxEmbedder": "model",
    "OpenAIEmbedder": "model",
    "Probe": "closed pulled",
    "Run": "call_id stream_id",
    "ScriptedModel": "calls",
    "Store": "memory trees",
    "SyncCall": "context request",
    "Tool": "name spec",
}
# These defaults are tuned for the quality of answers, so only their being optional is pinned.
TUNED = {
    "ModelEvaluator": "system",
    "ModelNavigator": "system",
    "Research": "description",
    "ScoreEvaluator": "threshold",
    "TreeSearch": "description",
}


class Shown(str):
    """Text that a signature prints without quotes."""

    __repr__ = str.__str__


def exports(package):
    is_backend = package == "frameweave.stores.backend"
    return sorted(BACKEND_NAMES if is_backend else import_module(package).__all__)


def is_exported(value):
    return any(value.__name__ in exports(package) for package in PACKAGES)


def default(value):
    """A default as text that is the same on every run and Python, wherever its code lives."""
    if inspect.isroutine(value) or inspect.isclass(value):
        is_private = value.__module__.startswith("frameweave") and not is_exported(value)
        return "<private>" if is_private else f"<{value.__name__}>"
    if isinstance(value, float) and value.is_integer():
        return repr(int(value))
    if isinstance(value, set | frozenset):
        return "{" + ", ".join(sorted(map(default, value))) + "}"
    return repr(value)


def default_of(function, parameter):
    if parameter.default is parameter.empty:
        return parameter.empty
    if parameter.name in TUNED.get(function.__name__, "").split():
        return Shown()
    if inspect.isclass(function) and issubclass(function, msgspec.Struct):
        field = next(f for f in msgspec.structs.fields(function) if f.name == parameter.name)
        if field.default_factory is not msgspec.NODEFAULT:
            return Shown(default(field.default_factory))
    return Shown(default(parameter.default))


def parameters(function):
    """Names, order, kinds and defaults: what a caller depends on."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        return ""
    shown = [
        each.replace(annotation=each.empty, default=default_of(function, each))
        for name, each in signature.parameters.items()
        if name not in ("self", "cls")
    ]
    return str(inspect.Signature(shown))


def members(kind):
    # A behaviour-tree node's methods are for the tree that runs it.
    if not inspect.isclass(kind) or issubclass(kind, Node):
        return
    fields = getattr(kind, "__struct_fields__", getattr(kind, "_fields", ()))
    for name, member in sorted(vars(kind).items()):
        if not name.startswith("_") and name not in fields:
            is_method = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
            yield f"  .{name}{parameters(getattr(kind, name)) if is_method else ''}"
    for name in ATTRIBUTES.get(kind.__name__, "").split():
        if name not in vars(kind) and re.search(rf"self\.{name}\b.* = ", inspect.getsource(kind)):
            yield f"  .{name}"


def option(argument):
    value = argument.field_info.default
    plain = value is inspect.Parameter.empty or value is None or value is False
    return argument.name if plain else f"{argument.name}={default(value)}"


def web_defaults():
    """`WebOptions` leaves its fields as None, and a scoper fills them in."""
    web = import_module("frameweave.tools.web")
    return f"frameweave.tools.web.WebScoper().defaults = {web.WebScoper().defaults!r}"


def has_own_signature(value):
    if inspect.isclass(value):
        special = issubclass(value, Enum) or Protocol in value.__bases__
        return not special and value.__name__ not in NOT_CONSTRUCTED
    return inspect.isfunction(value)


def surface():
    described = set()
    for package in PACKAGES:
        module = import_module(package)
        for name in exports(package):
            value = getattr(module, name)
            first = id(value) not in described
            described.add(id(value))
            signature = parameters(value) if first and has_own_signature(value) else ""
            yield f"{package}.{name}{signature}"
            if first:
                yield from members(value)
    yield web_defaults()
    for command in COMMANDS:
        arguments = _app()[command].assemble_argument_collection()
        yield " ".join(
            ["$ frameweave", command, *(option(each) for each in arguments if each.show)]
        )


def test_the_public_surface_is_as_pinned():
    try:
        lines = list(surface())
    except MissingExtraError as error:
        pytest.skip(str(error))
    assert lines == PINNED.read_text().splitlines()


if __name__ == "__main__":
    PINNED.write_text("\n".join(surface()) + "\n")
