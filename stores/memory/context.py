"""Context: a cache in front of memory, for records that are written once and never change."""

import json
from contextlib import suppress
from typing import Protocol, TypeVar
from urllib.parse import quote

import msgspec

from frameweave.frames.checks import check_count

from ..model.errors import StoreFormatError
from ..model.lru import LruCache
from .records import Memory

T = TypeVar("T")

_ENTRY_OVERHEAD = 200


class ContextCache(Protocol):
    """Stores bytes by key. It may evict anything at any time, but an outage must raise."""

    async def get(self, key: str) -> bytes | None:
        """Return the value, or None on a miss."""

    async def put(self, key: str, value: bytes) -> None:
        """Store the value, replacing any under the same key."""


class LocalCache:
    """An in-process `ContextCache`. Past `max_bytes`, the least recently used entries go first.

    Raises `UsageError` or `WrongTypeError` unless `max_bytes` is a positive integer.
    """

    def __init__(self, *, max_bytes: int = 32 << 20) -> None:
        self.max_bytes = check_count("max_bytes", max_bytes)
        self._entries: LruCache[str, bytes] = LruCache(max_bytes)

    async def get(self, key: str) -> bytes | None:
        """Return the value, or None on a miss."""
        return self._entries.get(key)

    async def put(self, key: str, value: bytes) -> None:
        """Store the value, unless it alone is larger than `max_bytes`."""
        self._entries.capacity = self.max_bytes  # A public attribute, which may have been changed.
        self._entries.put(key, value, len(key) + len(value) + _ENTRY_OVERHEAD)


class Context:
    """One task's records. Memory holds them, and the cache only ever holds copies.

    Args:
        session: sets this task's entries apart in the cache. It must differ wherever the records
            may, as in another database: the `version` of the task's first record does.
        ttl: seconds until each record expires. Copies may outlive it, so end the session by then.
    """

    def __init__(
        self, memory: Memory, cache: ContextCache, *, session: str, ttl: float | None = None
    ) -> None:
        self.memory = memory
        self.ttl = ttl
        self._cache = cache
        self._prefix = f"{quote(memory.tenant, safe='')}:{quote(session, safe='')}:"

    async def load(self, key: str, shape: type[T]) -> T | None:
        """Return the record as `shape`, or None. A miss or a damaged copy is reloaded from memory.

        Raises `StoreFormatError` if the record does not fit `shape`. Errors of the memory and the
        cache pass through.
        """
        if (cached := await self._cache.get(self._prefix + key)) is not None:
            with suppress(ValueError, RecursionError):
                return msgspec.json.decode(cached, type=shape)
        record = await self.memory.get(key)
        return None if record is None else await self._keep(key, record.value, shape)

    async def commit(self, key: str, value: T) -> T:
        """Write the record unless it exists, and return the stored one: the same for all racers.

        Raises as `Memory.write` and `load` do.
        """
        record = await self.memory.write_once(key, value, ttl=self.ttl, text="")
        return await self._keep(key, record.value, type(value))

    async def _keep(self, key: str, data: object, shape: type[T]) -> T:
        try:
            value = msgspec.convert(data, shape)
        except msgspec.ValidationError as error:
            raise StoreFormatError(f"the record {key!r} cannot be read: {error}") from None
        await self._cache.put(self._prefix + key, json.dumps(data, ensure_ascii=False).encode())
        return value
