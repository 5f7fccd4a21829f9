"""The BM25 constants and formulas, shared by every ranking in the project.

A text's score is the sum, over the query's terms, of `term_weight` times `term_score`. The SQL
backends spell `term_score` in their own dialects, from these constants.
"""

import math

K1, B = 1.2, 0.75
"""The usual values. SQLite's FTS5 has them built in, so others would make the backends disagree."""


def term_weight(holding: int, total: int) -> float:
    """The inverse document frequency of a term found in `holding` of `total` texts. Always > 0."""
    return math.log(1 + (total - holding + 0.5) / (holding + 0.5))


def fts5_term_weight(holding: int, total: int) -> float:
    """`term_weight` as FTS5 computes it: almost 0 for a term in half the texts or more."""
    weight = math.log((total - holding + 0.5) / (holding + 0.5))
    return weight if weight > 0 else 1e-6


def term_score(count: int, relative_length: float, weight: float = 1.0) -> float:
    """The score for `count` occurrences in a text that is `relative_length` times the mean."""
    return weight * count * (K1 + 1) / (count + K1 * (1 - B + B * relative_length))
