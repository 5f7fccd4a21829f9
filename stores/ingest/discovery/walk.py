"""Finds the files to index, leaving out hidden, ignored, installed and generated ones."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from frameweave.frames import InputError

from ..decoding import read_text
from ..formats import SUPPORTED, format_of
from ..report import OTHER_FORMAT, ReportBuilder, reason_for
from .globs import Globs
from .paths import as_text, real_path

FILE_COUNT_LIMIT = 1_000_000

_INSTALLED = frozenset(("node_modules", "bower_components", "site-packages", "__pycache__"))
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
"""A virtual environment may have any name, so it is known by what it holds."""

# What a site generator adds to a manual: copies of its pages, and lists of links. The first
# pattern of each pair identifies the generator's output folder.
_GENERATED = (
    (
        re.compile(r"objects\.inv"),
        re.compile(r"_(sources|static|modules)|(genindex.*|search|\w+-modindex)(\.html)?"),
    ),
    (re.compile(r"book(-\w+)?\.js"), re.compile(r"(print|toc|404)\.html|fonts|FontAwesome")),
)

Rules = tuple[tuple[Path, GitIgnoreSpec], ...]
"""Ignore files, outermost first, each with the folder that it applies to."""


class FoundFile(NamedTuple):
    """A file in a supported format, with its size in bytes."""

    path: Path
    format: str
    size: int


class FileFinder:
    """Lists supported files, and reports the others to `tally`.

    `unreadable` collects the paths that could not be listed or accessed.
    """

    def __init__(self, tally: ReportBuilder, globs: Globs) -> None:
        self.unreadable: list[Path] = []
        self._tally = tally
        self._globs = globs
        self._count = 0

    def files(self, given: str | os.PathLike[str]) -> tuple[Path, Iterator[FoundFile]]:
        """The real path of `given`, and an iterator of its files in name order.

        Only the user's own patterns apply to `given` itself, by its name.

        Raises:
            InputError: `given` is missing or unreadable. The iterator raises it too, and after
                `FILE_COUNT_LIMIT` files.
        """
        path = real_path(check_path(given))
        return path, self._files_at(path, given)

    def _files_at(self, path: Path, given: object) -> Iterator[FoundFile]:
        try:
            if reason := self._globs.reason_against(path, path.is_dir()):
                self._tally.ignored[reason] += 1
            elif path.is_dir():
                yield from self._files_in_tree(path)
            elif kind := format_of(path.name, code=True):
                yield FoundFile(path, kind, path.stat().st_size)
            else:
                self._tally.skipped.add(path.name, f"only {SUPPORTED} files are read")
        except OSError as error:
            raise InputError(f"cannot read {given}: {reason_for(error)}") from None

    def _files_in_tree(self, root: Path) -> Iterator[FoundFile]:
        pending = [(root, _inherited_rules(root))]
        while pending:
            folder, rules = pending.pop()
            try:
                with os.scandir(folder) as listing:
                    entries = sorted(listing, key=lambda entry: entry.name)
            except OSError as error:
                if folder == root:
                    raise
                self._skip(root, folder, reason_for(error))
                self.unreadable.append(folder)
                continue
            rules += _rules(folder, ".gitignore")
            folders = []
            for entry in self._not_ignored(root, entries, rules):
                if entry.is_dir(follow_symlinks=False):
                    folders.append((Path(entry), rules))
                elif found := self._file(root, Path(entry)):
                    yield found
            pending += reversed(folders)

    def _not_ignored(
        self, root: Path, entries: Sequence[os.DirEntry[str]], rules: Rules
    ) -> Iterator[os.DirEntry[str]]:
        generated = [
            extras
            for mark, extras in _GENERATED
            if any(mark.fullmatch(entry.name) for entry in entries)
        ]
        for entry in entries:
            path, is_folder = Path(entry), entry.is_dir(follow_symlinks=False)
            reason = reason_against(path, is_folder, self._globs)
            if not reason and entry.is_symlink():
                reason = self._reason_against_target(root, path)
            if reason:
                self._tally.ignored[reason] += 1
            elif rules and _is_ignored(path, is_folder, rules):
                self._tally.ignored["git-ignored"] += 1
            elif any(extras.fullmatch(entry.name) for extras in generated):
                self._tally.ignored["site navigation"] += 1
            else:
                yield entry

    def _reason_against_target(self, root: Path, link: Path) -> str | None:
        """A link must not bring in what is hidden or excluded under its own name."""
        target = Path(os.path.realpath(link))
        if not target.is_relative_to(root):
            return None
        lineage = (target, *target.parents)[: len(target.parts) - len(root.parts)]
        if any(path.name.startswith(".") and not self._globs.asks_for(path) for path in lineage):
            return "hidden"
        reason = self._globs.reason_against(target, is_folder=False)
        return reason if reason == "excluded" else None

    def _file(self, root: Path, path: Path) -> FoundFile | None:
        kind = format_of(path.name, code=self._globs.asks_for_code(path))
        try:
            if path.is_symlink() and path.is_dir():
                raise InputError("links to folders are not followed; name it to index it")
            if kind is None:
                self._tally.ignored[OTHER_FORMAT] += 1
                extension = as_text(Path(path.suffix.lower())) if path.suffix else "no extension"
                self._tally.other_formats[extension] += 1
                return None
            status = path.stat()
            if path.is_symlink() and not path.resolve().is_relative_to(root):
                raise InputError("it links to a file outside the folder; name it to index it")
            if not stat.S_ISREG(status.st_mode):
                raise InputError("it is not a regular file")
        except (OSError, InputError) as error:
            self._skip(root, path, reason_for(error))
            if isinstance(error, PermissionError):
                self.unreadable.append(path)
            return None
        self._count += 1
        if self._count > FILE_COUNT_LIMIT:
            raise InputError(f"{root} holds more than {FILE_COUNT_LIMIT:,} files: index its parts")
        return FoundFile(path, kind, status.st_size)

    def _skip(self, root: Path, path: Path, reason: str) -> None:
        self._tally.skipped.add(as_text(path.relative_to(root)), reason)


def check_path(given: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """Return `given`, or raise `InputError` if it is not a readable file or folder."""
    try:
        mode = os.stat(given).st_mode
    except FileNotFoundError:
        raise InputError(f"{os.fspath(given) or 'an empty path'} does not exist") from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {given}: {reason_for(error)}") from None
    if not stat.S_ISDIR(mode) and not stat.S_ISREG(mode):
        raise InputError(f"{given} is not a file or a folder")
    if not os.access(given, os.R_OK):
        raise InputError(f"cannot read {given}: permission denied")
    return given


def reason_against(path: Path, is_folder: bool, globs: Globs) -> str | None:
    """Why the defaults or the user's patterns leave out `path`, or None."""
    # The second prefix is Office's mark of an open file.
    if path.name.startswith((".", "~$")) and not globs.asks_for(path):
        return "hidden"
    if is_folder and _is_installed(path) and not globs.asks_for(path):
        return "installed packages"
    return globs.reason_against(path, is_folder)


def _is_installed(folder: Path) -> bool:
    marks = (folder / mark for mark in _ENVIRONMENT_MARKS)
    return folder.name in _INSTALLED or any(map(os.path.exists, marks))


def _rules(folder: Path, name: str) -> Rules:
    file = folder / name
    try:
        if not file.is_file():
            return ()
        lines = read_text(file).split("\n")
    except (OSError, InputError):
        return ()
    spec = GitIgnoreSpec.from_lines(filter(_is_pattern, lines))
    return ((folder, spec),)


def _is_pattern(line: str) -> bool:
    """Whether `line` is a valid pattern. Git skips invalid ones too."""
    with suppress(ValueError, re.error):
        GitIgnoreSpec.from_lines([line])
        return True
    return False


def _inherited_rules(root: Path) -> Rules:
    """The rules of the repository around `root`, unless they ignore `root` itself."""
    lineage = [root, *root.parents]
    top = next((n for n, folder in enumerate(lineage) if os.path.exists(folder / ".git")), None)
    if top is None:
        return ()
    rules = _rules(lineage[top], ".git/info/exclude")
    for depth in range(top, 0, -1):
        rules += _rules(lineage[depth], ".gitignore")
        if _is_ignored(lineage[depth - 1], True, rules):
            return ()
    return rules


def _is_ignored(path: Path, is_folder: bool, rules: Rules) -> bool:
    for folder, spec in reversed(rules):
        verdict = spec.check_file(path.relative_to(folder).as_posix() + "/" * is_folder).include
        if verdict is not None:
            return verdict
    return False
