"""Ranks first the passages that have a query's identifiers and quoted phrases as they are written.

The index holds no positions. It finds the passages that have all the words of a literal, and the
best of those are read until enough have the literal itself. So this works on any backend.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..backends.protocol import PassageReader, Scored
from ..backends.where import AnyOf, Terms, Where, all_of
from ..filters import TextFilter
from ..model.results import Hit
from ..model.terms import (
    name_terms,
    part_terms,
    plain_words,
    required_terms,
    search_terms,
    word_terms,
)
from .resolver import Resolver
from .threads import off_loop

MAX_LITERALS = 8
BONUS_PER_TERM = 100
"""More than BM25 can give for one term, in a store of any size."""
READ_AT_ONCE = 256

_QUOTED = re.compile(r'["“„«「]([^"“”„«»「」]+)["“”»」]')
_NAME = re.compile(r"\w+(?:(?:::|[-./:@])\w+)*", re.ASCII)
_IDENTIFIER = re.compile(
    r"""[a-zA-Z0-9]_+[a-zA-Z0-9] | :: | \w\w\.\w\w  # snake_case, std::io, os.path
    | ^[a-z]{2,}[A-Z]                               # camelCase
    | [a-zA-Z]-?[0-9] | [0-9][-./:][0-9]            # E0502, CVE-2021-44228, 3.11.2
    """,
    re.VERBOSE,
)
_CAMEL_CASE = re.compile(r"[a-z][A-Z]")
_VERSION = re.compile(r"v?([0-9]+(?:\.[0-9]+)+)")
_SENTENCE_END = re.compile(r"[.!?]\s|\n\s*\n")


class Literal(NamedTuple):
    """An identifier or a phrase: the ways to write it, and a test of whether a text has it."""

    spellings: tuple[str, ...]
    is_in: Callable[[str], object]


def find_literals(query: str) -> list[Literal]:
    """Return the first `MAX_LITERALS` distinct phrases and identifiers of the query."""
    # Quotes around one word are emphasis, or a way to speak of it.
    phrases = [text for text in _QUOTED.findall(query) if len(plain_words(text)) > 1]
    names = [
        name.lower()
        for name in _NAME.findall(query)
        # Among other words, a name such as JavaScript is just one more word.
        if _IDENTIFIER.search(name) or (name == query.strip() and _CAMEL_CASE.search(name))
    ]
    found = [(_phrase, text) for text in phrases] + [(_identifier, name) for name in names]
    return [make(text) for make, text in list(dict.fromkeys(found))[:MAX_LITERALS]]


def _identifier(name: str) -> Literal:
    """It must not be part of a longer one, as 3.11.2 is of 3.11.20 and of 1.3.11.2."""
    version = _VERSION.fullmatch(name)
    spellings = (version[1], f"v{version[1]}") if version else (name,)
    either = "|".join(map(re.escape, spellings))
    pattern = rf"(?<!\w)(?<![0-9]\.(?=[0-9]))(?:{either})(?!\w|(?<=[0-9])\.[0-9])"
    return Literal(spellings, re.compile(pattern, re.ASCII | re.IGNORECASE).search)


def _phrase(text: str) -> Literal:
    wanted = _spelled_out(text)
    return Literal((text,), lambda passage: wanted in _spelled_out(passage))


def _spelled_out(text: str) -> str:
    """The words between spaces, with a stop between sentences, which a phrase does not cross."""
    sentences = (" ".join(plain_words(part)) for part in _SENTENCE_END.split(text))
    return f" {' . '.join(filter(None, sentences))} "


class TextRanker:
    """Ranks by BM25, plus a bonus for each literal that is more than any BM25 score.

    `held` has the number of literals in each passage that has been read.
    """

    def __init__(
        self, reader: PassageReader, resolver: Resolver, query: str, languages: Sequence[str]
    ) -> None:
        self.held: dict[int, int] = {}
        self._reader = reader
        self._resolver = resolver
        self._literals = find_literals(query)
        self._names = name_terms([query])
        terms = search_terms(query, languages)
        self._terms = [*terms, *self._names]
        self._terms += [term for term in part_terms(query, languages) if term not in terms]
        for literal in self._literals:
            # A phrase of stop words has to be found too.
            text = literal.spellings[0]
            if any(set(required_terms(text, code)).isdisjoint(self._terms) for code in languages):
                words = dict.fromkeys(plain_words(text))
                self._terms += [term for word in words for term in word_terms(word, languages)]

    async def rank(self, where: Where, limit: int) -> list[Scored]:
        """Return the best `limit` passages in `where`. No score depends on `where`."""
        ranked = await self._reader.rank_text(self._terms, where, limit)
        if not self._literals:
            return ranked
        bonus = BONUS_PER_TERM * len(self._terms)
        rows = {row.key: row for row in (*ranked, *await self._holders(where, limit))}.values()
        scored = [row._replace(score=row.score + bonus * self.held.get(row.key, 0)) for row in rows]
        return sorted(scored, key=lambda row: (-row.score, row.key))[:limit]

    async def _holders(self, where: Where, limit: int) -> list[Scored]:
        """All the passages with a literal, or at least the best `limit` that have every one."""
        spellings = (TextFilter(text) for literal in self._literals for text in literal.spellings)
        likely = AnyOf(tuple([await self._resolver.resolve(each, where) for each in spellings]))
        if self._names:
            # A document that has the whole query as an alias. Hits do not carry aliases.
            named = await self._reader.select(Terms(tuple(self._names)))
            self.held |= {row.key: len(self._literals) for row in named}
        holders: list[Scored] = []
        start, depth, complete = 0, 2 * limit, 0
        while True:
            rows = await self._reader.rank_text(self._terms, all_of(where, likely), depth)
            for at in range(start, len(rows), READ_AT_ONCE):
                await self._read(batch := rows[at : at + READ_AT_ONCE])
                holders += [row for row in batch if self.held[row.key]]
                complete += sum(self.held[row.key] == len(self._literals) for row in batch)
                if complete >= limit:
                    return holders
            if len(rows) < depth:
                return holders
            start, depth = depth, depth * 16

    async def _read(self, rows: list[Scored]) -> None:
        hits = await self._reader.hits([row.key for row in rows if row.key not in self.held])
        self.held |= await off_loop(self._count, hits)

    def _count(self, hits: dict[int, Hit]) -> dict[int, int]:
        texts = ((key, "\n\n".join(_texts(hit))) for key, hit in hits.items())
        return {key: sum(bool(each.is_in(text)) for each in self._literals) for key, text in texts}


def _texts(hit: Hit) -> Iterator[str]:
    """A record is also found by its id and its fields."""
    yield from (hit.text, hit.title, *hit.path, hit.doc_id)
    yield from map(str, hit.metadata.values())
