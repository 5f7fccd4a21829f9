"""The user's `include` and `exclude` patterns, which are written as in a .gitignore file."""

import os
import re
from collections.abc import Sequence

from pathspec import GitIgnoreSpec

from frameweave.frames import UsageError


class Globs:
    """Matches paths within an indexed folder. Raises `UsageError` for an invalid pattern.

    `code` asks for source files of every language.
    """

    def __init__(
        self, include: Sequence[str] = (), exclude: Sequence[str] = (), code: bool = False
    ) -> None:
        self._code = code
        self._suffixes = {"." + pattern.rpartition(".")[2].lower() for pattern in include}
        self._include = _compile(include) if include else None
        self._exclude = _compile(exclude) if exclude else None
        self._spelled_out = {name for pattern in include for name in pattern.split("/")}

    def reason_against(self, path: str, is_folder: bool) -> str | None:
        """Why the patterns leave this path out, or None. Any folder may hold an included file."""
        if self._exclude is not None and self._exclude.match_file(path + "/" * is_folder):
            return "excluded"
        if self._include is not None and not is_folder and not self._include.match_file(path):
            return "not included"
        return None

    def asks_for(self, name: str) -> bool:
        """Whether an `include` pattern spells this name out, which outranks the defaults."""
        return name in self._spelled_out

    def asks_for_code(self, name: str) -> bool:
        """Whether to read this file if it is source code. A pattern such as `*.py` asks too."""
        return self._code or os.path.splitext(name)[1].lower() in self._suffixes


def _compile(patterns: Sequence[str]) -> GitIgnoreSpec:
    for pattern in patterns:
        try:
            is_valid = any(p.include is not None for p in _spec([pattern]).patterns)
        except (ValueError, re.error):
            is_valid = False
        if not is_valid:
            raise UsageError(f"{pattern!r} is not a pattern: give one such as '*.md' or 'drafts/'")
    return _spec(patterns)


def _spec(patterns: Sequence[str]) -> GitIgnoreSpec:
    # Git matches nothing with a leading `./`, where a shell's user means the top of the folder.
    return GitIgnoreSpec.from_lines(re.sub(r"^\./", "/", pattern) for pattern in patterns)
