"""The BM25 constants and formulas, shared by every ranking in the project.

A text's score is the sum, over the query's terms, of `term_weight` times `term_score`. The SQL
backends spell `term_score` in their own dialects, from these constants.
"""

import math
from collections.abc import Mapping, Sequence

from .languages import ENGLISH
from .terms import language_of

K1, B = 1.2, 0.75
"""The usual values. FTS5, which ranks a SQLite index of format 1, has them built in."""
SCALE = 2.0**36
"""A store scales each term's score and rounds it up to a whole number. Those add up exactly in any
order, so neither the backend nor its plan can change a score or break a tie."""


def term_weight(holding: int, total: int) -> float:
    """The inverse document frequency of a term found in `holding` of `total` texts. Always > 0."""
    return math.log(1 + (total - holding + 0.5) / (holding + 0.5))


def fts5_term_weight(holding: int, total: int) -> float:
    """`term_weight` as FTS5 computes it: almost 0 for a term in half the texts or more."""
    weight = math.log((total - holding + 0.5) / (holding + 0.5))
    return weight if weight > 0 else 1e-6


def query_weights(terms: Sequence[str], holding: Mapping[str, int], total: int) -> dict[str, float]:
    """The weight in a store's search of each term that occurs. A repeated term counts each time.

    `holding` has the number of passages that contain each term, out of `total`. A word's terms
    in several languages, in the order of `search_terms`, share one weight. Otherwise the word would
    seem rare in the language with the fewest documents, and those would always come first.
    """
    words: list[set[str]] = []
    repeats = dict.fromkeys(terms, 0)
    for term in terms:
        if not words or language_of(term) == ENGLISH:
            words.append(set())
        words[-1].add(term)
        repeats[term] += 1
    shared = {term: sum(holding.get(one, 0) for one in word) for word in words for term in word}
    return {
        term: times * fts5_term_weight(min(shared[term], total), total)
        for term, times in repeats.items()
        if holding.get(term)
    }


def term_score(count: int, relative_length: float, weight: float = 1.0) -> float:
    """The score for `count` occurrences in a text that is `relative_length` times the mean."""
    return weight * count * (K1 + 1) / (count + K1 * (1 - B + B * relative_length))
