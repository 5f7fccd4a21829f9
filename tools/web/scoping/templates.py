"""Dot paths into facts, and `{{field}}` templates."""

import re
from collections.abc import Mapping
from typing import Any

from frameweave.frames import InputError

from ..common.queries import tidy

MAX_QUESTION_LENGTH = 10_000

_FIELD = re.compile(r"\\\{\{|\{\{([^{}]{1,200})\}\}")


def look_up(facts: Mapping[str, Any] | None, path: str) -> Any:
    """The value at a path such as `vendor.names.0`, or None. Only keys and indexes are followed."""
    if facts is not None and path in facts:
        return facts[path]
    value: Any = facts
    for step in path.split("."):
        if isinstance(value, Mapping):
            value = value.get(step)
        elif isinstance(value, list | tuple) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def render(template: str, facts: Mapping[str, Any]) -> str:
    r"""Fill in each `{{field}}`, once: braces in a value stay text, and `\{{` stands for `{{`.

    Raises `InputError` if the text is too long, or if a field is a whole object or has no value:
    leaving it out would ask a different question.
    """

    def fill(match: re.Match[str]) -> str:
        if match[1] is None:
            return "{{"
        path = match[1].strip()
        if not (text := _as_text(path, look_up(facts, path))):
            raise InputError(f"the record has no value for {{{{{path}}}}}")
        return _check_length(text)

    return _check_length(tidy(_FIELD.sub(fill, _check_length(template))))


def _as_text(path: str, value: object) -> str:
    items = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(item, Mapping | list | tuple | set) for item in items):
        # Rendering it would send fields that the template did not name.
        raise InputError(f"{{{{{path}}}}} is a whole object: name one of its fields")
    words = (str(i).lower() if isinstance(i, bool) else str(i) for i in items if i is not None)
    return tidy(" ".join(words))


def _check_length(text: str) -> str:
    if len(text) > MAX_QUESTION_LENGTH:
        raise InputError(
            f"a question may have {MAX_QUESTION_LENGTH:,} characters, not {len(text):,}"
        )
    return text
