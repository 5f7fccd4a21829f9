"""A document as flat, checked rows, ready for any backend to write."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from frameweave.frames import InputError, WrongTypeError

from ..model.detection import detect_language
from ..model.documents import Document, Fact, Passage, Section, folder_id
from ..model.languages import language_code
from ..model.terms import language_terms, name_terms, terms

MAX_PASSAGE_LENGTH = 100_000
MAX_TREE_DEPTH = 64
MAX_METADATA_BYTES = 1_000_000
MAX_ALIASES_LENGTH = 2000
"""The most characters in all of a document's aliases, which are indexed with each passage."""
TITLE_REPEATS = 2
"""Text search counts each term of the titles this often, also towards the passage's length."""
_NAME_REPEATS = 3
"""Enough that a whole name still counts in a long passage."""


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
    its text. A first passage also has the `name_terms` of the aliases, the keywords, and the
    `language_terms`.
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
        if document.language is not None:
            language_code(document.language)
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
                _check_text("title", child.title)
                _check_text("summary", child.summary)
                pending.append((child.children, depth + 1))
            elif isinstance(child, Passage):
                _check_passage(child)
            else:
                raise TypeError(f"a child must be a Section or Passage, not {type(child).__name__}")


def _check_passage(passage: Passage) -> None:
    _check_text("text", passage.text)
    if len(passage.text) > MAX_PASSAGE_LENGTH:
        raise ValueError(f"a passage is over the limit of {MAX_PASSAGE_LENGTH:,} characters")
    for number in (passage.start_line, passage.end_line, passage.page):
        if number is not None and not (isinstance(number, int) and 1 <= number < 2**31):
            raise ValueError(f"lines and pages are whole numbers from 1, not {number!r}")


def _check_types(document: Document) -> None:
    for name in ("doc_id", "title", "summary", "source", "tree_id", "origin", "fingerprint"):
        _check_text(name, getattr(document, name))
    for name in ("path", "aliases", "keywords"):
        if not isinstance(texts := getattr(document, name), tuple | list):
            kind = "one string" if isinstance(texts, str) else type(texts).__name__
            raise TypeError(f"{name} must be a tuple of names, not {kind}")
        for text in texts:
            _check_text(name, text)
    if sum(map(len, document.aliases)) > MAX_ALIASES_LENGTH:
        raise ValueError(f"its aliases are over the limit of {MAX_ALIASES_LENGTH:,} characters")
    if not isinstance(document.metadata, Mapping):
        raise TypeError(f"metadata must be a mapping, not {type(document.metadata).__name__}")
    for fact in document.facts:
        if not isinstance(fact, Fact):
            raise TypeError(f"facts must be Fact values, not {type(fact).__name__}")
        _check_text("relation", fact.relation)
        _check_text("entity", "" if fact.entity is None else fact.entity)


def _check_text(name: str, text: object) -> None:
    if not isinstance(text, str):
        raise TypeError(f"{name} must be text, not {type(text).__name__}")
    if not text.isascii():
        text.encode()


def to_rows(document: Document) -> DocumentRows:
    """Flatten a document and extract its terms. Raises as `check_document` does."""
    check_document(document)
    return flatten(document)


def flatten(document: Document) -> DocumentRows:
    """`to_rows` for a document that has passed `check_document`."""
    flat = _Flattener(document)
    metadata = msgspec.json.encode(dict(document.metadata))
    fields = list(dict.fromkeys(_fields(msgspec.json.decode(metadata))))
    return DocumentRows(document, flat.branches, flat.passages, metadata.decode(), fields)


class _Flattener:
    """Makes a document's rows in one walk, numbering its nodes as `place_passages` does."""

    def __init__(self, document: Document) -> None:
        self.branches: list[BranchRow] = []
        self.passages: list[PassageRow] = []
        self._document = document
        self._language = _language(document)
        self._aliases = _alias_terms(document, self._language)
        self._number = 0
        path, parent_id = tuple(document.path), None
        for depth in range(len(path)):
            node_id, kind = folder_id(path[:depth]), "folder" if depth else "root"
            self.branches.append(BranchRow(node_id, parent_id, kind, path[:depth], 0, "", 0))
            parent_id = node_id
        self._add_branch(document, parent_id, path)

    def _add_branch(
        self, node: Document | Section, parent_id: str | None, path: tuple[str, ...]
    ) -> None:
        document, position = self._document, self._number
        node_id = f"{document.doc_id}#{position}"
        titles = _titles(document.title, path[len(document.path) :])
        title_terms = terms(titles, self._language) + self._aliases
        place, before, length = len(self.branches), len(self.passages), 0
        for child in node.children:
            self._number += 1
            if isinstance(child, Section):
                self._add_branch(child, node_id, (*path, child.title))
            else:
                length += self._add_passage(child, node_id, titles, title_terms)
        if node is document and not self.passages:
            self._number += 1
            length += self._add_passage(Passage(""), node_id, titles, title_terms)
        if len(self.passages) > before:
            kind = "document" if node is document else "section"
            row = BranchRow(node_id, parent_id, kind, path, position, node.summary, length)
            self.branches.insert(place, row)

    def _add_passage(
        self, passage: Passage, parent_id: str, titles: str, title_terms: list[str]
    ) -> int:
        """Return the number of terms in its body."""
        # A record with only a title has it as its text too, and must not count double.
        body = [] if passage.text == titles else terms(passage.text, self._language)
        if not self.passages:
            body += _keyword_terms(self._document, self._language)
            body += language_terms(self._language)
            title_terms = title_terms + name_terms(self._document.aliases) * _NAME_REPEATS
        node_id, embedded = f"{self._document.doc_id}#{self._number}", _under(titles, passage.text)
        self.passages.append(
            PassageRow(node_id, parent_id, self._number, passage, title_terms, body, embedded)
        )
        return len(body)


def embedding_text(title: str, headings: tuple[str, ...], text: str) -> str:
    """Return the text to embed for a passage: its titles, then its own text."""
    return _under(_titles(title, headings), text)


def _under(titles: str, text: str) -> str:
    return text if text == titles else f"{titles}\n{text}".strip()


def _titles(title: str, headings: tuple[str, ...]) -> str:
    """What is searched along with a passage. A first heading often repeats the title."""
    return "\n".join(dict.fromkeys(filter(None, (title, *headings))))


def _language(document: Document) -> str:
    if document.language is not None:
        return language_code(document.language)
    texts, pending = [document.title], [*document.children]
    for node in pending:
        if isinstance(node, Section):
            pending += node.children
        else:
            texts.append(node.text)
    return detect_language(texts)


def _alias_terms(document: Document, language: str) -> list[str]:
    """Each term once, and none of the title's: a file's name often repeats its title."""
    known = set(terms(document.title, language)) if document.aliases else ()
    found = terms("\n".join(document.aliases), language)
    return [term for term in dict.fromkeys(found) if term not in known]


def _keyword_terms(document: Document, language: str) -> Iterator[str]:
    """An id or an address often holds a copy of the title, which must not count again."""
    title = set(terms(document.title, language)) if document.keywords else set()
    for keyword in document.keywords:
        found = terms(keyword, language)
        yield from (t for t in found if t not in title) if title.issubset(found) else found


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
