"""Resolves links between files to document ids."""

import posixpath
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from urllib.parse import unquote

from frameweave.frames import InputError

from ..decoding import read_text
from ..formats import RECORD_FORMATS, format_of
from .catalog import Catalog, File, root_of

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:|//", re.IGNORECASE)
_SUFFIXES = (".md", ".rst", ".html", ".txt")
_LABEL = re.compile(r"^ *(?:\.\. _`?([^:`\n]+)`?: *|\(([\w.:-]+)\)=)$", re.MULTILINE)


class Links:
    """Resolves relative paths, and the reStructuredText roles written `pep:8` and `ref:label`."""

    def __init__(self, catalog: Catalog) -> None:
        self._files = catalog.files
        self._ids = {
            _nfc(origin): document.doc_id
            for origin, document in catalog.known.items()
            if not catalog.replaces(origin) and format_of(origin) not in RECORD_FORMATS
        } | {_nfc(f.origin): f.name for f in self._files if f.format not in RECORD_FORMATS}

    def resolve(self, link: str, file: File) -> str | None:
        """The id of the other document that `link` in `file` points to, or None."""
        if link.startswith("ref:"):
            found = self._labels.get((root_of(file.origin, file.source), link[4:]))
        else:
            known = (self._ids.get(_nfc(path)) for path in _candidate_paths(link, file))
            found = next(filter(None, known), None)
        return None if found == file.name else found

    @cached_property
    def _labels(self) -> dict[tuple[str, str], str]:
        labels: dict[tuple[str, str], str] = {}
        for file in self._files:
            if file.format in ("rst", "markdown"):
                root = root_of(file.origin, file.source)
                # A file that cannot be read is reported later, when it is indexed.
                with suppress(OSError, InputError):
                    for rst, myst in _LABEL.findall(read_text(file.path)):
                        labels.setdefault((root, (rst or myst).lower()), file.name)
        return labels


def local_links(links: list[str]) -> list[str]:
    """The distinct links that could point to another indexed file, sorted, without fragments."""
    paths = (re.split("[#?]", link.strip())[0] for link in links)
    return sorted(
        {p for p in paths if p.startswith(("pep:", "ref:")) or (p and not _SCHEME.match(p))}
    )


def _nfc(path: str) -> str:
    return unicodedata.normalize("NFC", path)


def _candidate_paths(link: str, file: File) -> Iterator[str]:
    """Sites are built from sources, so a link to `a.html` or `a/` may mean `a.md`."""
    if link.startswith("pep:"):
        link = f"pep-{link[4:]:0>4}"
    link = unquote(link).replace("\\", "/")
    base = root_of(file.origin, file.source) if link[0] == "/" else posixpath.dirname(file.origin)
    path = posixpath.normpath(f"{base}/{link.lstrip('/')}")
    yield path
    stem = re.sub(r"\.(html?|md|rst)$", "", path)
    for name in (stem, f"{stem}/index", f"{stem}/README", re.sub("/index$", "/README", stem)):
        yield from (name + suffix for suffix in _SUFFIXES)
