"""A run's records in `Memory`. Each is written once, so concurrent runs agree on its value."""

from typing import Self, TypeVar
from urllib.parse import quote

import msgspec

from frameweave.frames import InputError
from frameweave.stores import Memory, MemoryRecord, StoreFormatError
from frameweave.stores.memory.context import Context, ContextCache

from .report import digest
from .request import ResearchRequest

T = TypeVar("T")


class Archive:
    """The records under `research:ID:` in the memory of the request's tenant."""

    def __init__(self, context: Context, request: ResearchRequest) -> None:
        self._context = context
        self._request = request

    @classmethod
    async def exists(cls, memory: Memory, request: ResearchRequest) -> bool:
        """Whether this request's id has been used before."""
        return await memory.get(_key(request, "request")) is not None

    @classmethod
    async def open(
        cls, memory: Memory, cache: ContextCache, request: ResearchRequest, retention: float | None
    ) -> Self:
        """Bind the request's id to its content, and return its archive.

        Raises `InputError` if the id belongs to a different request, and `StoreFormatError` if its
        record is damaged.
        """
        # Never from the cache, which may have outlived the database or be shared with another.
        bound = {"digest": request.digest, "request": request}
        record = await memory.write_once(_key(request, "request"), bound, ttl=retention, text="")
        match record.value:
            case {"digest": request.digest}:
                return cls(_context_of(record, memory, cache), request)
            case {"request": dict(before)}:
                now = msgspec.json.decode(msgspec.json.encode(request))
                edits = ", ".join(n for n in before | now if before.get(n) != now.get(n))
                raise InputError(
                    f"the id {request.id!r} belongs to a different request (changed: {edits}): "
                    "give the edited request a new id"
                )
        raise StoreFormatError(f"the record {record.key!r} is not a research request")

    async def load(self, name: str, shape: type[T]) -> T | None:
        """Return the committed record `name`, or None if there is none."""
        return await self._context.load(_key(self._request, name), shape)

    async def commit(self, name: str, value: T) -> T:
        """Write the record unless it exists, and return the stored value: the first writer wins."""
        return await self._context.commit(_key(self._request, name), value)

    async def save_snapshot(self, text: str) -> None:
        """Store a source's text under its hash."""
        key = _key(self._request, f"snapshot:{digest(text)}")
        await self._context.memory.write_once(key, text, ttl=self._context.ttl, text="")

    async def snapshot(self, hashed: str) -> str:
        """Return the text with that hash. Raises `StoreFormatError` if its record is missing."""
        key = _key(self._request, f"snapshot:{hashed}")
        record = await self._context.memory.get(key)
        if record is None or not isinstance(record.value, str):
            raise StoreFormatError(f"the record {key!r} has been removed or changed")
        return record.value


def _context_of(first: MemoryRecord, memory: Memory, cache: ContextCache) -> Context:
    """Date every record as the first, so that none outlives it and is taken for a later run's."""
    if first.expires_at is None:
        return Context(memory, cache, session=first.version)
    began, ends = first.written_at.timestamp(), first.expires_at.timestamp()
    dated = Memory(memory.backend, tenant=memory.tenant, clock=lambda: began)
    return Context(dated, cache, session=first.version, ttl=max(ends - began, 1e-6))


def _key(request: ResearchRequest, name: str) -> str:
    # Only the separator is escaped, so that the longest id still makes a key that fits.
    escaped = "".join(quote(c) if c in "%:" else c for c in request.id)
    return f"research:{escaped}:{name}"
