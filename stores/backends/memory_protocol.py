"""What a database must do to hold memory. `frameweave.testing.check_memory` checks one."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from msgspec import Struct

SWEEP = 16
"""Expired records that each write removes. It adds only one, so they cannot pile up."""


class StoredRecord(Struct, frozen=True):
    """A record as a backend keeps it. `value` is opaque, and times are seconds since the epoch."""

    tenant: str
    key: str
    value: bytes
    version: str
    written_at: float
    expires_at: float | None


class MemoryBackend(Protocol):
    """Keeps records by tenant and key. `Memory` has checked every argument.

    Each method is one transaction, atomic among all processes, and durable once it returns.
    A record with `expires_at <= now` is absent for every purpose, and may be removed. Keys are
    compared exactly and ordered by code point. `terms` count the words that find a record.
    """

    async def get(self, tenant: str, key: str, now: float) -> StoredRecord | None: ...

    async def put(self, record: StoredRecord, terms: Mapping[str, int]) -> None:
        """Replace whatever has this tenant and key, its terms too."""

    async def swap(
        self, record: StoredRecord, terms: Mapping[str, int], version: str | None
    ) -> StoredRecord | None:
        """Put it only if, at `record.written_at`, the key has `version`, or for None is absent.

        Either way, return what the key holds at the end of the transaction.
        """

    async def delete(self, tenant: str, key: str, version: str | None, now: float) -> bool:
        """Remove the record, if it has `version` or that is None. Say whether one was removed."""

    async def keys(self, tenant: str, prefix: str, after: str, limit: int, now: float) -> list[str]:
        """The first `limit` keys that start with `prefix` and come after `after`, in order."""

    async def search(
        self,
        tenant: str,
        terms: Sequence[str],
        keys: Sequence[str] | None,
        prefix: str,
        limit: int,
        now: float,
    ) -> list[tuple[StoredRecord, float]]:
        """The best records that have any of `terms`, with their scores; ties go by key.

        `keys` and `prefix` are applied before `limit`. No score depends on another tenant.
        """
