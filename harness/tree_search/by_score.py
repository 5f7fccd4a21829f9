"""A navigator and an evaluator that use the store's statistics, and need no model."""

import math
from collections import Counter
from collections.abc import Sequence

from frameweave.frames import QueryTerm, UsageError
from frameweave.stores.model.japanese import SHORTEST_PART, loanwords, share_held
from frameweave.stores.model.terms import plain_words, query_terms, query_words, term_of, terms
from frameweave.stores.trees.rerank import FILLER_TERMS, FILLER_WEIGHT, in_language, split_sentences

from .values import Candidate, Fork, titles

PASSING_MENTION = 0.6
"""The weight of a word that occurs once in the passage, in mid-sentence, and in no title."""
KNOWN_WORD = 0.45
"""The penalty for a word that the passage lacks and other passages contain."""
SMALL_TREE = 100
"""In a tree of fewer passages than this, a rare or absent word is weak evidence."""
SHORT_QUESTION = 3
CLOSENESS_WEIGHT = 1.3
COSINE_WEIGHT = 1.45
UNRELATED_COSINE = 0.2
"""If the median passage's cosine is below this, the model gives unrelated texts about 0."""
CHANCE_WORDS = 0.8
"""What shared words are worth when the vectors say that the passage is unrelated."""
SHORTEST_OPENING = 60


class ScoreNavigator:
    """Enters the child with the best passage below it, and gives up where nothing matches.

    A question that only names a heading gets the passage that opens the section. The search backs
    up to the best passage not yet tried, wherever in the tree that is.

    With a store that does not rank, it takes the children in order.
    """

    def __call__(self, fork: Fork) -> int | None:
        """Return the index of the child to enter, or None if the best one scores 0 or less."""
        best = fork.children[0]
        if best.score is not None and best.score <= 0:
            return None
        found = best.evidence
        if best.kind == "passage" and found and found.matched and found.matched == found.in_titles:
            return _first_passage(fork)
        return 0


def _first_passage(fork: Fork) -> int:
    """When only the heading matches the question, pick the passage that introduces the section."""
    starts = [
        (child.citations[0].start_line or 0, index)
        for index, child in enumerate(fork.children)
        if child.kind == "passage" and child.citations and len(child.text) >= SHORTEST_OPENING
    ]
    return min(starts)[1] if starts else 0


class ScoreEvaluator:
    """Accepts a passage whose `support` reaches `threshold`. A higher one rejects more passages.

    Support is the share of the question that the passage holds. Rare words weigh most. A word
    counts for more if it is in a heading, is used twice, or opens a sentence or table row. A word
    that the documents never use counts most against the passage. With vectors, a passage that is
    much closer to the question than the median is accepted too. A katakana word counts only whole,
    or by four characters in a row.

    Raises `UsageError` unless `threshold` is from 0 to 1.
    """

    def __init__(self, *, threshold: float = 0.45) -> None:
        if not 0 <= threshold <= 1:
            raise UsageError(f"threshold must be from 0 to 1, not {threshold}")
        self.threshold = threshold

    def __call__(self, candidate: Candidate) -> bool:
        """Return whether the passage's support reaches the threshold."""
        return self.support(candidate) >= self.threshold

    def support(self, candidate: Candidate) -> float:
        """Return how well the passage matches, by words or by vector: from 0 to 1 in any tree."""
        evidence = candidate.leaf.evidence
        by_words = _word_support(candidate)
        if evidence is None or (cosine := evidence.similarity) is None:
            return by_words
        by_meaning = CLOSENESS_WEIGHT * evidence.closeness
        median = (cosine - evidence.closeness) / max(1 - evidence.closeness, 1e-3)
        if median < UNRELATED_COSINE:
            # Closeness understates a question on the whole tree's subject, which lifts the median.
            by_meaning = max(by_meaning, COSINE_WEIGHT * cosine)
            by_words *= CHANCE_WORDS if cosine < UNRELATED_COSINE else 1
        return min(1.0, max(by_words, by_meaning))


def _word_support(candidate: Candidate) -> float:
    """Return the weighted share of the question's words that the passage contains.

    A ranking score cannot replace this: some passage always ranks first, however poor the match.
    """
    size = candidate.passages or 0
    words = candidate.terms or [QueryTerm(word, 1, 0) for word in {*query_words(candidate.query)}]
    language = candidate.language
    words, loaned = _with_whole_loanwords(in_language(words, candidate.query, language), candidate)
    in_text = Counter(terms(candidate.leaf.text, language))
    evidence = candidate.leaf.evidence
    if evidence is None:
        in_titles = set(terms(" ".join(titles(candidate.path))))
    else:
        in_titles = {term_of(word, language) for word in evidence.in_titles}
    # The first term of a sentence, table row or list item is usually its topic.
    sentences = split_sentences(candidate.leaf.text)
    topics = {term for sentence in sentences for term in query_terms(sentence, language)[:1]}
    # A word that a large tree never uses is the surest sign of a question about something else.
    unknown_word = KNOWN_WORD + (1 - KNOWN_WORD) * size / (size + SMALL_TREE / 2)
    matched = missing = 0.0
    subjects = 0
    for word in words:
        term = term_of(word.word, language)
        weight = math.log((size + SMALL_TREE + 1) / (word.passages + 0.5))
        if term in FILLER_TERMS:
            weight *= FILLER_WEIGHT
        else:
            subjects += 1
        penalty = weight * (KNOWN_WORD if word.passages else unknown_word)
        if (share := loaned.get(word.word)) is not None:
            parts = max(1, len(word.word) / SHORTEST_PART)  # A compound counts as its words do.
            matched += parts * weight * share
            missing += parts * penalty * (1 - share)
        elif term in in_titles or term in topics or in_text[term] > 1:
            matched += weight
        elif in_text[term]:
            matched += weight * PASSING_MENTION
        else:
            missing += penalty
    # No passage has every word of a long question, so length alone must not count against it.
    missing *= SHORT_QUESTION / max(subjects, SHORT_QUESTION)
    return matched / (matched + missing) if matched else 0.0


def _with_whole_loanwords(
    words: Sequence[QueryTerm], candidate: Candidate
) -> tuple[list[QueryTerm], dict[str, float]]:
    """Put each katakana word in the place of its pairs, and say how much of it the passage has.

    There are few katakana, so any text has some pairs of any word. A word is as rare as its rarest.
    """
    text = "\n".join((*titles(candidate.path), candidate.leaf.text))
    pairs = {loanword: set(plain_words(loanword)) for loanword in loanwords(candidate.query)}
    kept = [word for word in words if not any(word.word in own for own in pairs.values())]
    for loanword, own in pairs.items():
        passages = min((word.passages for word in words if word.word in own), default=0)
        kept.append(QueryTerm(loanword, 1, passages))
    return kept, {loanword: share_held(loanword, text) for loanword in pairs}
