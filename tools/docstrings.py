"""Reads the descriptions of a tool and its arguments from a docstring."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from .signatures import is_callable_object, layers

_STOCK = (inspect.getdoc(functools.partial), inspect.getdoc(type.__call__))
"""What a wrapped partial and an undocumented `__call__` inherit, which says nothing of a tool."""


def read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """Return the tool's description, and each argument's description by name.

    A docstring with no argument list is returned whole. A missing one gives empty text. A callable
    object is described by its class and its `__call__` together.
    """
    summaries, arguments = [], {}
    for layer in layers(function):
        text = inspect.getdoc(layer)
        # A dataclass with no docstring gets its signature as one, defaults included.
        if not text or text in _STOCK or text.startswith(f"{type(layer).__name__}("):
            continue
        summary, described = _parse(text)
        summaries.append(summary)
        arguments.update(described)
        if hasattr(layer, "__wrapped__") or not is_callable_object(layer):
            break
    return "\n\n".join(filter(None, summaries)), arguments


def _parse(text: str) -> tuple[str, dict[str, str]]:
    if "\n" not in text:
        return text, {}
    import docstring_parser

    parsed = docstring_parser.parse(text)
    # A parser may take a line of prose for a section, and the model would never see it.
    if not parsed.params:
        return text, {}
    gap = "\n\n" if parsed.blank_after_short_description else "\n"
    parts = [gap.join(filter(None, (parsed.short_description, parsed.long_description)))]
    not_for_the_summary = (docstring_parser.DocstringParam, docstring_parser.DocstringRaises)
    parts += [
        f"{section.args[0].capitalize()}: {section.description}"
        for section in parsed.meta
        if section.description and not isinstance(section, not_for_the_summary)
    ]
    arguments = {p.arg_name: " ".join((p.description or "").split()) for p in parsed.params}
    return "\n\n".join(filter(None, parts)), arguments
