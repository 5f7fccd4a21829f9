"""Lists the files of one indexing run, names them, and matches them to what is already stored."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from ...model.documents import Fingerprint
from ..formats import RECORD_FORMATS, format_of
from ..report import ReportBuilder
from .globs import Globs
from .paths import as_text, path_prefixes
from .walk import FileFinder, FoundFile


class File(NamedTuple):
    """A file to read.

    `origin` is its absolute path, and `source` its path within the folder that was indexed.
    `name` is `source` too, with outer folders put in front if another file has that name.
    """

    path: Path
    format: str
    size: int
    origin: str
    source: str
    name: str


class Catalog:
    """The supported files under `paths`, each with a name that is unique in the index.

    `known` has one stored document for each origin in the index. Creating a catalog walks the file
    system, so it blocks.

    Raises:
        InputError: a path is missing or unreadable, or holds too many files.
    """

    def __init__(
        self,
        paths: Sequence[str | os.PathLike[str]],
        known: Mapping[str, Fingerprint],
        tally: ReportBuilder,
        globs: Globs,
    ) -> None:
        self.known = known
        self._covered: set[str] = set()
        finder, roots = FileFinder(tally, globs), _indexed_roots(known.values())
        placed: dict[str, tuple[FoundFile, str]] = {}
        # Outer folders go first, so that a file named twice takes its source from the outermost.
        for path, found in sorted(map(finder.files, paths), key=lambda pair: len(pair[0].parts)):
            # Part of an indexed folder keeps that folder's sources.
            outer = (p for p in path.parents if as_text(p) == roots.get(as_text(path)))
            root = next(outer, path if path.is_dir() else path.parent)
            self._covered.add(as_text(path))
            for file in found:
                placed.setdefault(as_text(file.path), (file, as_text(file.path.relative_to(root))))
        found_in = {source: root_of(origin, source) for origin, (_, source) in placed.items()}
        self.moved = _moved_roots(known.values(), found_in)
        """Where each indexed folder that has moved is now."""
        self._covered.update(self.moved)
        self._kept = {as_text(path) for path in finder.unreadable}
        self.files = self._assign_names(placed)

    def replaces(self, origin: str) -> bool:
        """Whether this run may replace or delete the documents stored from `origin`."""
        prefixes = path_prefixes(origin)
        return not self._covered.isdisjoint(prefixes) and self._kept.isdisjoint(prefixes)

    def keep_indexed(self, file: File) -> None:
        """Keep the stored documents of a file that could not be read this time."""
        self._kept.add(file.origin)

    def _assign_names(self, placed: Mapping[str, tuple[FoundFile, str]]) -> list[File]:
        stored = {origin: _stored_name(old) for origin, old in self.known.items()}
        taken = {name for origin, name in stored.items() if not self.replaces(origin)}
        names = {}
        # A file keeps the id it has, since other documents and the host may refer to it.
        for origin, (_, source) in placed.items():
            if origin in stored and self.known[origin].source == source:
                name = stored[origin]
                if f"/{name}".endswith(f"/{source}") and name not in taken:
                    names[origin] = name
                    taken.add(name)
        for origin, (_, source) in placed.items():
            if origin not in names:
                parts = origin.split("/")
                longer = ("/".join(parts[-n:]) for n in range(source.count("/") + 1, len(parts)))
                names[origin] = next((name for name in longer if name not in taken), origin)
                taken.add(names[origin])
        return [
            File(found.path, found.format, found.size, origin, source, names[origin])
            for origin, (found, source) in placed.items()
        ]


def record_fingerprint(digest: str, file: File) -> str:
    """A record's id does not tell its file's name, so its fingerprint keeps an unusual one."""
    return digest if file.name == file.source else f"{digest} {file.name}"


def _stored_name(old: Fingerprint) -> str:
    if format_of(old.origin) in RECORD_FORMATS:
        return old.fingerprint.partition(" ")[2] or old.source
    return old.doc_id


def root_of(origin: str, source: str) -> str:
    """The folder that was indexed, or "" if `origin` is not a file's path."""
    return origin[: -len(source) - 1] if origin.endswith(f"/{source}") else ""


def _indexed_roots(known: Iterable[Fingerprint]) -> dict[str, str]:
    """Map each known file, and the folders above it, to the folder that was indexed."""
    roots: dict[str, str] = {}
    for old in known:
        if root := root_of(old.origin, old.source):
            roots |= {path: root for path in path_prefixes(old.origin) if len(path) > len(root)}
    return roots


def _moved_roots(known: Iterable[Fingerprint], found_in: Mapping[str, str]) -> dict[str, str]:
    """Indexed folders that no longer exist, and the folder in which most of their files were found.

    `found_in` has the folder of each source of this run.
    """
    places: defaultdict[str, list[str]] = defaultdict(list)
    for old in known:
        places[root_of(old.origin, old.source)].append(found_in.get(old.source, ""))
    return {
        root: mode(filter(None, found))
        for root, found in places.items()
        if root and found.count("") * 2 < len(found) and not os.path.lexists(root)
    }
