"""The navigator and evaluator that need no model. They go by the store's own statistics."""

import math
from collections import Counter

from frameweave.frames import QueryTerm, UsageError
from frameweave.stores.model.terms import query_terms, query_words, term_of, terms
from frameweave.stores.trees.rerank import FILLER_TERMS, FILLER_WEIGHT, split_sentences

from .values import Candidate, Fork, titles

PASSING_MENTION = 0.6
"""What a word counts for when the passage has it once, in mid-sentence, and no title has it."""
KNOWN_WORD = 0.45
"""What a missing word counts against a passage when other passages have it."""
SMALL_TREE = 100
"""In a tree of fewer passages than this, a word's being rare or absent says little."""
SHORT_QUESTION = 3
CLOSENESS_WEIGHT = 1.3
SHORTEST_OPENING = 60


class ScoreNavigator:
    """Enters the child with the best passage below it, and gives up where nothing matches.

    With a store that does not rank, it takes the children in order.
    """

    def __call__(self, fork: Fork) -> int | None:
        best = fork.children[0]
        if best.score is not None and best.score <= 0:
            return None
        found = best.evidence
        if best.kind == "passage" and found and found.matched and found.matched == found.in_titles:
            return _opening(fork)
        return 0


def _opening(fork: Fork) -> int:
    """The heading alone fits the question, so its first passage is the one that introduces it."""
    starts = [
        (child.citations[0].start_line or 0, index)
        for index, child in enumerate(fork.children)
        if child.kind == "passage" and child.citations and len(child.text) >= SHORTEST_OPENING
    ]
    return min(starts)[1] if starts else 0


class ScoreEvaluator:
    """Accepts a passage whose `support` reaches `threshold`. Raise it to decline more often."""

    def __init__(self, *, threshold: float = 0.45) -> None:
        if not 0 <= threshold <= 1:
            raise UsageError(f"threshold must be from 0 to 1, not {threshold}")
        self.threshold = threshold

    def __call__(self, candidate: Candidate) -> bool:
        return self.support(candidate) >= self.threshold

    def support(self, candidate: Candidate) -> float:
        """How well the passage fits, by its words or by its vector: from 0 to 1 in any tree."""
        evidence = candidate.leaf.evidence
        by_meaning = min(1.0, CLOSENESS_WEIGHT * evidence.closeness) if evidence else 0.0
        return max(_word_support(candidate), by_meaning)


def _word_support(candidate: Candidate) -> float:
    """The weight of the question's words that the passage has, against that of those it lacks.

    A ranking score cannot do this job: some passage is always the best, however badly it fits.
    """
    size = candidate.passages or 0
    asked = candidate.terms or [QueryTerm(word, 1, 0) for word in {*query_words(candidate.query)}]
    in_text = Counter(terms(candidate.leaf.text))
    evidence = candidate.leaf.evidence
    if evidence is None:
        in_titles = set(terms(" ".join(titles(candidate.path))))
    else:
        in_titles = set(map(term_of, evidence.in_titles))
    # What a sentence, a table row or a list item opens with is what it is about.
    topics = {term for s in split_sentences(candidate.leaf.text) for term in query_terms(s)[:1]}
    # A word that a large tree never uses is the surest sign of a question about something else.
    unknown_word = KNOWN_WORD + (1 - KNOWN_WORD) * size / (size + SMALL_TREE / 2)
    held = lacking = 0.0
    subjects = 0
    for word in asked:
        term = term_of(word.word)
        weight = math.log((size + SMALL_TREE + 1) / (word.passages + 0.5))
        if term in FILLER_TERMS:
            weight *= FILLER_WEIGHT
        else:
            subjects += 1
        if term in in_titles or term in topics or in_text[term] > 1:
            held += weight
        elif in_text[term]:
            held += weight * PASSING_MENTION
        else:
            lacking += weight * (KNOWN_WORD if word.passages else unknown_word)
    # No passage has every word of a long question, so length alone must not count against it.
    lacking *= SHORT_QUESTION / max(subjects, SHORT_QUESTION)
    return held / (held + lacking) if held else 0.0
