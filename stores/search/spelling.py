"""Suggests a spelling for the words of a query that no passage in scope has.

The vocabulary holds stems, from every scope. So it only says where to look: a suggestion is always
a word that was read in a passage in scope.
"""

import asyncio
import re
from collections import Counter
from collections.abc import Iterable

from rapidfuzz.distance.OSA import distance

from ..backends.protocol import Snapshot, VocabularyReader
from ..backends.where import Terms, all_of
from ..filters import TextFilter
from ..model.results import Hit
from ..model.terms import camel_case_names, language_of, plain_words, query_words, tag_of, term_of
from .resolver import Resolver

CHECKED_WORDS = 32
"""Only the first so many words of a query are checked."""
SHORTEST_WORD = 4
LONG_WORD = 7
"""From this length, a word may have two slips."""
TERMS_TRIED = 8
PASSAGES_READ = 16

# Latin, Greek, Cyrillic, Armenian, Hebrew and Arabic, as terms have them: in lower case.
_ALPHABETS = [
    "".join(map(chr, range(ord(first), ord(last) + 1)))
    for first, last in (
        "az",
        "\u03b1\u03c9",
        "\u0430\u045f",
        "\u0561\u0586",
        "\u05d0\u05ea",
        "\u0621\u064a",
    )
]
_WORD = re.compile(r"\b[^\W\d_]+\b")


async def suggest(snapshot: Snapshot, resolver: Resolver, query: str) -> str | None:
    """Implement `Store.suggest`."""
    if not isinstance(snapshot, VocabularyReader):
        return None
    scope, languages = await resolver.scope(), await resolver.languages()
    telling = set.intersection(*(set(query_words(query, code)) for code in languages))
    fixes: dict[str, str] = {}
    for written in list(dict.fromkeys(_WORD.findall(query)))[:CHECKED_WORDS]:
        word = "".join(plain_words(written)[:1])
        if len(word) < SHORTEST_WORD or word not in telling:
            continue
        if await snapshot.select(await resolver.narrow(scope, [TextFilter(word)]), 1):
            continue
        vocabulary = await snapshot.vocabulary(
            {tag_of(code) + prefix for code in languages for prefix in _prefixes(word)}
        )
        keys: list[list[int]] = []
        for term in await asyncio.to_thread(_near_terms, word, vocabulary):
            if rows := await snapshot.select(all_of(scope, Terms((term,))), PASSAGES_READ):
                keys.append([row.key for row in rows])
            if len(keys) == TERMS_TRIED:
                break
        hits = await snapshot.hits(set().union(*keys))
        if fix := await asyncio.to_thread(_nearest_word, word, hits.values()):
            fixes[written] = fix
    return _WORD.sub(lambda word: fixes.get(word[0], word[0]), query) if fixes else None


def _slips(word: str) -> int:
    return 1 if len(word) < LONG_WORD else 2


def _prefixes(word: str) -> set[str]:
    """How the word starts, also if its first letter is a slip: extra, swapped, wrong or missing."""
    letters = next((each for each in _ALPHABETS if word[1] in each), "")
    others = {letter + rest for letter in letters for rest in (word[1:3], word[:2])}
    return {word[0], word[1:3], word[1] + word[0], *others}


def _near_terms(word: str, vocabulary: Iterable[str]) -> list[str]:
    """The terms that could be the stem of what was meant, the likeliest first."""
    slips = _slips(word)
    near = []
    for term in vocabulary:
        tag = tag_of(language := language_of(term))
        stem, own = term.removeprefix(tag), term_of(word, language).removeprefix(tag)
        by_stem = distance(stem, own, score_cutoff=slips)
        # A slip near the end can make the stemmer cut the word in another place.
        by_start = distance(stem, word[: len(stem)], score_cutoff=slips)
        if by_stem <= slips or (by_start <= slips and len(stem) > len(word) / 2):
            near.append((min(by_stem, by_start + 1), -len(stem), term))
    return [term for *_, term in sorted(near)]


def _cased(word: str) -> str:
    """A camelCase name keeps its capitals, which tell its parts. Other words lose them."""
    return word if camel_case_names(word) else word.lower()


def _nearest_word(word: str, hits: Iterable[Hit]) -> str | None:
    """Of equally near words, the one in the most passages."""
    texts = ("\n".join((hit.title, *hit.path, hit.text)) for hit in hits)
    passages = Counter(found for text in texts for found in set(map(_cased, _WORD.findall(text))))
    near = [
        (apart, -count, found)
        for found, count in passages.items()
        if 0 < (apart := distance(word, "".join(plain_words(found)))) <= _slips(word)
    ]
    return min(near)[2] if near else None
