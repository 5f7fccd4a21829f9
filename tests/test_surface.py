"""The public surface is a promise, so a change to it must be a deliberate one.

After adding to it, run `python -m tests.test_surface` to rewrite `surface.txt`. A line that would
disappear from that file is a break.
"""

import inspect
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
    "frameweave.stores.embeddings",
    "frameweave.stores.filters",
    "frameweave.stores.ingest",
    "frameweave.tools",
    "frameweave.tools.mcp",
    "frameweave.tools.web",
    "frameweave.harness",
    "frameweave.harness.bt",
    "frameweave.harness.research",
    "frameweave.testing",
]
# Users get these from us, and never make them.
NOT_CONSTRUCTED = {
    "Call", "Connection", "Flow", "Memory", "Output", "Receiver", "Run", "Sender", "Stage", "Store",
    "SyncCall", "TreeStore", "Worker",
}  # fmt: skip


def parameters(function):
    """Names, order, kinds and which are optional: what a caller depends on."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        return ""
    shown = [
        each.replace(
            annotation=each.empty, default=each.empty if each.default is each.empty else ...
        )
        for name, each in signature.parameters.items()
        if name not in ("self", "cls")
    ]
    return str(inspect.Signature(shown)).replace("=Ellipsis", "=")


def members(kind):
    # A behaviour-tree node's methods are for the tree that runs it.
    if not inspect.isclass(kind) or issubclass(kind, Node):
        return
    fields = kind.__struct_fields__ if issubclass(kind, msgspec.Struct) else ()
    for name, member in sorted(vars(kind).items()):
        if not name.startswith("_") and name not in fields:
            is_method = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
            yield f"  .{name}{parameters(getattr(kind, name)) if is_method else ''}"


def has_own_signature(value):
    if inspect.isclass(value):
        special = issubclass(value, Enum) or Protocol in value.__bases__
        return not special and value.__name__ not in NOT_CONSTRUCTED
    return inspect.isfunction(value)


def surface():
    described = set()
    for package in PACKAGES:
        module = import_module(package)
        for name in sorted(module.__all__):
            value = getattr(module, name)
            first = id(value) not in described
            described.add(id(value))
            signature = parameters(value) if first and has_own_signature(value) else ""
            yield f"{package}.{name}{signature}"
            if first:
                yield from members(value)
    for command in COMMANDS:
        arguments = _app()[command].assemble_argument_collection()
        yield " ".join(["$ frameweave", command, *(each.name for each in arguments if each.show)])


def test_the_public_surface_is_as_pinned():
    try:
        lines = list(surface())
    except MissingExtraError as error:
        pytest.skip(str(error))
    assert lines == PINNED.read_text().splitlines()


if __name__ == "__main__":
    PINNED.write_text("\n".join(surface()) + "\n")
