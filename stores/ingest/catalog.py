"""The files of one indexing run, their names in the index, and how they relate to earlier runs."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..documents import Fingerprint
from .report import Tally
from .walk import Found, Walk, as_text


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
    """Walks `paths`. `known` has one stored document for each origin that the index holds."""

    def __init__(
        self,
        paths: Sequence[str | os.PathLike[str]],
        known: Mapping[str, Fingerprint],
        tally: Tally,
    ) -> None:
        self.known = known
        self._covered: set[str] = set()
        walk = Walk(tally)
        placed: dict[str, tuple[Found, str]] = {}
        # Outer folders go first, so that a file named twice takes its source from the outermost.
        for path, found in sorted(map(walk.files, paths), key=lambda pair: len(pair[0].parts)):
            root = self._root_for(path)
            sources = {as_text(file.path.relative_to(root)): file for file in found}
            self._covered |= {as_text(path), *self._moved_folders(sources)}
            for source, file in sources.items():
                placed.setdefault(as_text(file.path), (file, source))
        self._spared = {as_text(path) for path in walk.unlisted}
        self.files = self._name(placed)

    def replaces(self, origin: str) -> bool:
        """Whether this run decides what the index holds from `origin`."""
        lineage = _lineage(origin)
        return not self._covered.isdisjoint(lineage) and self._spared.isdisjoint(lineage)

    def spare(self, file: File) -> None:
        """Keep what the index holds from a file that could not be read this time."""
        self._spared.add(file.origin)

    def _root_for(self, path: Path) -> Path:
        """The folder that sources start from. Part of an indexed folder keeps that folder's."""
        inside = as_text(path)
        for origin, document in self.known.items():
            if origin == inside or origin.startswith(inside + "/"):
                outer = (p for p in path.parents if as_text(p) == _root_of(document))
                if root := next(outer, None):
                    return root
        return path if path.is_dir() else path.parent

    def _moved_folders(self, sources: Mapping[str, Found]) -> Iterable[str]:
        """Indexed folders that are gone, and most of whose files have turned up in this one."""
        matches: defaultdict[str, list[bool]] = defaultdict(list)
        for document in self.known.values():
            matches[_root_of(document)].append(document.source in sources)
        return (
            root
            for root, found in matches.items()
            if root and sum(found) * 2 > len(found) and not os.path.lexists(root)
        )

    def _name(self, placed: Mapping[str, tuple[Found, str]]) -> list[File]:
        taken = {doc.doc_id for origin, doc in self.known.items() if not self.replaces(origin)}
        # A file keeps the id it has, since other documents and the host may refer to it.
        names = {
            origin: old.doc_id
            for origin, (_, source) in placed.items()
            if (old := self.known.get(origin))
            and old.source == source
            and f"/{old.doc_id}".endswith(f"/{source}")
        }
        taken.update(names.values())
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


def root_of(origin: str, source: str) -> str:
    """The folder that was indexed, or nothing if `origin` is not a file's path."""
    return origin[: -len(source) - 1] if origin.endswith(f"/{source}") else ""


def _root_of(document: Fingerprint) -> str:
    return root_of(document.origin, document.source)


def _lineage(origin: str) -> list[str]:
    parts = origin.split("/")
    return ["/".join(parts[:count]) or "/" for count in range(1, len(parts) + 1)] if origin else []
