"""Resolves links between files to document ids."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from urllib.parse import unquote

from frameweave.frames import InputError

from ..decoding import decode, read_text
from ..formats import RECORD_FORMATS, format_of
from ..readers.headers import front_matter
from .catalog import Catalog, File, root_of

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:|//", re.IGNORECASE)
_SUFFIXES = (".md", ".mdx", ".rst", ".html", ".txt")
_SUFFIX = re.compile(r"\.(?:html?|mdx?|markdown|rst)$")
_INDEX = re.compile(r"/(?:_?index|readme)$")
# Jekyll's `_docs` is served as `docs`, and Docusaurus's `01-intro` as `intro`.
_ORDERING = re.compile(r"/(?:_|\d{1,3}[-_](?=\D))")
_DATED_POST = re.compile(r"/(\d{4})/(\d\d)/(\d\d)/([^/]+)/?$")
_WORD = re.compile(r"[\w-]+")
_OPENING_BYTES = 8192
_LABEL = re.compile(r"^ *(?:\.\. _`?([^:`\n]+)`?: *|\(([\w.: -]+)\)=)$", re.MULTILINE)


class Links:
    """Resolves paths, the addresses of a site's pages, and three kinds of name.

    `page:name` is a wiki link or a site generator's reference, which may leave out folders.
    `ref:label` and `pep:8` are the roles of reStructuredText.
    """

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
        elif link.startswith("page:"):
            name = link.removeprefix("page:")
            found = self._by_path(name, file) or self._by_name(name, file)
        else:
            path = f"pep-{link[4:]:0>4}" if link.startswith("pep:") else unquote(link)
            path = path.replace("\\", "/")
            found = self._by_path(path, file) or self._by_address(path, file)
        return None if found == file.name else found

    def _by_path(self, link: str, file: File) -> str | None:
        known = (self._ids.get(_nfc(path)) for path in _candidate_paths(link, file))
        return next(filter(None, known), None)

    def _by_address(self, link: str, file: File) -> str | None:
        """Follow `link` as a browser does on the site that is built from the files."""
        root = root_of(file.origin, file.source)
        if not link.startswith("/"):
            # The page of `a/b.md` is often served as `a/b/`, one level below its file.
            bases = [posixpath.dirname(file.origin), _address(file.origin)]
            found = self._first_at(f"{base}/{link}" for base in bases)
            # MyST takes a lone word for a label.
            return found or (
                self._labels.get((root, link.lower())) if _WORD.fullmatch(link) else None
            )
        post = _DATED_POST.search(link)
        # The site's root is some folder above the file, or just above the one that was indexed.
        inner = accumulate(file.source.split("/")[:-1], posixpath.join, initial=root or "/")
        bases = [*inner, posixpath.dirname(root)]
        return (
            self._first_at(base + link for base in bases)
            or self._stated.get((root, _address(link)))
            or self._first_at(base + link.removeprefix("/docs") for base in bases[:-1])
            or (self._by_name("-".join(post.groups()), file) if post else None)
        )

    def _by_name(self, name: str, file: File) -> str | None:
        """The nearest file whose path ends in `name`, in any case and with or without a suffix."""
        ending = "/" + _page_name(posixpath.normpath(name).lstrip("./"))
        root = f"{root_of(file.origin, file.source)}/"
        matching = [
            origin
            for origin in self._names.get(posixpath.basename(ending), ())
            if origin.startswith(root) and _page_name(origin).endswith(ending)
        ]

        def distance(origin: str) -> tuple[int, int, str]:
            shared = posixpath.commonpath([posixpath.dirname(origin), file.origin])
            return -len(shared), len(origin), origin

        return self._ids[min(matching, key=distance)] if matching else None

    def _first_at(self, paths: Iterable[str]) -> str | None:
        return next(filter(None, (self._addresses.get(_address(path)) for path in paths)), None)

    @cached_property
    def _addresses(self) -> dict[str, str]:
        return {_address(origin): self._ids[origin] for origin in sorted(self._ids, reverse=True)}

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for origin in self._ids:
            names[posixpath.basename(_page_name(origin))].append(origin)
        return names

    @cached_property
    def _stated(self) -> dict[tuple[str, str], str]:
        """The addresses that files give themselves in front matter, by indexed folder."""
        stated: dict[tuple[str, str], str] = {}
        for file in self._files:
            if file.format == "markdown":
                # A file that cannot be read is reported later, when it is indexed.
                with suppress(OSError, InputError):
                    for address in _stated_addresses(file):
                        key = root_of(file.origin, file.source), _address(address)
                        stated.setdefault(key, file.name)
        return stated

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
    local = set()
    for link in map(str.strip, links):
        if link.startswith(("page:", "pep:", "ref:")):
            local.add(link.partition("#")[0].rstrip())
        elif not _SCHEME.match(link):
            local.add(re.split("[#?]", link.replace("@site/", "/"))[0])
    return sorted(local - {"", "page:"})


def _nfc(path: str) -> str:
    return unicodedata.normalize("NFC", path)


def _page_name(path: str) -> str:
    """`path` as authors name a page: in any case, with no suffix, and a folder for its index."""
    return _INDEX.sub("", _SUFFIX.sub("", _nfc(path).lower()))


def _address(path: str) -> str:
    """`path` without what site generators leave out of a page's address."""
    return _ORDERING.sub("/", _page_name(posixpath.normpath(path))).replace(" ", "-")


def _stated_addresses(file: File) -> Iterator[str]:
    with open(file.path, "rb") as stream:
        fields, _ = front_matter(decode(stream.read(_OPENING_BYTES)).split("\n"))
    folder = posixpath.dirname(f"/{file.source}")
    for name in ("permalink", "url", "slug", "id", "aliases", "redirect_from"):
        value = fields.get(name)
        for address in value if isinstance(value, list) else [value]:
            if isinstance(address, str):
                yield posixpath.join(folder if name in ("slug", "id") else "/", address)


def _candidate_paths(link: str, file: File) -> Iterator[str]:
    """Sites are built from sources, so a link to `a.html` or `a/` may mean `a.md`."""
    base = root_of(file.origin, file.source) if link[0] == "/" else posixpath.dirname(file.origin)
    path = posixpath.normpath(f"{base}/{link.lstrip('/')}")
    yield path
    stem = _SUFFIX.sub("", path)
    for name in (stem, f"{stem}/index", f"{stem}/README", re.sub("/index$", "/README", stem)):
        yield from (name + suffix for suffix in _SUFFIXES)
