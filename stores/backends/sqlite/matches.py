"""Adds up the scores of a query's terms, and finds the best passages."""

import threading
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...model.bm25 import SCALE
from .blocks import Array

Points = tuple[Array, Array]
"""Distinct slots, and what a term adds to the score in each, times `SCALE`."""


class _Scratch(threading.local):
    """A total for each slot. Touching new memory for every search would cost more than adding."""

    totals: Array = np.empty(0)


_scratch = _Scratch()


class Matches(NamedTuple):
    """What each term of a query adds to the score of each passage that has it.

    A passage is known by its slot, which is its place in the ascending `all_keys`.
    """

    all_keys: Array
    terms: Sequence[Points]

    @classmethod
    def of(cls, all_keys: Array, terms: Iterable[Points], postings: int) -> "Matches":
        """Gather the points of each term. There are `postings` slots in all."""
        if postings <= len(all_keys):
            return cls(all_keys, list(terms))
        # For a long query, a total for every passage takes less memory.
        totals = np.zeros(len(all_keys))
        for term in terms:
            np.add.at(totals, *term)
        found = np.flatnonzero(totals > 0)
        return cls(all_keys, [(found, totals.take(found))])

    def keep(self, passes: Callable[[Array], Array]) -> "Matches":
        """Return the matches that pass. `passes` is called once, and flags an array of keys."""
        if not self.terms:
            return self
        flags = passes(self.all_keys.take(self._slots()))
        kept, start = [], 0
        for slots, points in self.terms:
            (own,) = flags[start : start + len(slots)].nonzero()
            kept.append((slots.take(own), points.take(own)))
            start += len(slots)
        return Matches(self.all_keys, kept)

    def best(self, limit: int, among: Array | None = None) -> dict[int, float]:
        """Return the scores of the `limit` best keys, in order. A tie goes to the lower key.

        `among` are the only slots that count. They must be distinct.
        """
        if not (self.terms and limit):
            return {}
        # A passage comes once for each of its terms.
        slots, repeats = (self._slots(), len(self.terms)) if among is None else (among, 1)
        scores = self._totals(slots)
        if among is not None:
            (kept,) = (scores > 0).nonzero()
            slots, scores = slots.take(kept), scores.take(kept)
        if (enough := limit * repeats) < len(slots):
            (kept,) = (scores >= np.partition(scores, -enough)[-enough]).nonzero()
            slots, scores = slots.take(kept), scores.take(kept)
        order = np.lexsort((slots, -scores))[:enough]
        keys, scores = self.all_keys.take(slots.take(order)), scores.take(order) / SCALE
        best = dict(zip(keys.tolist(), scores.tolist(), strict=True))
        return best if len(best) <= limit else dict(islice(best.items(), limit))

    def _slots(self) -> Array:
        return np.concatenate([slots for slots, _ in self.terms])

    def _totals(self, slots: Array) -> Array:
        """Other slots' totals are left to grow, and are not read."""
        if len(_scratch.totals) < len(self.all_keys):
            _scratch.totals = np.zeros(2 * len(self.all_keys))
        totals = _scratch.totals
        totals[slots] = 0
        for term in self.terms:
            np.add.at(totals, *term)
        return totals.take(slots)
