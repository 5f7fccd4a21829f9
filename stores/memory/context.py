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
    """Bytes by key. It may forget anything at any time, but an outage must raise."""

    async def get(self, key: str) -> bytes | None: ...

    async def put(self, key: str, value: bytes) -> None: ...


class LocalCache:
    """A cache in this process. Past `max_bytes`, what was used longest ago goes first."""

    def __init__(self, *, max_bytes: int = 32 << 20) -> None:
        self.max_bytes = check_count("max_bytes", max_bytes)
        self._entries: LruCache[str, bytes] = LruCache(max_bytes)

    async def get(self, key: str) -> bytes | None:
        return self._entries.get(key)

    async def put(self, key: str, value: bytes) -> None:
        self._entries.capacity = self.max_bytes  # A public attribute, which may have been changed.
        self._entries.put(key, value, len(key) + len(value) + _ENTRY_OVERHEAD)


class Context:
    """One task's records. Memory holds them, and the cache only ever holds copies.

    Args:
        session: sets this task's entries apart in the cache. It must differ wherever the records
            may, as in another database: the `version` of the task's first record does.
    """

    def __init__(self, memory: Memory, cache: ContextCache, *, session: str) -> None:
        self.memory = memory
        self._cache = cache
        self._prefix = f"{quote(memory.tenant, safe='')}:{quote(session, safe='')}:"

    async def load(self, key: str, shape: type[T]) -> T | None:
        """The record, or None. A miss, or a damaged copy, is made good from memory."""
        if (cached := await self._cache.get(self._prefix + key)) is not None:
            with suppress(ValueError, RecursionError):
                return msgspec.json.decode(cached, type=shape)
        record = await self.memory.get(key)
        return None if record is None else await self._keep(key, record.value, shape)

    async def commit(self, key: str, value: T) -> T:
        """Write the record unless there is one, and return the one that stands. Racers agree."""
        record = await self.memory.write_once(key, value, text="")
        return await self._keep(key, record.value, type(value))

    async def _keep(self, key: str, data: object, shape: type[T]) -> T:
        try:
            value = msgspec.convert(data, shape)
        except msgspec.ValidationError as error:
            raise StoreFormatError(f"the record {key!r} cannot be read: {error}") from None
        await self._cache.put(self._prefix + key, json.dumps(data, ensure_ascii=False).encode())
        return value
