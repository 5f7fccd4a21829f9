"""Adds up the scores of a query's terms, and finds the best passages."""

import threading
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...model.bm25 import SCALE
from .blocks import Array


class _Scratch(threading.local):
    """A total for each slot. Touching new memory for every search would cost more than adding."""

    totals: Array = np.empty(0)


_scratch = _Scratch()


class Matches(NamedTuple):
    """What each term of a query adds to the score of each passage that has it.

    A passage is known by its slot, which is its place in the ascending `all_keys`. It is in `slots`
    once for each of its terms, so at most `terms` times. `points` are scores times `SCALE`.
    """

    all_keys: Array
    slots: Array
    points: Array
    terms: int

    @classmethod
    def of(cls, all_keys: Array, terms: Iterable[tuple[Array, Array]], postings: int) -> "Matches":
        """Gather the slots and points of each term. There are `postings` slots in all."""
        if 0 < postings <= len(all_keys):
            slots, points = zip(*terms, strict=True)
            return cls(all_keys, np.concatenate(slots), np.concatenate(points), len(slots))
        # For a long query, a total for every passage takes less memory.
        totals = np.zeros(len(all_keys) if postings else 0)
        for term in terms:
            np.add.at(totals, *term)
        found = np.flatnonzero(totals > 0)
        return cls(all_keys, found, totals.take(found), 1)

    def keys(self) -> Array:
        """Return the key for each of `slots`."""
        return self.all_keys.take(self.slots)

    def keep(self, flags: Array) -> "Matches":
        """Return the matches that are flagged. There is a flag for each of `slots`."""
        (kept,) = flags.nonzero()
        return Matches(self.all_keys, self.slots.take(kept), self.points.take(kept), self.terms)

    def within(self, slots: Array) -> "Matches":
        """Return the matches of these passages."""
        wanted = np.zeros(len(self.all_keys), bool)
        wanted[slots] = True
        return self.keep(wanted.take(self.slots))

    def best(self, limit: int) -> dict[int, float]:
        """Return the scores of the `limit` best keys, in order. A tie goes to the lower key."""
        if len(_scratch.totals) < len(self.all_keys):
            _scratch.totals = np.empty(2 * len(self.all_keys))
        slots, totals = self.slots, _scratch.totals
        totals[slots] = 0
        np.add.at(totals, slots, self.points)
        if 0 < (enough := limit * self.terms) < len(slots):
            scores = totals.take(slots)
            slots = slots[scores >= np.partition(scores, -enough)[-enough]]
        slots = np.sort(slots)
        is_first = np.ones(len(slots), bool)
        np.not_equal(slots[1:], slots[:-1], out=is_first[1:])
        slots = slots[is_first]
        slots = slots.take((-totals.take(slots)).argsort(kind="stable")[:limit])
        keys, scores = self.all_keys.take(slots), totals.take(slots) / SCALE
        return dict(zip(keys.tolist(), scores.tolist(), strict=True))
