"""Memory: durable JSON records by tenant and key, with search, compare-and-set and expiry."""

import json
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import msgspec
from anyio import to_thread
from msgspec import Struct

from frameweave.frames import EncodeError, InputError, UsageError, WrongTypeError, new_id
from frameweave.frames.checks import check_callable, check_count, check_seconds

from ..backends.memory_protocol import MemoryBackend, StoredRecord
from ..model.terms import query_terms, terms

MAX_NAME_BYTES = 1024
MAX_VALUE_BYTES = 16 * 2**20
MAX_VALUE_DEPTH = 64
MAX_TEXT_LENGTH = 1_000_000
MAX_TTL = 100 * 365 * 86_400
MAX_RECORDS = 1000
"""Hits of one search, keys that it may be confined to, and keys read at a time."""


class MemoryRecord(Struct, frozen=True):
    """What a key holds. `value` is plain JSON data, and `score` is set by `search`.

    `msgspec.convert` turns `value` back into the type that was written.

    `version` is new at each write and never used again, even if the key is deleted or expires.
    """

    tenant: str
    key: str
    value: Any
    version: str
    written_at: datetime
    expires_at: datetime | None = None
    score: float | None = None


class Memory:
    """One tenant's records. No method reads or changes those of another.

    Each call is atomic among all processes that share the store, and a write is durable once it
    returns. One that is cancelled happens whole or not at all. An expired record is as if absent.

    Every method raises `InputError` for an empty, oversized or malformed key or tenant,
    `WrongTypeError` for an argument of the wrong type, and `StoreUnavailableError` if the database
    cannot be used.

    Args:
        clock: gives seconds since the epoch. Records are dated, and expire, by it.
    """

    def __init__(
        self,
        backend: MemoryBackend,
        *,
        tenant: str = "default",
        clock: Callable[[], float] = time.time,
    ) -> None:
        check_callable("clock", clock)
        self.backend = backend
        self.tenant = _check_name("tenant", tenant)
        self.clock = clock

    def for_tenant(self, tenant: str) -> "Memory":
        """The memory of another tenant, in the same store."""
        return Memory(self.backend, tenant=tenant, clock=self.clock)

    async def get(self, key: str) -> MemoryRecord | None:
        """Return the key's record, or None if it is absent or expired."""
        stored = await self.backend.get(self.tenant, _check_name("key", key), self.clock())
        return None if stored is None else _read(stored)

    async def write(
        self, key: str, value: object, *, ttl: float | None = None, text: str | None = None
    ) -> MemoryRecord:
        """Replace the key's record, with its expiry and its searchable text.

        Raises `EncodeError` if the value is not JSON data or holds NaN or infinity, `InputError` if
        it is too large or too deep, and `UsageError` for a `ttl` out of range.

        Args:
            value: JSON data, or anything that msgspec can turn into it, such as a dataclass.
            ttl: seconds until the record expires. By default it never does.
            text: what `search` finds it by. The default is every string in `value`, and `""`
                keeps it out of searches, which is also quicker to write.
        """
        record, counts = await self._prepare(key, value, ttl, text)
        await self.backend.put(record, counts)
        return _read(record)

    async def compare_and_set(
        self,
        key: str,
        value: object,
        *,
        version: str | None,
        ttl: float | None = None,
        text: str | None = None,
    ) -> MemoryRecord | None:
        """Write only if the key still has `version`; None means only if it holds nothing.

        Returns the new record, or None if nothing was written. Of several callers that give the
        same version, at most one succeeds.

        Raises as `write` does.
        """
        _check_version(version)
        record, counts = await self._prepare(key, value, ttl, text)
        current = await self.backend.swap(record, counts, version)
        return _read(record) if current and current.version == record.version else None

    async def write_once(
        self, key: str, value: object, *, ttl: float | None = None, text: str | None = None
    ) -> MemoryRecord:
        """Write unless the key holds a record, and return the one that it then holds.

        Callers that race all get the winner's record, which is what a checkpoint needs.

        Raises as `write` does.
        """
        record, counts = await self._prepare(key, value, ttl, text)
        current = await self.backend.swap(record, counts, None)
        assert current is not None, "the key was either taken or has just been written"
        return _read(current)

    async def delete(self, key: str, *, version: str | None = None) -> bool:
        """Remove the record, only if it has `version` when given. Return whether it was removed."""
        _check_name("key", key)
        _check_version(version)
        return await self.backend.delete(self.tenant, key, version, self.clock())

    async def list_keys(self, *, prefix: str = "") -> AsyncIterator[str]:
        """The keys in order. They are read a page at a time, so it is safe to delete as you go."""
        _check_name("prefix", prefix, empty=True)
        after = ""
        while page := await self.backend.keys(
            self.tenant, prefix, after, MAX_RECORDS, self.clock()
        ):
            for key in page:
                yield key
            after = page[-1]

    async def search(
        self, query: str, *, keys: Iterable[str] | None = None, prefix: str = "", limit: int = 10
    ) -> list[MemoryRecord]:
        """The records that best match any word of `query`, best first.

        `keys` and `prefix` narrow the search before it is ranked. An empty `keys` allows nothing.

        Raises `UsageError` for a `limit` out of range, and `InputError` if the query is too long or
        there are too many `keys`.
        """
        if not isinstance(query, str):
            raise WrongTypeError(f"query must be text, not {type(query).__name__}")
        if check_count("limit", limit) > MAX_RECORDS:
            raise UsageError(f"limit must be at most {MAX_RECORDS:,}, not {limit:,}")
        _check_name("prefix", prefix, empty=True)
        allowed = None if keys is None else _check_keys(keys)
        wanted = list(dict.fromkeys(query_terms(query)))
        if not wanted or allowed == []:
            return []
        found = await self.backend.search(self.tenant, wanted, allowed, prefix, limit, self.clock())
        return [_read(stored, score) for stored, score in found]

    async def _prepare(
        self, key: str, value: object, ttl: float | None, text: str | None
    ) -> tuple[StoredRecord, Counter[str]]:
        _check_name("key", key)
        if ttl is not None:
            check_ttl("ttl", ttl)
        if not isinstance(text, str | None):
            raise WrongTypeError(f"text must be text, not {type(text).__name__}")
        # Copied before the first await, so that later changes to `value` are not stored.
        with _encoding(key):
            data = msgspec.to_builtins(value, str_keys=True)
        encoded, counts = await to_thread.run_sync(_encode, key, data, text)
        now = self.clock()
        expires_at = None if ttl is None else now + ttl
        return StoredRecord(self.tenant, key, encoded, new_id(), now, expires_at), counts


def check_ttl(name: str, seconds: float) -> float:
    """Return `seconds`. Raises as `check_seconds` does, and `UsageError` past `MAX_TTL`."""
    if check_seconds(name, seconds) > MAX_TTL:
        raise UsageError(f"{name} must be at most 100 years, not {seconds} seconds")
    return seconds


@contextmanager
def _encoding(key: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise _too_deep(key) from None
    except (TypeError, ValueError) as error:
        raise EncodeError(f"the value for {key!r} cannot be stored as JSON: {error}") from None


def _encode(key: str, data: object, text: str | None) -> tuple[bytes, Counter[str]]:
    """The bytes to store, and the terms to find them by."""
    with _encoding(key):
        # msgspec's own encoder would turn NaN into null without a word.
        dumped = json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        encoded = dumped.encode()
    if len(encoded) > MAX_VALUE_BYTES:
        raise InputError(
            f"the value for {key!r} is {len(encoded):,} bytes, and the limit is {MAX_VALUE_BYTES:,}"
        )
    strings = list(_strings(key, data, 0))
    text = " ".join(strings) if text is None else text
    if len(text) > MAX_TEXT_LENGTH:
        raise InputError(
            f"{key!r} has {len(text):,} characters to search, and the limit is "
            f'{MAX_TEXT_LENGTH:,}: give a shorter text=, or text="" to keep it out of searches'
        )
    return encoded, Counter(terms(text))


def _strings(key: str, data: object, depth: int) -> Iterator[str]:
    """Every string in JSON data. The depth limit makes sure that it can be decoded again."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list | tuple):
        if depth >= MAX_VALUE_DEPTH:
            raise _too_deep(key)
        for item in data.values() if isinstance(data, dict) else data:
            yield from _strings(key, item, depth + 1)


def _too_deep(key: str) -> InputError:
    return InputError(f"the value for {key!r} is nested more than {MAX_VALUE_DEPTH} levels deep")


def _read(stored: StoredRecord, score: float | None = None) -> MemoryRecord:
    return MemoryRecord(
        stored.tenant,
        stored.key,
        json.loads(stored.value),
        stored.version,
        datetime.fromtimestamp(stored.written_at, UTC),
        None if stored.expires_at is None else datetime.fromtimestamp(stored.expires_at, UTC),
        score,
    )


def _check_name(name: str, value: str, *, empty: bool = False) -> str:
    if not isinstance(value, str):
        raise WrongTypeError(f"{name} must be text, not {type(value).__name__}")
    if not (value or empty):
        raise InputError(f"{name} must not be empty")
    encoded = value.encode(errors="replace")
    if len(encoded) > MAX_NAME_BYTES:
        raise InputError(f"{name} is {len(encoded):,} bytes, and the limit is {MAX_NAME_BYTES:,}")
    if "\0" in value or encoded.decode() != value:
        raise InputError(f"{name} must be Unicode text without NUL, not {value!r}")
    return value


def _check_version(version: str | None) -> None:
    if version is not None:
        _check_name("version", version)


def _check_keys(keys: Iterable[str]) -> list[str]:
    if isinstance(keys, str) or not isinstance(keys, Iterable):
        raise WrongTypeError(f"keys must be a list of keys, not {type(keys).__name__}")
    allowed = [_check_name("key", key) for key in islice(keys, MAX_RECORDS + 1)]
    if len(allowed) > MAX_RECORDS:
        raise InputError(f"a search may name at most {MAX_RECORDS:,} keys: use a prefix for more")
    return allowed
