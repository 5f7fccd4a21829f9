"""The exceptions that stores raise."""

from frameweave.frames import CallError, InputError


class StoreFormatError(InputError):
    """The address holds no index that this version can read. It has been left as it was."""


class EmbeddingMismatchError(InputError):
    """The index holds vectors of another model or width. Nothing has been written."""


class StoreUnavailableError(CallError):
    """The database cannot do this now: it is closed, down, locked, full or read-only.

    `retryable` is true if the same call may succeed later.
    """

    def __init__(self, message: str, retryable: bool = False) -> None:
        super().__init__("unavailable", message, retryable)
        self.args = (message, retryable)

    def __str__(self) -> str:
        return self.message


class SnapshotLostError(StoreUnavailableError):
    """The file changed under a read that could not lock it. Reading again sees the new commit."""


def closed_error(address: str) -> StoreUnavailableError:
    """The error for using a store after it was closed."""
    return StoreUnavailableError(f"the store {address} is closed")


def check_format(address: str, found: int, known: int, elsewhere: str) -> None:
    """Raise `StoreFormatError` unless the format version `found` is from 1 to `known`.

    For an older format, the message advises indexing into `elsewhere`.
    """
    if not 1 <= found <= known:
        fix = "upgrade frameweave" if found > known else f"index into {elsewhere}"
        raise StoreFormatError(
            f"{address} has {'a newer' if found > known else 'an older'} format "
            f"({found}) than this frameweave reads ({known}): {fix}"
        )
