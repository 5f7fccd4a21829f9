"""The user's `include` and `exclude` patterns, which are written as in a .gitignore file."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from frameweave.frames import UsageError

from .choices import ChoicesByPath
from .paths import as_text


class Globs:
    """Matches absolute paths. A pattern counts from the folder that it was given for."""

    def __init__(self, choices: ChoicesByPath) -> None:
        self._choices = choices
        self._spec = cache(_spec)

    def reason_against(self, path: Path, is_folder: bool) -> str | None:
        """Why the patterns leave this path out, or None. Any folder may hold an included file."""
        text, is_included = as_text(path), True
        for root, made in self._choices.above(text):
            # A path that was itself named is matched by its name.
            within = text.removeprefix(root).lstrip("/") or path.name
            if made.exclude and self._spec(made.exclude).match_file(within + "/" * is_folder):
                return "excluded"
            if made.include and not is_folder:
                is_included = self._spec(made.include).match_file(within)
        return None if is_included else "not included"

    def asks_for(self, path: Path) -> bool:
        """Whether an `include` pattern spells this name out, which outranks the defaults."""
        patterns = self._choices.at(as_text(path)).include
        return any(path.name in pattern.split("/") for pattern in patterns)

    def asks_for_code(self, path: Path) -> bool:
        """Whether to read this file if it is source code. A pattern such as `*.py` asks too."""
        made, suffix = self._choices.at(as_text(path)), path.suffix.lower()
        return made.code or any(suffix == "." + p.rpartition(".")[2].lower() for p in made.include)


def check_patterns(patterns: Sequence[str]) -> None:
    """Raise `UsageError` if one of these is not a pattern."""
    for pattern in patterns:
        try:
            is_valid = any(p.include is not None for p in _spec([pattern]).patterns)
        except (ValueError, re.error):
            is_valid = False
        if not is_valid:
            raise UsageError(f"{pattern!r} is not a pattern: give one such as '*.md' or 'drafts/'")


def _spec(patterns: Sequence[str]) -> GitIgnoreSpec:
    # Git matches nothing with a leading `./`, where a shell's user means the top of the folder.
    return GitIgnoreSpec.from_lines(re.sub(r"^\./", "/", pattern) for pattern in patterns)
