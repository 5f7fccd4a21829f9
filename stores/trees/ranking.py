"""Ranks a whole tree for one question, so that each step of a walk is only a lookup.

A passage is scored by its own words and by those of its section: a question's words are often
spread over the passages under one heading. The top passages are then reranked by where those words
appear. Every statistic comes from the passages in scope.
"""

import asyncio
import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from frameweave.frames.trees import QueryTerm

from ..backends.protocol import Posting, Snapshot, Totals, read_ancestors
from ..backends.where import Keys, Where
from ..model.bm25 import term_score, term_weight
from ..model.terms import query_words, term_of
from ..model.vectors import Vector
from .rerank import FILLER_TERMS, SENTENCE_WEIGHT, PassageText, Reranker

RANKED_PASSAGES = 5000
"""Only this many top passages are kept. A branch with none of them counts as not matching."""

UNSEEN_PASSAGES = 100
"""Added to a tree's size in an IDF, or in a small tree one chance word outweighs all the rest."""
SECTION_SHARE = 0.5
VECTOR_WEIGHT = 0.75
FILLER_SHARE = 0.7
PHRASE_WEIGHT = 0.3
LITERAL_WEIGHT = 0.5
RERANKED_PASSAGES = 20
"""The index holds no positions, so only this many top passages are loaded and reranked."""
RERANKED_FOR_SHORT_QUESTION = 100
"""One or two words leave many passages with much the same score."""


@dataclass(slots=True)
class Match:
    """One passage's score, and which of the question's words it matched."""

    key: int
    score: float = 0.0
    relative_length: float = 1.0
    matched: tuple[str, ...] = ()
    in_titles: tuple[str, ...] = ()
    in_section: tuple[str, ...] = ()
    similarity: float | None = None
    closeness: float = 0.0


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
    """Rank the passages in `tree`, and order each node's children by their best passage.

    `totals` must be those of `tree`. Raises `InputError` if the query is too long.
    """
    words = query_words(query)
    repeats = Counter(map(term_of, words))
    spelling = {term_of(word): word for word in reversed(words)}
    scorer = _Scorer(totals)
    terms = []
    for term, times in repeats.items():
        postings = await snapshot.postings(term, tree)
        weight = _idf(len(postings), totals.passages)
        terms.append(QueryTerm(spelling[term], weight, len(postings)))
        emphasis = times * (FILLER_SHARE if term in FILLER_TERMS else 1)
        await asyncio.to_thread(scorer.add, spelling[term], emphasis, postings)
    matches = await asyncio.to_thread(scorer.best)
    if leaders := matches[: RERANKED_PASSAGES if len(terms) > 2 else RERANKED_FOR_SHORT_QUESTION]:
        texts = await _load_texts(snapshot, leaders)
        reranker = Reranker(query, {term_of(term.word): term.weight for term in terms})
        await asyncio.to_thread(_add_bonuses, leaders, texts, reranker, totals.passages)
        matches[: len(leaders)] = sorted(leaders, key=_best_first)
    if vector is not None:
        reference_score = (1 + SENTENCE_WEIGHT) * sum(term.weight for term in terms)
        matches = await _blend(snapshot, tree, vector, matches, reference_score)
    ranking = Ranking(tuple(terms), totals.passages)
    parents = await read_ancestors(snapshot, {match.key for match in matches})
    await asyncio.to_thread(_propagate_up, ranking, matches, parents)
    return ranking


class _Scorer:
    """BM25 of passages and of whole sections, one term at a time."""

    def __init__(self, totals: Totals) -> None:
        self._totals = totals
        self._matches: dict[int, Match] = {}
        self._section_of: dict[int, int] = {}
        self._section_scores: defaultdict[int, float] = defaultdict(float)
        self._section_words: defaultdict[int, tuple[str, ...]] = defaultdict(tuple)

    def add(self, word: str, emphasis: float, postings: list[Posting]) -> None:
        passages, _, sections, length = self._totals
        weight = emphasis * _idf(len(postings), passages)
        counts: dict[int, int] = {}
        lengths: dict[int, int] = {}
        for key, in_titles, in_body, own_length, section, section_length in postings:
            match = self._matches.get(key) or self._matches.setdefault(key, Match(key))
            count = in_titles + in_body
            match.relative_length = own_length * passages / (length or 1)
            match.score += weight * term_score(count, match.relative_length)
            match.matched += (word,)
            if in_titles:
                match.in_titles += (word,)
            self._section_of[key] = section
            # Each passage repeats the titles above it, which count once for the section.
            counts[section] = counts.get(section, in_titles) + in_body
            lengths[section] = section_length
        weight = emphasis * _idf(len(counts), sections)
        for section, count in counts.items():
            relative_length = lengths[section] * sections / (length or 1)
            self._section_scores[section] += weight * term_score(count, relative_length)
            self._section_words[section] += (word,)

    def best(self) -> list[Match]:
        for key, match in self._matches.items():
            section = self._section_of[key]
            match.score += SECTION_SHARE * (self._section_scores[section] - match.score)
            match.in_section = self._section_words[section]
        return heapq.nsmallest(RANKED_PASSAGES, self._matches.values(), key=_best_first)


async def _load_texts(snapshot: Snapshot, matches: list[Match]) -> list[PassageText]:
    parents = await snapshot.parents([match.key for match in matches])
    nodes = await snapshot.nodes({*parents, *parents.values()})
    return [
        PassageText(
            nodes[match.key].text,
            nodes[parents[match.key]].title,
            frozenset(map(term_of, match.in_titles)),
        )
        for match in matches
    ]


def _add_bonuses(
    matches: list[Match], texts: list[PassageText], reranker: Reranker, passages: int
) -> None:
    """Add the reranker's bonuses. They are never negative, so these matches stay in the lead."""
    phrases = list(map(reranker.phrases_in, texts))
    literals = list(map(reranker.literals_in, texts))
    holding = Counter(item for found in (*phrases, *literals) for item in found)
    for match, passage, counts, verbatim in zip(matches, texts, phrases, literals, strict=True):
        match.score += reranker.bonus(passage)
        match.score += LITERAL_WEIGHT * sum(_idf(holding[item], passages) for item in verbatim)
        for pair, count in counts.items():
            weight = PHRASE_WEIGHT * _idf(holding[pair], passages)
            match.score += weight * term_score(count, match.relative_length)


async def _blend(
    snapshot: Snapshot, tree: Where, vector: Vector, matches: list[Match], reference_score: float
) -> list[Match]:
    """Mix in cosines. `reference_score` is the score of an average passage with each word once.

    Neither side is stretched to make its best 1, so a side with weak matches has little effect.
    """
    by_key = {match.key: match for match in matches}
    near = await snapshot.rank_vector(vector, tree, RANKED_PASSAGES)
    if others := frozenset(by_key.keys() - {row.key for row in near}):
        near += await snapshot.rank_vector(vector, Keys(others), len(others))
    if not near:
        return matches
    top = max(matches[0].score, reference_score) if matches else 1.0
    for match in matches:
        match.score /= top
    # Unrelated texts have a cosine that depends on the model, so count from the median.
    floor = near[len(near) // 2].score
    for key, _, cosine in near:
        match = by_key.setdefault(key, Match(key))
        match.similarity = cosine
        match.closeness = min(1.0, max(0.0, cosine - floor) / max(1 - floor, 1e-3))
        match.score += VECTOR_WEIGHT * match.closeness
    scored = (match for match in by_key.values() if match.score > 0)
    return sorted(scored, key=_best_first)[:RANKED_PASSAGES]


def _propagate_up(ranking: Ranking, matches: list[Match], parents: Mapping[int, int]) -> None:
    """Assign each match to its ancestors, stopping at the first that has a better one."""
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
    return term_weight(holding, total + UNSEEN_PASSAGES)
