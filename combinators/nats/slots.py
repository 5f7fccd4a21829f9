"""A worker's free slots, shared out among callers in turn."""

from collections import OrderedDict
from collections.abc import Callable
from itertools import count

from .protocol import BEAT

LEASE = 1.0
"""Seconds that a granted slot is kept for a caller that does not use it."""

MAX_CALLERS = 4096
"""How many waiting callers are remembered. Any others are heard when they next remind us."""


class Slots:
    """Leases at most `size` slots, round-robin. `grant(caller, slot)` is called for each lease."""

    def __init__(self, size: int, grant: Callable[[str, int], None]) -> None:
        self._free = size
        self._grant = grant
        self._numbers = count()
        self._leases: dict[int, tuple[str, float]] = {}
        self._wanted: OrderedDict[str, int] = OrderedDict()
        self._now = 0.0
        self.closed = False

    def ask(self, caller: str) -> bool:
        """Lease one slot now and return True, unless none is free or this is closed."""
        if self.closed or not self._free:
            return False
        self._free -= 1
        slot = next(self._numbers)
        self._leases[slot] = caller, self._now + LEASE
        self._grant(caller, slot)
        return True

    def want(self, caller: str, slots: int) -> None:
        """Record how many slots a caller needs, to be granted as they come free."""
        if slots > 0 and (caller in self._wanted or len(self._wanted) < MAX_CALLERS):
            self._wanted[caller] = slots
            self._share()

    def take(self, slot: int) -> bool:
        """Claim a leased slot or, if its lease expired, any free one. False if there is none."""
        if self.closed:
            return False
        if self._leases.pop(slot, None) is None:
            if not self._free:
                return False
            self._free -= 1
        return True

    def release(self, slot: int) -> None:
        """End an unused lease, and forget its caller's demand. An unknown slot is ignored."""
        if lease := self._leases.pop(slot, None):
            self._wanted.pop(lease[0], None)
            self.give_back()

    def give_back(self) -> None:
        """Free a slot, and grant it to the next waiting caller."""
        self._free += 1
        self._share()

    def beat(self) -> None:
        """Advance the clock by one heartbeat, and release expired leases."""
        self._now += BEAT
        for slot in [slot for slot, (_, end) in self._leases.items() if end < self._now]:
            self.release(slot)

    def _share(self) -> None:
        while self._wanted and self.ask(next(iter(self._wanted))):
            caller, slots = self._wanted.popitem(last=False)
            if slots > 1:
                self._wanted[caller] = slots - 1
