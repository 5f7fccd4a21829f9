"""What a database must do to hold conversations. A backend may leave this out."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

END = 2**62
"""A position after every other."""

PAGE_BYTES = 4 * 2**20
"""A page ends with the row that takes its data to this size."""


class Row(Struct, frozen=True):
    """One entry of a journal. Reads select by `level` and find by `ref`; `data` is opaque UTF-8."""

    position: int
    level: int
    ref: str | None
    data: bytes


class Head(Struct, frozen=True):
    """A conversation's one mutable record. `version` is new at each change.

    `position` is that of the last row, and `turn` that of the row which began the last turn.
    `lease_left` is in seconds, and negative once the lease has lapsed.
    """

    version: str
    status: str
    position: int
    turn: int
    agent: str | None
    lease_left: float
    interrupt: bool
    expired: bool


class Change(Struct, frozen=True):
    """Rows to append and the head that follows them, if the head still has the version `expected`.

    None expects no conversation. `lease` and `keep` are seconds from now, and None keeps for ever.
    A `status` other than `"running"` clears the request to interrupt.
    """

    tenant: str
    chat: str
    expected: str | None
    version: str
    status: str
    position: int
    turn: int
    agent: str | None
    lease: float
    keep: float | None
    rows: Sequence[Row]


class Query(Struct, frozen=True):
    """Asks for a head, and up to `limit` rows of at least `level`, strictly between two positions.

    `ref` also asks for the position of the row that has it.
    """

    tenant: str
    chat: str
    after: int = 0
    before: int = END
    level: int = 0
    limit: int = 0
    newest_first: bool = False
    ref: str | None = None


class Page(Struct, frozen=True):
    """Answers a `Query`, as of one moment."""

    head: Head | None = None
    rows: Sequence[Row] = ()
    found: int | None = None


class Listed(Struct, frozen=True):
    """A conversation in a listing. A running one whose lease has lapsed is `"abandoned"`."""

    tenant: str
    chat: str
    status: str
    updated_at: float


class JournalBackend(Protocol):
    """Keeps an append-only journal and a head for each conversation, as a backend's `journal`.

    Each method is one transaction, atomic among all processes, and durable once it returns. Times
    are on the database's clock, so machines need not agree on theirs.

    A method raises `StoreUnavailableError` if the database cannot be used.
    """

    async def write(self, changes: Sequence[Change]) -> set[str]:
        """Apply each change whose expectation holds, and return their versions.

        A change whose version the head has already counts as applied, so a write whose outcome is
        unknown can be repeated.
        """

    async def read(self, queries: Sequence[Query]) -> list[Page]:
        """Answer each query, in order."""

    async def listing(
        self, tenant: str | None, status: str | None, after: tuple[str, str], limit: int
    ) -> list[Listed]:
        """The first unexpired conversations whose tenant and id sort past `after`."""

    async def request_interrupt(self, tenant: str, chat: str, turn: int) -> None:
        """Set `interrupt` if that turn is running. The version stays as it is."""

    async def interrupts(self) -> list[tuple[str, str, int]]:
        """The tenant, id and turn of each head with `interrupt` set and a lease that holds."""

    async def delete(self, tenant: str, chat: str, version: str) -> bool:
        """Remove the conversation and its rows if it has `version`. Return whether it did."""

    async def sweep(self, limit: int) -> int:
        """Remove up to `limit` expired conversations, and return how many."""
