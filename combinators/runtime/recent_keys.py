"""A bounded set of recently seen keys."""

from collections.abc import Hashable


class RecentKeys:
    """Remembers at least the last `window` distinct keys it saw, and at most twice as many.

    Two generations of plain sets cost far less for each key than an ordered dict does.
    """

    __slots__ = ("newer", "older", "window")

    def __init__(self, window: int) -> None:
        self.window = window
        self.newer: set[Hashable] = set()
        self.older: set[Hashable] = set()

    def add(self, key: Hashable) -> bool:
        """Remember a key, and return whether it was new."""
        if key in self.newer:
            return False
        fresh = key not in self.older
        self.newer.add(key)
        if len(self.newer) >= self.window:
            self.age()
        return fresh

    def age(self) -> None:
        """Forget the older generation, and start a new one."""
        self.older, self.newer = self.newer, set()

    def discard(self, key: Hashable) -> None:
        self.newer.discard(key)
        self.older.discard(key)

    def __contains__(self, key: Hashable) -> bool:
        return key in self.newer or key in self.older
