"""Splitting a text into sentences that can be quoted, and checking a model's quotes against it."""

import re
from collections.abc import Iterable, Iterator, Mapping

SHORTEST_SENTENCE = 16

# Captures each character but spacing, and the marks with which a block quote's lines begin.
_CHARACTER = re.compile(r"\n[ \t>]*|(\S)")
# A blank line, or the start of a list item, a table row or a record.
_BLOCK_END = re.compile(r"\n\s*\n|\n(?=[ \t]*(?:[-*+] |\d{1,3}[.)] |[|{]))")
_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\b[DM]r)(?<!\bMrs)(?<!\be\.g)(?<!\bi\.e)[.!?][\"'\u201d\u2019)\]*_]*+"
    r"\s++(?![a-z])|[\u3002\uff01\uff1f][\u201d\u300d]?"
)


def sentences(text: str) -> list[str]:
    """Split `text` into sentences, each an exact, non-blank substring of it."""
    found = []
    for block in _BLOCK_END.split(text):
        start = 0
        for end in _SENTENCE_END.finditer(block):
            if len(block[start : end.end()].encode()) >= SHORTEST_SENTENCE:
                found.append(block[start : end.end()])
                start = end.end()
        found.append(block[start:])
    return [sentence for sentence in map(str.strip, found) if sentence]


def as_written(quote: str, text: str) -> str:
    """Return the part of `text` that differs from `quote` only in layout, or else `quote` itself.

    Models undo line wrapping as they copy. A break becomes a space or, in Chinese and after a
    hyphen, nothing at all, so the two are compared with no spacing.
    """
    if quote in text:
        return quote
    places = [match.start() for match in _CHARACTER.finditer(text) if match[1]]
    wanted = "".join(_CHARACTER.findall(quote))
    start = "".join(text[place] for place in places).find(wanted)
    if start < 0 or not wanted:
        return quote
    return text[places[start] : places[start + len(wanted) - 1] + 1]


def misquotes(
    quotes: Iterable[tuple[str, str]], texts: Mapping[str, str], *, kind: str
) -> Iterator[str]:
    """Yield a message for each `(id, quote)` that is not an exact, non-empty part of `texts[id]`.

    `kind` is what the messages call the thing that holds a quote.
    """
    for number, (source_id, quote) in enumerate(quotes, 1):
        if source_id not in texts:
            yield f"{kind} {number} cites {source_id[:40]!r}, which is not in the evidence"
        elif not quote.strip():
            yield f"the quote of {kind} {number} is empty"
        elif quote not in texts[source_id]:
            yield f"the quote of {kind} {number} is not an exact part of {source_id!r}"
