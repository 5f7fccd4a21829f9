"""What a database must do to hold memory. `frameweave.testing.check_memory` checks one."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from msgspec import Struct

SWEEP = 16
"""How many expired records each write removes. A write adds only one, so they cannot pile up."""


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

    A method raises `StoreUnavailableError` if the database cannot be used.
    """

    async def get(self, tenant: str, key: str, now: float) -> StoredRecord | None:
        """Return the record, or None if it is absent or expired."""

    async def put(self, record: StoredRecord, terms: Mapping[str, int]) -> None:
        """Replace the record with this tenant and key, and its terms."""

    async def swap(
        self, record: StoredRecord, terms: Mapping[str, int], version: str | None
    ) -> StoredRecord | None:
        """Write only if the key has `version` at `record.written_at`. None means it is absent.

        Either way, return what the key holds at the end of the transaction.
        """

    async def delete(self, tenant: str, key: str, version: str | None, now: float) -> bool:
        """Remove the record if it has `version`, or that is None. Return whether it was removed."""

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
