"""Selects evidence from sources: the best passages, or every occurrence of a phrase."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import get_args

from frameweave.frames import InputError

from .ranking import Ranker
from .report import Evidence, Label
from .texts import PassageSpan, SourceText

MAX_EVIDENCE = 12
MAX_PLACES = 5000
NEAR_BEST = 0.4
"""A passage is left out if it scores less than this share of the best of its kind of source."""

_AROUND = 120
# Spaces, or one line break, as a phrase may have been wrapped. A blank line ends a phrase.
_GAP = r"(?:[^\S\n]*+\n[^\S\n]*+|[^\S\n]++)"


def index_passages(
    sources: Sequence[SourceText], queries: Sequence[str]
) -> tuple[list[tuple[SourceText, PassageSpan]], Ranker]:
    """Return all the sources' passages, and a ranker that identifies them by index."""
    passages = [(source, passage) for source in sources for passage in source.passages()]
    texts = (f"{s.title}\n{p.headings}\n{s.text[p.start : p.end]}" for s, p in passages)
    return passages, Ranker(texts, queries)


def best_passages(
    sources: Sequence[SourceText], queries: Sequence[str], question: str
) -> tuple[Evidence, ...]:
    """Return up to `MAX_EVIDENCE` passages that match a query, ranked by the question too.

    They are taken round-robin from each query and each kind of source, so none is favoured.
    """
    passages, ranker = index_passages(sources, (*queries, question))
    asked = ranker.scores(question)
    found_by: dict[int, list[str]] = {}
    rankings = []
    for query in queries:
        scores = ranker.scores(query)
        # A target does its own matching, so its rows count even without the query's words.
        matches = {*scores, *(i for i, (s, _) in enumerate(passages) if query in s.found_by)}
        for index in matches:
            found_by.setdefault(index, []).append(query)
        for label in get_args(Label):
            own = {i: scores[i] + asked[i] for i in matches if passages[i][0].label == label}
            least = NEAR_BEST * max(own.values(), default=0)
            rankings.append([i for _, i in sorted((-s, i) for i, s in own.items() if s >= least)])
    in_turn = (index for index in chain(*zip_longest(*rankings)) if index is not None)
    chosen = [(*passages[i], found_by[i]) for i in islice(dict.fromkeys(in_turn), MAX_EVIDENCE)]
    return tuple(
        source.evidence(number, (passage.start, passage.end), tuple(by), at=None)
        for number, (source, passage, by) in enumerate(chosen, 1)
    )


def find_occurrences(sources: Sequence[SourceText], phrase: str) -> tuple[Evidence, ...]:
    """Return evidence for each occurrence of `phrase`, in order, with context from its lines.

    Raises `InputError` if there are more than `MAX_PLACES`.
    """
    places = ((source, at) for source in sources for at in _occurrences(source.text, phrase))
    found = list(islice(places, MAX_PLACES + 1))
    if len(found) > MAX_PLACES:
        raise InputError(f"the phrase stands in more than {MAX_PLACES:,} places: give a longer one")
    return tuple(
        source.evidence(number, _around(source.text, at), (phrase,), at=at)
        for number, (source, at) in enumerate(found, 1)
    )


def _occurrences(text: str, phrase: str) -> Iterator[range]:
    pattern = re.compile(_GAP.join(map(re.escape, phrase.split())))
    position = 0
    while match := pattern.search(text, position):
        yield range(*match.span())
        position = match.start() + 1


def _around(text: str, at: range) -> tuple[int, int]:
    before = text[max(0, at.start - _AROUND) : at.start].rpartition("\n")[2]
    after = text[at.stop : at.stop + _AROUND].partition("\n")[0]
    return at.start - len(before), at.stop + len(after)
