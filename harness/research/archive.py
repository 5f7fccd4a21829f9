"""A run's records in memory. Each is written once, so runners that race go on from the same one."""

from typing import Self, TypeVar
from urllib.parse import quote

import msgspec

from frameweave.frames import InputError
from frameweave.stores import Memory, StoreFormatError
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
        return await memory.get(_key(request, "request")) is not None

    @classmethod
    async def open(cls, memory: Memory, cache: ContextCache, request: ResearchRequest) -> Self:
        """Bind the request's id to its content, or raise `InputError` if it is bound to another."""
        # Never from the cache, which may have outlived the database or be shared with another.
        bound = {"digest": request.digest, "request": request}
        record = await memory.write_once(_key(request, "request"), bound, text="")
        match record.value:
            case {"digest": request.digest}:
                return cls(Context(memory, cache, session=record.version), request)
            case {"request": dict(before)}:
                now = msgspec.json.decode(msgspec.json.encode(request))
                edits = ", ".join(n for n in before | now if before.get(n) != now.get(n))
                raise InputError(
                    f"the id {request.id!r} belongs to a different request (changed: {edits}): "
                    "give the edited request a new id"
                )
        raise StoreFormatError(f"the record {record.key!r} is not a research request")

    async def load(self, name: str, shape: type[T]) -> T | None:
        return await self._context.load(_key(self._request, name), shape)

    async def commit(self, name: str, value: T) -> T:
        """Returns what stands, which is another runner's value if that one came first."""
        return await self._context.commit(_key(self._request, name), value)

    async def keep_snapshot(self, text: str) -> None:
        key = _key(self._request, f"snapshot:{digest(text)}")
        await self._context.memory.write_once(key, text, text="")

    async def snapshot(self, hashed: str) -> str:
        key = _key(self._request, f"snapshot:{hashed}")
        record = await self._context.memory.get(key)
        if record is None or not isinstance(record.value, str):
            raise StoreFormatError(f"the record {key!r} has been removed or changed")
        return record.value


def _key(request: ResearchRequest, name: str) -> str:
    # Only the separator is escaped, so that the longest id still makes a key that fits.
    escaped = "".join(quote(c) if c in "%:" else c for c in request.id)
    return f"research:{escaped}:{name}"
