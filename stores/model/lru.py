"""A bounded cache that evicts the least recently used entry first."""

from collections import OrderedDict
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class LruCache(Generic[K, V]):
    """Keeps entries whose sizes add up to at most `capacity`. It is not thread-safe."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._size = 0

    def get(self, key: K) -> V | None:
        """Return the value and mark it as recently used, or return None."""
        if key not in self._entries:
            return None
        self._entries.move_to_end(key)
        return self._entries[key][0]

    def put(self, key: K, value: V, size: int = 1) -> None:
        """Replace the key's entry. A value larger than `capacity` only removes the old one."""
        self._size -= self._entries.pop(key, (None, 0))[1]
        if size <= self.capacity:
            self._entries[key] = value, size
            self._size += size
        while self._size > self.capacity:
            _, (_, freed) = self._entries.popitem(last=False)
            self._size -= freed
