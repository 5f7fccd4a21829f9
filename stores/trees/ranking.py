"""Ranks a whole tree for one question, so that each step of a walk is only a lookup.

A passage is scored by its own words and by those of its section: a question's words are often
spread over the passages under one heading. The top passages are then reranked by where those words
appear, and lose for only listing or logging them. Every statistic comes from the passages in scope.
"""

import asyncio
import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from frameweave.frames.trees import QueryTerm

from ..backends.protocol import Posting, Snapshot, Totals, read_ancestors
from ..backends.rows import embedding_text
from ..backends.where import AnyOf, Keys, Terms, Where, all_of
from ..model.bm25 import term_score, term_weight
from ..model.languages import ENGLISH
from ..model.results import Hit, headings_in
from ..model.terms import (
    MAX_QUERY_LENGTH,
    camel_case_names,
    language_of,
    query_terms,
    query_words,
    term_of,
    word_terms,
)
from ..model.vectors import Vector
from ..search.literals import MAX_LITERALS, Literal, find_literals
from .listings import asks_for_log, score_share
from .rerank import FILLER_TERMS, SENTENCE_WEIGHT, PassageText, Reranker, in_language

RANKED_PASSAGES = 5000
"""Only this many top passages are kept. A branch with none of them counts as not matching."""

UNSEEN_PASSAGES = 100
"""Added to a tree's size in an IDF, or in a small tree one chance word outweighs all the rest."""
SECTION_SHARE = 0.5
FILLER_SHARE = 0.7
PHRASE_WEIGHT = 0.3
LITERAL_WEIGHT = 0.5
RERANKED_PASSAGES = 20
"""The index holds no positions, so only this many top passages are loaded and reranked."""
RERANKED_FOR_SHORT_QUESTION = 100
"""One or two words leave many passages with much the same score."""
MOST_READ = 300
"""Logs and lists do not count as reranked passages, until this many have been read in all."""

VECTOR_WEIGHT = 0.7
DOCUMENT_WEIGHT = 0.6
DOCUMENT_PASSAGES = 3
"""Each passage gains from the closeness of this many in its document, the closest ones."""
TOKEN_WEIGHT = 1.25
TOKEN_MATCHED_PASSAGES = 5
"""Each is run through the embedding model again."""


class Meaning(NamedTuple):
    """A question's vector and, if its embedder can, how well each of some texts has its tokens."""

    vector: Vector
    match_tokens: Callable[[Sequence[str]], Awaitable[Sequence[float]]] | None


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
    language: str = ENGLISH


@dataclass(slots=True)
class Ranking:
    """`best` has the best passage at or below each node; `children` has them best first."""

    terms: tuple[QueryTerm, ...]
    passages: int
    best: dict[int, Match] = field(default_factory=dict)
    children: dict[int, list[int]] = field(default_factory=dict)


async def rank_tree(
    snapshot: Snapshot,
    tree: Where,
    totals: Totals,
    query: str,
    meaning: Meaning | None,
    languages: Sequence[str],
) -> Ranking:
    """Rank the passages in `tree`, and order each node's children by their best passage.

    `totals` must be those of `tree`. Raises `InputError` if the query is too long.
    """
    scorer = _Scorer(totals)
    asked = query
    query = await _with_unknown_names_split(snapshot, tree, asked, languages)
    terms = await _score_words(snapshot, tree, scorer, query, languages)
    matches = await asyncio.to_thread(scorer.best)
    # What is a stop word in the best passage's language says nothing of the question's weight.
    telling = in_language(terms, query, matches[0].language if matches else ENGLISH)
    reader = _LeaderReader(snapshot, query)
    wanted = RERANKED_PASSAGES if len(telling) > 2 else RERANKED_FOR_SHORT_QUESTION
    if leaders := await reader.leaders(matches, wanted):
        texts = list(map(reader.text, leaders))
        rerankers = {
            code: Reranker(query, in_language(terms, query, code), code)
            for code in {match.language for match in leaders}
        }
        await asyncio.to_thread(_add_bonuses, leaders, texts, rerankers, totals.passages)
        matches[: len(leaders)] = sorted(leaders, key=_best_first)
    if meaning is not None:
        reference_score = (1 + SENTENCE_WEIGHT) * sum(term.weight for term in telling)
        matches = await _blend(snapshot, tree, meaning.vector, matches, reference_score)
        leaders = await reader.leaders(matches, RERANKED_PASSAGES)
    reader.demote_listings(matches, len(leaders))
    if literals := find_literals(asked):
        await reader.put_first(matches, len(leaders), literals)
    if meaning is not None and meaning.match_tokens is not None:
        best = matches[:TOKEN_MATCHED_PASSAGES]
        await reader.load(best)
        found = await meaning.match_tokens(list(map(reader.embedded_text, best)))
        for match, share in zip(best, found, strict=True):
            match.score += TOKEN_WEIGHT * max(share, 0.0) * reader.shares[match.key]
        matches[: len(best)] = sorted(best, key=_best_first)
    ranking = Ranking(tuple(terms), totals.passages)
    parents = await read_ancestors(snapshot, {match.key for match in matches})
    await asyncio.to_thread(_propagate_up, ranking, matches, parents)
    return ranking


async def _with_unknown_names_split(
    snapshot: Snapshot, tree: Where, query: str, languages: Sequence[str]
) -> str:
    """Replace each camelCase name that the tree lacks by its parts, if one passage has them all.

    So `getUserProfile` finds `get_user_profile`, but YouTube does not find a tube.
    """

    async def in_one_passage(words: Sequence[str]) -> bool:
        forms = {Terms(tuple(term_of(word, code) for word in words)) for code in languages}
        return bool(await snapshot.select(all_of(tree, AnyOf(tuple(forms))), 1))

    for name, parts in list(camel_case_names(query).items())[:MAX_LITERALS]:
        if len(parts) > 1 and not await in_one_passage([name]) and await in_one_passage(parts):
            query = re.sub(rf"(?i)(?<![^\W_]){name}(?![^\W_])", " ".join(parts), query)
    return query[:MAX_QUERY_LENGTH]


async def _score_words(
    snapshot: Snapshot, tree: Where, scorer: "_Scorer", query: str, languages: Sequence[str]
) -> list[QueryTerm]:
    """Give the scorer the postings of each word, in every language where it is no stop word."""
    words = query_words(query)
    repeats = Counter(map(term_of, words))
    spelling = {term_of(word): word for word in reversed(words)}
    kept = {code: set(query_words(query, code)) for code in languages}
    terms = []
    for english, times in repeats.items():
        word, postings = spelling[english], []
        for term in word_terms(word, [code for code in languages if word in kept[code]]):
            found = await snapshot.postings(term, tree)
            postings += found
            if (language := language_of(term)) != ENGLISH:
                scorer.languages |= dict.fromkeys((posting.key for posting in found), language)
        terms.append(QueryTerm(word, _idf(len(postings), scorer.totals.passages), len(postings)))
        emphasis = times * (FILLER_SHARE if english in FILLER_TERMS else 1)
        await asyncio.to_thread(scorer.add, word, emphasis, postings)
    return terms


class _Scorer:
    """BM25 of passages and of whole sections, one term at a time."""

    def __init__(self, totals: Totals) -> None:
        self.totals = totals
        self.languages: dict[int, str] = {}
        self._matches: dict[int, Match] = {}
        self._section_of: dict[int, int] = {}
        self._section_scores: defaultdict[int, float] = defaultdict(float)
        self._section_words: defaultdict[int, tuple[str, ...]] = defaultdict(tuple)

    def add(self, word: str, emphasis: float, postings: list[Posting]) -> None:
        passages, _, sections, length = self.totals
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
            match.language = self.languages.get(key, ENGLISH)
            match.in_section = self._section_words[section]
        return heapq.nsmallest(RANKED_PASSAGES, self._matches.values(), key=_best_first)


class _LeaderReader:
    """Loads the top passages, each once, and knows which of them only list or log."""

    def __init__(self, snapshot: Snapshot, query: str) -> None:
        self._snapshot = snapshot
        self._logs_wanted = asks_for_log(query)
        self._hits: dict[int, Hit] = {}
        self.shares: dict[int, float] = {}

    async def leaders(self, matches: list[Match], wanted: int) -> list[Match]:
        """Load and return the first matches: enough that `wanted` of them explain something."""
        count = explaining = 0
        while explaining < wanted and count < min(len(matches), MOST_READ):
            # A long changelog must not take a query for every few passages.
            batch = matches[count : count + max(wanted - explaining, count // 2)]
            await self.load(batch)
            for match in batch:
                if explaining < wanted:
                    count += 1
                    explaining += self.shares[match.key] == 1
        return matches[:count]

    async def load(self, matches: Sequence[Match]) -> None:
        """Read those of the passages that have not been read."""
        hits = await self._snapshot.hits({match.key for match in matches} - self._hits.keys())
        await asyncio.to_thread(self._add, hits)

    def _add(self, hits: Mapping[int, Hit]) -> None:
        self._hits |= hits
        for key, hit in hits.items():
            self.shares[key] = score_share(hit.text, hit.path, logs_wanted=self._logs_wanted)

    def text(self, match: Match) -> PassageText:
        hit = self._hits[match.key]
        in_titles = frozenset(term_of(word, match.language) for word in match.in_titles)
        return PassageText(hit.text, "".join(hit.path[-1:]), in_titles)

    def embedded_text(self, match: Match) -> str:
        hit = self._hits[match.key]
        headings = headings_in(hit.path, hit.source)
        # Where the path names no file, its folders cannot be told from its headings.
        return embedding_text(hit.title, () if headings == hit.path else headings, hit.text)

    def demote_listings(self, matches: list[Match], leaders: int) -> None:
        """Scale the scores and sort again. What was not read must not overtake what was."""
        least = min((self.shares[match.key] for match in matches[:leaders]), default=1.0)
        for place, match in enumerate(matches):
            match.score *= self.shares[match.key] if place < leaders else least
        matches[:leaders] = sorted(matches[:leaders], key=_best_first)

    async def put_first(
        self, matches: list[Match], leaders: int, literals: Sequence[Literal]
    ) -> None:
        """As in a search, a passage with an exact identifier or quoted phrase beats all without.

        Beyond the leaders, it is looked for in the best of the matches that have its words.
        """
        needs = [set(query_terms(text)) for literal in literals for text in literal.spellings]
        likely = (
            match
            for match in matches[leaders:]
            if any(need.issubset(map(term_of, match.matched)) for need in needs)
        )
        read = [*matches[:leaders], *islice(likely, MOST_READ)]
        await self.load(read)
        await asyncio.to_thread(self._reward, read, literals)
        matches.sort(key=_best_first)

    def _reward(self, matches: list[Match], literals: Sequence[Literal]) -> None:
        best = matches[0].score if matches else 0.0
        for match in matches:
            hit = self._hits[match.key]
            text = "\n\n".join((*hit.path, hit.text))
            match.score += best * sum(bool(literal.is_in(text)) for literal in literals)


def _add_bonuses(
    matches: list[Match], texts: list[PassageText], rerankers: Mapping[str, Reranker], passages: int
) -> None:
    """Add the reranker's bonuses. They are never negative, so these matches stay in the lead."""
    readers = [(rerankers[m.language], text) for m, text in zip(matches, texts, strict=True)]
    phrases = [reranker.phrases_in(text) for reranker, text in readers]
    literals = [reranker.literals_in(text) for reranker, text in readers]
    holding = Counter(item for found in (*phrases, *literals) for item in found)
    for match, passage, counts, verbatim in zip(matches, texts, phrases, literals, strict=True):
        match.score += rerankers[match.language].bonus(passage)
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
    documents: defaultdict[int, list[Match]] = defaultdict(list)
    for key, document, cosine in near:
        match = by_key.setdefault(key, Match(key))
        match.similarity = cosine
        match.closeness = min(1.0, max(0.0, cosine - floor) / max(1 - floor, 1e-3))
        documents[document].append(match)
    for passages in documents.values():
        # A page on the question's subject beats a stray mention in a page on another.
        subject = sum(match.closeness for match in passages[:DOCUMENT_PASSAGES]) / DOCUMENT_PASSAGES
        for match in passages:
            if match.score or match.closeness:
                match.score += VECTOR_WEIGHT * match.closeness + DOCUMENT_WEIGHT * subject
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
