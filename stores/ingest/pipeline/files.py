"""Converts a file that is one document, as all are but those of records."""

from collections.abc import Iterable
from hashlib import blake2b
from pathlib import PurePosixPath

import msgspec
from msgspec import Struct

from ...model.documents import Document, Fingerprint
from ..decoding import FILE_LIMIT, is_utf8, read_bytes
from ..discovery.catalog import File
from ..discovery.links import Links, local_links
from ..readers import load_reader
from ..structure.fields import DOCUMENT_DATES, Warn, as_json, take_facts, with_known_names
from ..structure.outline import Heading, Outline
from ..structure.sections import TITLE_LIMIT, build_tree
from ..structure.selection import FieldSelection
from .front_matter import describe, file_names
from .options import ReadOptions

READERS_VERSION = 2
"""Increase this when a reader's output changes, so that indexed files are parsed again."""

PDF_LIMIT = 256 << 20
NOTEBOOK_LIMIT = 64 << 20
CODE_LIMIT = 2 << 20

# Pictures make up most of a large PDF, office file or notebook.
_LIMITS = dict.fromkeys(("pdf", "docx", "pptx"), PDF_LIMIT)
_LIMITS |= {"notebook": NOTEBOOK_LIMIT, "code": CODE_LIMIT}
_KNOWN = frozenset(("title", "subject", "cites", "lat", "lon", *DOCUMENT_DATES))


class _FileVersion(Struct, array_like=True):
    """Stored as the fingerprint. Links are included, as adding a file can change their targets."""

    digest: str
    links: dict[str, str | None]


def digest(*parts: bytes) -> str:
    """A hash of `parts` that also changes with `READERS_VERSION`."""
    hashed = blake2b(digest_size=12, person=b"readers %d" % READERS_VERSION)
    for part in parts:
        hashed.update(part)
    return hashed.hexdigest()


def read_file(
    file: File, links: Links, old: Fingerprint | None, warn: Warn, options: ReadOptions
) -> Document | None:
    """The file's document, or None, without parsing, if the stored `old` is up to date.

    Raises:
        OSError: the file cannot be read.
        InputError: it is too large, or not valid in its format.
        MissingExtraError: its format needs an extra that is not installed.
    """
    data = read_bytes(file.path, _LIMITS.get(file.format, FILE_LIMIT))
    encoding = options.encoding
    stated = encoding.encode() if encoding and not is_utf8(data) else b""
    hashed = digest(data, stated, options.fingerprint)

    def version(targets: Iterable[str]) -> _FileVersion:
        return _FileVersion(hashed, {target: links.resolve(target, file) for target in targets})

    before = _stored_version(old, file)
    if before and before == version(before.links):
        return None
    read = load_reader(file.format).read
    outline: Outline = (
        read(data, encoding, file.source) if file.format == "code" else read(data, encoding)
    )
    for warning in outline.warnings:
        warn(warning)
    return _document(file, outline, version(local_links(outline.links)), warn, options.fields)


def _stored_version(old: Fingerprint | None, file: File) -> _FileVersion | None:
    if old is None or (old.doc_id, old.source) != (file.name, file.source):
        return None
    try:
        return msgspec.json.decode(old.fingerprint, type=_FileVersion)
    except msgspec.DecodeError:
        return None


def _document(
    file: File, outline: Outline, version: _FileVersion, warn: Warn, selection: FieldSelection
) -> Document:
    fields = with_known_names(selection.without_excluded(as_json(outline.fields)), _KNOWN)
    facts = take_facts(fields, DOCUMENT_DATES, warn, links=filter(None, version.links.values()))
    title = fields.get("title") or fields.get("subject") or _title(outline)
    if not title and outline.parts and not _own_headings(outline):
        # With no title and no heading, the file name is the only description.
        title = PurePosixPath(file.name).stem.replace("_", " ").replace("-", " ")
    title = " ".join(str(title).split())[:TITLE_LIMIT]
    described = describe([*file_names(file.source), title], fields, outline, selection)
    fields.pop("title", None)
    return Document(
        file.name,
        (*described.passages, *build_tree(outline)),
        title=title,
        facts=tuple(facts),
        metadata=fields,
        source=file.source,
        path=tuple(filter(None, file.name.split("/"))),
        origin=file.origin,
        fingerprint=msgspec.json.encode(version).decode(),
        aliases=tuple(described.aliases),
        keywords=tuple(described.keywords),
    )


def _own_headings(outline: Outline) -> list[Heading]:
    headings = [part for part in outline.parts if isinstance(part, Heading)]
    return headings[: len(headings) - outline.added_headings]


def _title(outline: Outline) -> str:
    """The single top-level heading, unless the file states a different title."""
    headings = _own_headings(outline)
    if not headings or any(other.level <= headings[0].level for other in headings[1:]):
        return outline.title
    # A page's stated title is often its heading with the name of the site added.
    lead = headings[0].title
    return lead if not outline.title or lead in outline.title else outline.title
