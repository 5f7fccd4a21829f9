"""A research request: its fields, what each mode needs, and the sources that it then uses."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pathlib import PureWindowsPath
from typing import Any, Literal, NamedTuple, Self, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import force_setattr

from frameweave.frames import InputError
from frameweave.tools.web.common.urls import normalize_url, origin_of

from .files import read_json
from .report import digest

Mode = Literal[
    "document-search", "knowledge-base", "web-search", "web-read", "multi-source", "rewrite",
    "expand", "source-location",
]  # fmt: skip
Knowledge = Literal["internal", "external", "both"]

TEXT_LIMITS = {"id": 128, "tenant": 128, "question": 2000, "query": 400, "search_engine": 64}
LIST_LIMITS = {  # The most entries, and the most characters in one.
    "documents": (1000, 1024),
    "internal_knowledge_keys": (100, 512),
    "vocabulary": (200, 400),
    "urls": (50, 2048),
    "allowed_origins": (100, 2048),
}

_USES = {
    "document-search": {"documents"},
    "knowledge-base": {"keys", "external"},
    "web-search": {"engine"},
    "web-read": {"urls"},
    # Finding every occurrence needs whole texts, which targets and engines do not give.
    "source-location": {"documents", "keys", "urls"},
}
_NEEDS = {
    "document-search": ("question", "documents"),
    "web-search": ("question", "search_engine", "allowed_origins"),
    "web-read": ("question", "urls", "allowed_origins"),
    "rewrite": ("question", "vocabulary"),
    "expand": ("question", "vocabulary"),
    "source-location": ("query",),
}
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Sources(NamedTuple):
    """The sources that a request's mode reads."""

    documents: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    external: bool = False
    urls: tuple[str, ...] = ()
    engine: str = ""


class ResearchRequest(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What to find out, and from which sources. Sources that the mode does not use are ignored.

    Fields are normalized on construction. Raises `InputError` if one is invalid or too long, or the
    mode needs one that is missing.

    Args:
        id: names the run within its tenant. An edited request needs a new one.
        question: what to find out. Every mode but `source-location` needs it.
        query: the keywords, by default the question. For `source-location` it is a phrase, which
            matches with its own case and punctuation, also inside a longer word. A space in it
            matches any run of spaces, or one line break.
        documents: names of files in the run's folder. No path or link may leave that folder.
        knowledge: `external` or `both` searches all of the host's targets.
        internal_knowledge_keys: keys that `import_knowledge` returned.
        vocabulary: the queries from which `rewrite` and `expand` choose.
        urls: pages to read, within `allowed_origins`.
        allowed_origins: the only origins that are read, at every redirect. They may be private.
        search_engine: a provider's name. It is not searched without `allowed_origins`.
        allow_partial: report what was found even if some sources fail.
    """

    id: str
    tenant: str
    mode: Mode
    question: str = ""
    query: str = ""
    documents: tuple[str, ...] = ()
    knowledge: Knowledge | None = None
    internal_knowledge_keys: tuple[str, ...] = ()
    vocabulary: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()
    search_engine: str = ""
    allow_partial: bool = False

    def __post_init__(self) -> None:
        _check_choice("mode", self.mode, get_args(Mode))
        if self.knowledge is not None:
            _check_choice("knowledge", self.knowledge, get_args(Knowledge))
        if not isinstance(self.allow_partial, bool):
            raise InputError("allow_partial must be true or false")
        for name, limit in TEXT_LIMITS.items():
            force_setattr(self, name, _text(name, getattr(self, name), limit))
        for name, limits in LIST_LIMITS.items():
            force_setattr(self, name, _texts(name, getattr(self, name), *limits))
        for name in ("id", "tenant", *_NEEDS.get(self.mode, ("question",))):
            if not getattr(self, name):
                raise InputError(f"a {self.mode} request needs {name}")
        if self.mode == "expand" and len(self.vocabulary) < 2:
            raise InputError("an expand request needs at least two different vocabulary entries")
        self._check_sources()

    @classmethod
    def parse(cls, fields: Mapping[str, Any]) -> Self:
        """Build a request from JSON data. Names are snake_case or camelCase, and null means absent.

        Raises `InputError` for an unknown, repeated, missing or invalid field.
        """
        if not isinstance(fields, Mapping):
            raise InputError(f"a request must be a JSON object, not {type(fields).__name__}")
        named: dict[str, Any] = {}
        for written, value in fields.items():
            if (name := _field(str(written))) in named:
                raise InputError(f"{name} is given twice")
            named[name] = value
        given = {name: value for name, value in named.items() if value is not None}
        for name in ("id", "tenant", "mode"):
            if name not in given:
                raise InputError(f"a request needs {name}")
        return cls(**given)

    @property
    def digest(self) -> str:
        """A hash of the normalized request: equal for equivalent spellings, changed by any edit."""
        return digest(msgspec.json.encode(self, order="sorted").decode())

    @property
    def sources(self) -> Sources:
        """The sources that this mode reads. Any others in the request are ignored."""
        named = Sources(
            self.documents,
            () if self.knowledge == "external" else self.internal_knowledge_keys,
            self.knowledge in ("external", "both"),
            self.urls,
            self.search_engine if self.allowed_origins else "",
        )
        return Sources(**{n: getattr(named, n) for n in _USES.get(self.mode, Sources._fields)})

    def _check_sources(self) -> None:
        sources = self.sources
        if self.mode == "knowledge-base" and self.knowledge != "external" and not sources.keys:
            raise InputError('the request needs internal_knowledge_keys, or knowledge "external"')
        if not any(sources):
            raise InputError(f"a {self.mode} request needs a source, such as documents")
        for key in sources.keys:
            if not key.startswith(prefix := knowledge_key(self.tenant, "")):
                raise InputError(f"{key!r} is not this tenant's: its keys begin with {prefix!r}")
        for url in sources.urls:
            if origin_of(url) not in self.allowed_origins:
                raise InputError(f"{url} is outside allowed_origins")


def read_request(path: str | os.PathLike[str]) -> ResearchRequest:
    """Read the request in a JSON file. Its documents are relative to that file's folder.

    Raises `InputError`, naming the file, if it is unreadable or invalid.
    """
    fields = read_json(path)
    try:
        return ResearchRequest.parse(fields)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def knowledge_key(tenant: str, name: str) -> str:
    """Return the memory key of a tenant's knowledge entry."""
    return f"knowledge:{tenant}:{name}"


def as_origin(text: str) -> str:
    """Return the normalized origin. Raises `InputError` if it is not a URL, or has a path."""
    origin = origin_of(text)
    if normalize_url(text) != origin + "/":
        raise InputError(f"an origin has no path: write {origin!r}, not {text!r}")
    return origin


def _as_document(name: str) -> str:
    path = posixpath.normpath(name.replace("\\", "/"))
    if PureWindowsPath(path).anchor or path.split("/")[0] == "..":
        raise InputError(f"the document {name!r} is outside the request's folder")
    return path


_NORMALIZERS: dict[str, Callable[[str], str]] = {
    "documents": _as_document,
    "urls": normalize_url,
    "allowed_origins": as_origin,
}


def _field(written: str) -> str:
    name = re.sub(r"(?<=[a-z])[A-Z]", lambda capital: "_" + capital[0].lower(), written)
    fields = ResearchRequest.__struct_fields__
    if name not in fields:
        close = get_close_matches(name[:100].lower(), fields, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"it takes {', '.join(fields)}"
        raise InputError(f"a request has no field {written[:100]!r}: {hint}")
    return name


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r:.100}")


def _text(name: str, value: object, limit: int) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be text, not {type(value).__name__}")
    if len(value) > limit:
        raise InputError(f"{name} has {len(value):,} characters, and the limit is {limit:,}")
    if _UNSTORABLE.search(value):
        raise InputError(f"{name} must be Unicode text without NUL")
    return unicodedata.normalize("NFC", value.strip())


def _texts(name: str, values: object, limit: int, length: int) -> tuple[str, ...]:
    if not isinstance(values, list | tuple):
        raise InputError(f"{name} must be a list, not {type(values).__name__}")
    if len(values) > limit:
        raise InputError(f"{name} has {len(values):,} entries, and the limit is {limit:,}")
    texts = [_text(f"an entry of {name}", value, length) for value in values]
    if not all(texts):
        raise InputError(f"an entry of {name} is empty")
    return tuple(dict.fromkeys(map(_NORMALIZERS.get(name, str), texts)))
