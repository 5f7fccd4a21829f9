"""Reads the descriptions of a tool and its arguments from a docstring."""

import inspect
from collections.abc import Callable
from typing import Any


def read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """Return the tool's description, and each argument's description by name.

    A docstring with no argument list is returned whole. A missing one gives empty text.
    """
    text = inspect.getdoc(function) or ""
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
