"""What a file is found by besides its text: its name, and the fields that describe it."""

from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from ...backends.rows import MAX_ALIASES_LENGTH
from ...model.documents import Passage
from ..readers.headers import field_lines
from ..structure.outline import Block, Outline
from ..structure.selection import FieldSelection, leaves
from ..structure.splitting import split

_DESCRIPTIONS = frozenset(("description", "summary", "subtitle", "abstract", "excerpt"))
_ALIASES = frozenset(("aliases", "alias"))
_KEYWORDS = frozenset(("tags", "tag", "keywords", "categories", "category", "author", "authors"))
_NAMED_BY_FOLDER = frozenset(("index", "_index", "readme"))


class Described(NamedTuple):
    """Passages to put before a file's own, and its aliases and keywords."""

    passages: list[Passage]
    aliases: list[str]
    keywords: list[str]


def describe(
    names: list[str], fields: Mapping[str, Any], outline: Outline, selection: FieldSelection
) -> Described:
    """Sort the searched fields by how they count. A description with lines to cite is a passage.

    `names` are the file's own, which become its first aliases.
    """
    found = Described([], [*filter(None, names)], [*outline.keywords])
    for name, values in leaves(fields):
        usual, texts = name.partition(".")[0].lower(), list(map(str, values))
        if not selection.is_searched(name):
            continue
        if usual in _ALIASES:
            # Hugo's aliases are a page's old addresses.
            for alias in (text for text in texts if not text.startswith(("/", "../"))):
                fits = sum(map(len, found.aliases)) + len(alias) <= MAX_ALIASES_LENGTH
                (found.aliases if fits else found.keywords).append(alias)
        elif name.lower() in _DESCRIPTIONS and (block := field_lines(outline.lines, name)):
            if not _is_repeated(texts[0], outline, block):
                found.passages.extend(_passages(outline, block))
        elif usual in _KEYWORDS | _DESCRIPTIONS or selection.is_narrowed:
            found.keywords.extend(texts)
    return found


def file_names(source: str) -> list[str]:
    """A file's name without its extension and, for a folder's front page, the folder's name."""
    path = PurePosixPath(source)
    is_front_page = path.stem.lower() in _NAMED_BY_FOLDER and path.parent.name
    return [path.parent.name, path.stem] if is_front_page else [path.stem]


def _is_repeated(description: str, outline: Outline, block: Block) -> bool:
    """A description is often the page's first sentence."""
    body = outline.parts[0].start if outline.parts else len(outline.lines)
    opening = " ".join(outline.lines[max(body, block.stop) :][:20])
    return " ".join(description.split()) in " ".join(opening.split())


def _passages(outline: Outline, block: Block) -> Iterator[Passage]:
    for piece in split(outline.lines, [block]):
        yield Passage(piece.text, outline.number(piece.start), outline.last_number(piece.stop - 1))
