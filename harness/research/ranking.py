"""BM25 over the few texts of one run, with the store's own rules for words."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from frameweave.stores.model.bm25 import term_score, term_weight
from frameweave.stores.model.terms import query_terms, terms


class Ranker:
    """Scores `texts`, identified by index. Only words that occur in `queries` are indexed."""

    def __init__(self, texts: Iterable[str], queries: Iterable[str]) -> None:
        wanted = {term for query in queries for term in query_terms(query)}
        self._counts: defaultdict[str, dict[int, int]] = defaultdict(dict)
        self._lengths: list[int] = []
        for index, text in enumerate(texts):
            found = terms(text)
            self._lengths.append(len(found))
            for term, count in Counter(filter(wanted.__contains__, found)).items():
                self._counts[term][index] = count

    def scores(self, query: str) -> defaultdict[int, float]:
        """A positive score for each text that has a word of the query."""
        scores: defaultdict[int, float] = defaultdict(float)
        size, total = len(self._lengths), sum(self._lengths)
        for term in dict.fromkeys(query_terms(query)):
            counts = self._counts[term]
            weight = term_weight(len(counts), size)
            for index, count in counts.items():
                scores[index] += term_score(count, self._lengths[index] * size / total, weight)
        return scores

    def containing_all(self, query: str) -> set[int]:
        """Return the indexes of the texts that contain every word of the query."""
        holders = [set(self._counts[term]) for term in query_terms(query)]
        return set.intersection(*holders) if holders else set()
