"""A document as flat, checked rows, ready for any backend to write."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from frameweave.frames import InputError, WrongTypeError

from ..model.documents import Document, Fact, Passage, Section, place_passages
from ..model.terms import terms

MAX_PASSAGE_LENGTH = 100_000
MAX_TREE_DEPTH = 64
MAX_METADATA_BYTES = 1_000_000
MAX_ALIASES_LENGTH = 2000
"""The most characters in all of a document's aliases, which are indexed with each passage."""
TITLE_REPEATS = 2
"""Text search counts each term of the titles this often, also towards the passage's length."""


class BranchRow(Struct, frozen=True):
    """A node that has children. The root and the folders are shared between documents.

    `position` is the place in its document's reading order, and 0 for a document or folder.
    `length` counts the terms in the text of the passages directly under it.
    """

    node_id: str
    parent_id: str | None
    kind: str
    path: tuple[str, ...]
    position: int
    summary: str
    length: int


class PassageRow(Struct, frozen=True):
    """A passage and its terms.

    `titles` are those of its headings and its document's title and aliases. `body` are those of
    its text and, in a first passage, of its document's keywords.
    """

    node_id: str
    parent_id: str
    position: int
    passage: Passage
    titles: list[str]
    body: list[str]
    embedding_text: str


class DocumentRows(Struct, frozen=True):
    """`branches` has parents before children, and only those with a passage below.

    `metadata` is JSON. `fields` has each name with each value that a filter can compare; None
    stands for a value that only exists.
    """

    document: Document
    branches: list[BranchRow]
    passages: list[PassageRow]
    metadata: str
    fields: list[tuple[str, str | float | None]]


def check_document(document: Document) -> None:
    """Raise `InputError` if the document cannot be stored, `WrongTypeError` if it is not one."""
    if not isinstance(document, Document):
        raise WrongTypeError(f"expected a Document, not {type(document).__name__}")
    try:
        _check_children(document)
        _check_types(document)
        if len(msgspec.json.encode(dict(document.metadata))) > MAX_METADATA_BYTES:
            raise ValueError(f"its metadata is over the limit of {MAX_METADATA_BYTES:,} bytes")
    except UnicodeEncodeError:
        problem = "it holds half a surrogate pair, which is not Unicode text"
    except (ValueError, TypeError, OverflowError, RecursionError, msgspec.MsgspecError) as error:
        problem = str(error)
    else:
        return
    raise InputError(f"document {document.doc_id!r} cannot be stored: {problem}")


def _check_children(document: Document) -> None:
    pending = [(document.children, len(document.path))]
    while pending:
        children, depth = pending.pop()
        if depth > MAX_TREE_DEPTH:
            raise ValueError(f"its folders and sections nest more than {MAX_TREE_DEPTH} deep")
        for child in children:
            if isinstance(child, Section):
                _check_text(title=child.title, summary=child.summary)
                pending.append((child.children, depth + 1))
            elif isinstance(child, Passage):
                _check_passage(child)
            else:
                raise TypeError(f"a child must be a Section or Passage, not {type(child).__name__}")


def _check_passage(passage: Passage) -> None:
    _check_text(text=passage.text)
    if len(passage.text) > MAX_PASSAGE_LENGTH:
        raise ValueError(f"a passage is over the limit of {MAX_PASSAGE_LENGTH:,} characters")
    for number in (passage.start_line, passage.end_line, passage.page):
        if number is not None and not (isinstance(number, int) and 1 <= number < 2**31):
            raise ValueError(f"lines and pages are whole numbers from 1, not {number!r}")


def _check_types(document: Document) -> None:
    names = ("doc_id", "title", "summary", "source", "tree_id", "origin", "fingerprint")
    _check_text(**{name: getattr(document, name) for name in names})
    for name in ("path", "aliases", "keywords"):
        if not isinstance(texts := getattr(document, name), tuple | list):
            kind = "one string" if isinstance(texts, str) else type(texts).__name__
            raise TypeError(f"{name} must be a tuple of names, not {kind}")
        for text in texts:
            _check_text(**{name: text})
    if sum(map(len, document.aliases)) > MAX_ALIASES_LENGTH:
        raise ValueError(f"its aliases are over the limit of {MAX_ALIASES_LENGTH:,} characters")
    if not isinstance(document.metadata, Mapping):
        raise TypeError(f"metadata must be a mapping, not {type(document.metadata).__name__}")
    for fact in document.facts:
        if not isinstance(fact, Fact):
            raise TypeError(f"facts must be Fact values, not {type(fact).__name__}")
        _check_text(relation=fact.relation, entity="" if fact.entity is None else fact.entity)


def _check_text(**texts: object) -> None:
    for name, text in texts.items():
        if not isinstance(text, str):
            raise TypeError(f"{name} must be text, not {type(text).__name__}")
        text.encode()


def to_rows(document: Document) -> DocumentRows:
    """Flatten a document and extract its terms. Raises as `check_document` does."""
    check_document(document)
    folders = len(document.path)
    summaries = dict(_summaries(document))
    places: dict[str, tuple[str | None, tuple[str, ...]]] = {}
    lengths: dict[str, int] = {}
    passages: list[PassageRow] = []
    aliases = _alias_terms(document)
    for placed in place_passages(document):
        path, parent_id = tuple(placed.path), placed.ancestors[-1]
        if parent_id not in places:
            for depth, node_id in enumerate(placed.ancestors):
                above = placed.ancestors[depth - 1] if depth else None
                places.setdefault(node_id, (above, path[:depth]))
        titles = _titles(document.title, path[folders:])
        # A record with only a title has it as its text too, and must not count double.
        body = [] if placed.passage.text == titles else terms(placed.passage.text)
        if not passages:
            body += terms("\n".join(document.keywords))
        lengths[parent_id] = lengths.get(parent_id, 0) + len(body)
        passages.append(
            PassageRow(
                placed.node_id,
                parent_id,
                _position(placed.node_id),
                placed.passage,
                terms(titles) + aliases,
                body,
                embedding_text(document.title, path[folders:], placed.passage.text),
            )
        )
    branches = [
        BranchRow(
            node_id,
            parent_id,
            _kind(len(path), folders),
            path,
            _position(node_id),
            summaries.get(node_id, ""),
            lengths.get(node_id, 0),
        )
        for node_id, (parent_id, path) in places.items()
    ]
    metadata = msgspec.json.encode(dict(document.metadata))
    fields = list(dict.fromkeys(_fields(msgspec.json.decode(metadata))))
    return DocumentRows(document, branches, passages, metadata.decode(), fields)


def embedding_text(title: str, headings: tuple[str, ...], text: str) -> str:
    """Return the text to embed for a passage: its titles, then its own text."""
    titles = _titles(title, headings)
    return text if text == titles else f"{titles}\n{text}".strip()


def _titles(title: str, headings: tuple[str, ...]) -> str:
    """What is searched along with a passage. A first heading often repeats the title."""
    return "\n".join(dict.fromkeys(filter(None, (title, *headings))))


def _alias_terms(document: Document) -> list[str]:
    """Each term once, and none of the title's: a file's name often repeats its title."""
    in_title = set(terms(document.title))
    return [t for t in dict.fromkeys(terms("\n".join(document.aliases))) if t not in in_title]


def _kind(depth: int, document_depth: int) -> str:
    if depth < document_depth:
        return "folder" if depth else "root"
    return "document" if depth == document_depth else "section"


def _position(node_id: str) -> int:
    return 0 if node_id.endswith("/") else int(node_id.rpartition("#")[2])


def _summaries(document: Document) -> Iterator[tuple[str, str]]:
    """Each summary with its node's id, numbered as `place_passages` does."""
    pending: list[Document | Section | Passage] = [document]
    number = 0
    while pending:
        node = pending.pop()
        if not isinstance(node, Passage):
            yield f"{document.doc_id}#{number}", node.summary
            pending += reversed(node.children)
        number += 1


def _fields(metadata: dict[str, Any]) -> Iterator[tuple[str, str | float | None]]:
    for name, value in metadata.items():
        items = value if isinstance(value, list) else [value]
        scalars = [item for item in items if isinstance(item, str | int | float)]
        yield from ((name, _comparable(item)) for item in scalars)
        if not scalars and value is not None:
            yield name, None


def _comparable(value: str | float) -> str | float:
    """Databases have 64-bit integers, so convert a larger one to a finite float."""
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return float(max(min(value, 10**308), -(10**308)))
    return value
