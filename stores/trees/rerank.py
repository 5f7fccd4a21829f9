"""Reranks the top passages for a question by where its words appear.

The index knows which words a passage has, but not where. A passage that answers tends to have the
question's words side by side, in one sentence or table row, or in the heading right above it.
"""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from frameweave.frames import QueryTerm

from ..model.languages import ENGLISH
from ..model.terms import MAX_QUERY_LENGTH, query_terms, query_words, term_of, terms

# Words that shape a question in English without naming its subject.
_FILLERS = """able across actually after again all allow already always another anyone anything
    around available avoid back bad because become before best better between big both bring cause
    come correct describe difference different done down during each easy either else enough even
    ever every everything exactly example exist explain far few find first get give go good got
    happen help instead keep kind know let like little long look lot made make many mean more most
    much myself need never new next nothing now off often once one only other out over own people
    please possible put quick really right same say see several show simple since single someone
    something still sure take tell thing think through time try two under until up use usually via
    want way well without work wrong yet handle support"""
FILLER_TERMS = frozenset(terms(_FILLERS))
FILLER_WEIGHT = 0.3

SENTENCE_WEIGHT = 0.4
HEADING_WEIGHT = 0.2
DEFINITION_WEIGHT = 1.0
SAME_HEADING_WEIGHT = 0.75
"""For a heading that has the words of the question and no others."""
WORDING_BONUS = 0.5
"""For each two words that follow each other as in the question, also with a stop word."""

_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|[\u3002\uff01\uff1f]|\n\n|\n(?= {0,8}(?:[|*+-]|\d+\.))")
_ARTICLES = frozenset(("a", "an", "the"))
_DEFINING = [
    terms(verb) for verb in ("is a", "is an", "is the", "is like", "are", "means", "refers to")
]
_CODE_LIKE = re.compile(r"_|\w(?:\.|::)\w|^--\w|^[-+*/%<>=~:&|^@]{2,}$")


class PassageText(NamedTuple):
    """A passage, the heading right above it, and the question's terms in any title above it."""

    text: str
    heading: str
    in_titles: frozenset[str]


def split_sentences(text: str) -> list[str]:
    """Split text into one or more sentences. A table row or a list item counts as a sentence."""
    return _SENTENCE_END.split(text[:MAX_QUERY_LENGTH])


def in_language(words: Iterable[QueryTerm], query: str, language: str) -> list[QueryTerm]:
    """Return those of a query's `words` that are not stop words in `language`."""
    if language == ENGLISH:
        return list(words)
    stop_words = set(query_words(query)).difference(query_words(query, language))
    return [word for word in words if word.word not in stop_words]


class Reranker:
    """Scores the passages of one language for one question, whose `words` have their IDF."""

    def __init__(self, query: str, words: Iterable[QueryTerm], language: str) -> None:
        self._language = language
        self._weights = {term_of(word.word, language): word.weight for word in words}
        self._words = terms(query, language)
        # An article says nothing: "a path" is no nearer to the question than "paths".
        self._pairs = {p for p in pairwise(self._words) if _ARTICLES.isdisjoint(p)}
        self._phrases = set(pairwise(query_terms(query, language)))
        self._subject = _to_define(self._words)
        self._literals = _literals(query)

    def phrases_in(self, passage: PassageText) -> Counter[tuple[str, str]]:
        """Count the question's adjacent word pairs in the passage, ignoring stop words in both."""
        text = passage.text[:MAX_QUERY_LENGTH]
        words = query_terms(text, self._language) if self._phrases else []
        return Counter(filter(self._phrases.__contains__, pairwise(words)))

    def literals_in(self, passage: PassageText) -> list[str]:
        """Return the question's code-like words that appear verbatim in the text or heading."""
        return [x for x in self._literals if x in passage.text or x in passage.heading]

    def bonus(self, passage: PassageText) -> float:
        """Return the amount to add to the passage's BM25 score. It is never negative."""
        sentences = [terms(sentence, self._language) for sentence in split_sentences(passage.text)]
        heading = terms(passage.heading, self._language)
        in_heading = self._weigh(passage.in_titles.intersection(heading))
        in_sentence = max(self._weigh(passage.in_titles.union(words)) for words in sentences)
        pairs = {pair for words in (heading, *sentences) for pair in pairwise(words)}
        bonus = HEADING_WEIGHT * in_heading + SENTENCE_WEIGHT * in_sentence
        bonus += WORDING_BONUS * len(pairs & self._pairs)
        if set(self._weights) <= set(_without_article(heading)) <= set(self._words):
            bonus += SAME_HEADING_WEIGHT * in_heading
        if self._subject and any(_defines(words, self._subject) for words in sentences):
            bonus += DEFINITION_WEIGHT * self._weigh(self._subject)
        return bonus

    def _weigh(self, found: Iterable[str]) -> float:
        # A fixed order gives the same sum, and so the same ties, in every process.
        held = sorted(self._weights.keys() & found)
        return sum(self._weights[t] * (FILLER_WEIGHT if t in FILLER_TERMS else 1) for t in held)


def _to_define(words: list[str]) -> list[str]:
    """The terms of X in "what is X?", or none."""
    if words[:1] != ["what"]:
        return []
    # In "what's", the verb has gone with the apostrophe.
    return _without_article(words[2:] if words[1:2] in (["is"], ["are"]) else words[1:])


def _defines(sentence: list[str], subject: list[str]) -> bool:
    words, size = _without_article(sentence), len(subject)
    return words[:size] == subject and any(words[size : size + len(v)] == v for v in _DEFINING)


def _without_article(words: list[str]) -> list[str]:
    return words if _ARTICLES.isdisjoint(words[:1]) else words[1:]


def _literals(query: str) -> list[str]:
    """What the index splits up or drops: `max_queue`, `os.path`, `--check`, `:=`."""
    words = (word.strip("`'\"?,.;()") for word in query.split())
    return sorted({word for word in words if len(word) > 1 and _CODE_LIKE.search(word)})
