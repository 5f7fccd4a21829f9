"""Paths as an index stores them: absolute, and as text."""

import os
from pathlib import Path


def real_path(given: str | os.PathLike[str]) -> Path:
    """`given` without links. A link to a file keeps its own name, which gives its format."""
    path = Path(given)
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def as_text(path: Path) -> str:
    """A path with forward slashes, and with bytes that are not UTF-8 escaped."""
    return os.fsencode(path.as_posix()).decode("utf-8", "backslashreplace")


def path_prefixes(origin: str) -> list[str]:
    """The folders above `origin`, outermost first, and then itself."""
    parts = origin.split("/")
    return ["/".join(parts[:count]) or "/" for count in range(1, len(parts) + 1)] if origin else []
