"""Ranks a whole tree for one question, so that each step of a walk is only a look-up.

A passage is scored by its own words and by those of its section: a question's words are often
spread over the passages under one heading. Every statistic comes from the passages in scope.
"""

import asyncio
import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from frameweave.frames.trees import QueryTerm

from .analysis import query_words, term_of
from .backend import Posting, Snapshot, Totals
from .vectors import Vector
from .where import Keys, Where

RANKED_PASSAGES = 5000
"""A branch with none of the best so many passages below it counts as not matching."""

K1, B = 1.2, 0.75
TITLE_WEIGHT = 2
SECTION_SHARE = 0.5
VECTOR_SHARE = 0.5


@dataclass(slots=True)
class Match:
    """What one passage has of the question."""

    key: int
    score: float = 0.0
    matched: tuple[str, ...] = ()
    in_titles: tuple[str, ...] = ()
    in_section: tuple[str, ...] = ()
    similarity: float | None = None


@dataclass(slots=True)
class Ranking:
    """`best` has the best passage at or below each node; `children` has them best first."""

    terms: tuple[QueryTerm, ...]
    passages: int
    best: dict[int, Match] = field(default_factory=dict)
    children: dict[int, list[int]] = field(default_factory=dict)


async def rank_tree(
    snapshot: Snapshot, tree: Where, totals: Totals, query: str, vector: Vector | None
) -> Ranking:
    words = query_words(query)
    repeats = Counter(map(term_of, words))
    spelling = {term_of(word): word for word in reversed(words)}
    scorer = _Scorer(totals)
    terms = []
    for term, times in repeats.items():
        postings = await snapshot.postings(term, tree)
        weight = _idf(len(postings), totals.passages)
        terms.append(QueryTerm(spelling[term], weight, len(postings)))
        await asyncio.to_thread(scorer.add, spelling[term], times, postings)
    matches = await asyncio.to_thread(scorer.best)
    if vector is not None:
        matches = await _blend(snapshot, tree, vector, matches)
    ranking = Ranking(tuple(terms), totals.passages)
    parents: dict[int, int] = {}
    level = {match.key for match in matches}
    while level:
        found = await snapshot.parents(level)
        parents |= found
        level = set(found.values()) - parents.keys()
    await asyncio.to_thread(_lift, ranking, matches, parents)
    return ranking


class _Scorer:
    """BM25 of passages and of whole sections, one term at a time."""

    def __init__(self, totals: Totals) -> None:
        self._totals = totals
        self._matches: dict[int, Match] = {}
        self._section_of: dict[int, int] = {}
        self._section_scores: defaultdict[int, float] = defaultdict(float)
        self._section_words: defaultdict[int, tuple[str, ...]] = defaultdict(tuple)

    def add(self, word: str, times: int, postings: list[Posting]) -> None:
        passages, _, sections, length = self._totals
        weight = times * _idf(len(postings), passages)
        counts: dict[int, int] = {}
        lengths: dict[int, int] = {}
        for key, in_titles, in_body, own_length, section, section_length in postings:
            match = self._matches.get(key) or self._matches.setdefault(key, Match(key))
            count = TITLE_WEIGHT * in_titles + in_body
            match.score += weight * _saturate(count, own_length * passages / (length or 1))
            match.matched += (word,)
            if in_titles:
                match.in_titles += (word,)
            self._section_of[key] = section
            # Each passage repeats the titles above it, which count once for the section.
            counts[section] = counts.get(section, TITLE_WEIGHT * in_titles) + in_body
            lengths[section] = section_length
        weight = times * _idf(len(counts), sections)
        for section, count in counts.items():
            relative_length = lengths[section] * sections / (length or 1)
            self._section_scores[section] += weight * _saturate(count, relative_length)
            self._section_words[section] += (word,)

    def best(self) -> list[Match]:
        for key, match in self._matches.items():
            section = self._section_of[key]
            match.score += SECTION_SHARE * (self._section_scores[section] - match.score)
            match.in_section = self._section_words[section]
        return heapq.nsmallest(RANKED_PASSAGES, self._matches.values(), key=_best_first)


async def _blend(
    snapshot: Snapshot, tree: Where, vector: Vector, matches: list[Match]
) -> list[Match]:
    """Mix in cosines. Each kind of score is taken as a share of the best of its kind."""
    by_key = {match.key: match for match in matches}
    near = await snapshot.rank_vector(vector, tree, RANKED_PASSAGES)
    if others := frozenset(by_key.keys() - {row.key for row in near}):
        near += await snapshot.rank_vector(vector, Keys(others), len(others))
    if not near:
        return matches
    top = matches[0].score if matches else 1.0
    for match in matches:
        match.score *= (1 - VECTOR_SHARE) / top
    # Unrelated texts have a cosine that depends on the model, so count from the median.
    floor = near[len(near) // 2].score if len(near) > 2 else 0.0
    spread = near[0].score - floor
    for key, _, cosine in near:
        match = by_key.setdefault(key, Match(key))
        match.similarity = cosine
        if cosine > floor:
            match.score += VECTOR_SHARE * (cosine - floor) / spread
    scored = (match for match in by_key.values() if match.score > 0)
    return sorted(scored, key=_best_first)[:RANKED_PASSAGES]


def _lift(ranking: Ranking, matches: list[Match], parents: Mapping[int, int]) -> None:
    """Carry each match up until it meets a node that a better one has reached."""
    for match in matches:
        key: int | None = match.key
        while key is not None and key not in ranking.best:
            ranking.best[key] = match
            if (parent := parents.get(key)) is not None:
                ranking.children.setdefault(parent, []).append(key)
            key = parent


def _best_first(match: Match) -> tuple[float, int]:
    return -match.score, match.key


def _idf(holding: int, total: int) -> float:
    return math.log(1 + (total - holding + 0.5) / (holding + 0.5))


def _saturate(count: int, relative_length: float) -> float:
    return count * (K1 + 1) / (count + K1 * (1 - B + B * relative_length))
