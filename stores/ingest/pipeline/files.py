"""A file that is one document: Markdown, reStructuredText, HTML, text or PDF."""

from collections.abc import Iterable
from hashlib import blake2b
from pathlib import PurePosixPath

import msgspec
from msgspec import Struct

from ...model.documents import Document, Fact, Fingerprint
from ..decoding import FILE_LIMIT, read_bytes
from ..discovery.catalog import File
from ..discovery.links import Links, local_links
from ..readers import load_reader
from ..structure.fields import (
    DOCUMENT_DATES,
    Warn,
    as_json,
    cited,
    located_in,
    with_known_names,
    written_at,
)
from ..structure.outline import Heading, Outline
from ..structure.sections import TITLE_LIMIT, build_tree

READERS_VERSION = 1
"""Raise it when the same file would give another document, so that indexes are brought along."""

PDF_LIMIT = 256 << 20

_KNOWN = frozenset(("title", "subject", "cites", "lat", "lon", *DOCUMENT_DATES))


class _FileVersion(Struct, array_like=True):
    """A file's fingerprint. It has the links, as a new or deleted file changes where they lead."""

    digest: str
    links: dict[str, str | None]


def digest(*parts: bytes) -> str:
    hashed = blake2b(digest_size=12, person=b"readers %d" % READERS_VERSION)
    for part in parts:
        hashed.update(part)
    return hashed.hexdigest()


def read_file(file: File, links: Links, old: Fingerprint | None, warn: Warn) -> Document | None:
    """The file's document, or None if `old` is still right. Only a changed file is parsed."""
    data = read_bytes(file.path, PDF_LIMIT if file.format == "pdf" else FILE_LIMIT)
    hashed = digest(data)

    def version(targets: Iterable[str]) -> _FileVersion:
        return _FileVersion(hashed, {target: links.resolve(target, file) for target in targets})

    before = _stored_version(old, file)
    if before and before == version(before.links):
        return None
    outline: Outline = load_reader(file.format).read(data)
    return _document(file, outline, version(local_links(outline.links)), warn)


def _stored_version(old: Fingerprint | None, file: File) -> _FileVersion | None:
    if old is None or (old.doc_id, old.source) != (file.name, file.source):
        return None
    try:
        return msgspec.json.decode(old.fingerprint, type=_FileVersion)
    except msgspec.DecodeError:
        return None


def _document(file: File, outline: Outline, version: _FileVersion, warn: Warn) -> Document:
    fields = with_known_names(as_json(outline.fields), _KNOWN)
    cites = [*cited(fields.pop("cites", None), warn), *filter(None, version.links.values())]
    facts = [Fact("cites", entity) for entity in dict.fromkeys(cites)]
    facts += written_at(fields, DOCUMENT_DATES, warn) + located_in(fields, warn)
    title = fields.pop("title", None) or fields.get("subject") or _title(outline)
    if not title and outline.parts and not any(isinstance(part, Heading) for part in outline.parts):
        # Its name is then all that says what a file is about.
        title = PurePosixPath(file.name).stem.replace("_", " ").replace("-", " ")
    return Document(
        file.name,
        build_tree(outline),
        title=" ".join(str(title).split())[:TITLE_LIMIT],
        facts=tuple(facts),
        metadata=fields,
        source=file.source,
        path=tuple(filter(None, file.name.split("/"))),
        origin=file.origin,
        fingerprint=msgspec.json.encode(version).decode(),
    )


def _title(outline: Outline) -> str:
    """The heading that all others stand under, unless the file states another title."""
    headings = [part for part in outline.parts if isinstance(part, Heading)]
    if not headings or any(other.level <= headings[0].level for other in headings[1:]):
        return outline.title
    # A page's stated title is often its heading with the name of the site added.
    lead = headings[0].title
    return lead if not outline.title or lead in outline.title else outline.title
