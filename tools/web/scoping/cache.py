"""Remembered research: where a scoper keeps contexts, and for how long."""

from typing import TYPE_CHECKING, Protocol

import msgspec

from frameweave.frames import WrongTypeError
from frameweave.frames.checks import check_seconds

from .requests import WebRequest
from .results import WebContext

if TYPE_CHECKING:
    from frameweave.stores.memory.records import Memory


class WebCache(Protocol):
    """Where a scoper keeps results. An exception from either method becomes a warning.

    `key` is a digest of the rendered question, facts, options, queries and provider. The request's
    id is no part of it.
    """

    async def get(self, key: str, request: WebRequest) -> WebContext | None: ...

    async def save(self, key: str, request: WebRequest, context: WebContext) -> None: ...


class MemoryCache:
    """Keeps each context in a store's memory for `ttl` seconds, across restarts and processes."""

    def __init__(self, memory: "Memory", *, ttl: float = 86_400) -> None:
        if not hasattr(memory, "write"):
            raise WrongTypeError(f"MemoryCache takes store.memory, not {type(memory).__name__}")
        self._memory = memory
        self.ttl = check_seconds("ttl", ttl)

    async def get(self, key: str, request: WebRequest) -> WebContext | None:
        record = await self._memory.get(f"web/{key}")
        # It may have been saved with a longer life than this cache accepts.
        if record is None or self._memory.clock() - record.written_at.timestamp() >= self.ttl:
            return None
        try:
            return msgspec.convert(record.value, WebContext)
        except msgspec.ValidationError:
            return None

    async def save(self, key: str, request: WebRequest, context: WebContext) -> None:
        # With no text to be found by, what strangers wrote stays out of searches of the memory.
        await self._memory.write(f"web/{key}", context, ttl=self.ttl, text="")
