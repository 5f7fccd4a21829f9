"""From an address to a connection, with errors that name the cause and never the password."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import errors
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format

from frameweave.frames import InputError

from ...model.errors import StoreFormatError, StoreUnavailableError
from ..addresses import server_of, shown

PgConnection = psycopg.AsyncConnection[tuple[Any, ...]]

CONNECT_TIMEOUT = 10
_DEFAULTS = {
    "fallback_application_name": "frameweave",
    # Notice within about half a minute that the server's machine has gone.
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# libpq gives no code for a failure to connect.
_PERMANENT_FAILURE = re.compile(
    "authentication failed|no password supplied|does not exist|pg_hba|permission denied"
    "|invalid .*value|certificate|does not support SSL"
)


class Server:
    """A server's connection options. `name` is safe to print. A bad address raises `InputError`."""

    def __init__(self, address: str) -> None:
        self.name = shown(address)
        self._options: dict[str, Any] = _DEFAULTS | _parse(address) | {"client_encoding": "UTF8"}
        if "PGCONNECT_TIMEOUT" not in os.environ:
            self._options.setdefault("connect_timeout", CONNECT_TIMEOUT)

    async def connect(self) -> PgConnection:
        """Open a connection.

        Raises `InputError` if retrying cannot help, as with a wrong password, and otherwise
        `StoreUnavailableError`.
        """
        try:
            connection = await PgConnection.connect(
                autocommit=True,
                cursor_factory=psycopg.AsyncRawCursor,
                # The best plan depends on the values: one term is rare, and the next everywhere.
                prepare_threshold=None,
                **self._options,
            )
        except (psycopg.Error, UnicodeError) as error:
            reason = _reason(error)
        else:
            connection.adapters.register_loader("bytea", _TextLoader)
            return connection
        # Raised out here, since psycopg's error holds the connection's options.
        message = f"cannot connect to {self.name}: {reason}"
        if _PERMANENT_FAILURE.search(reason):
            raise InputError(message)
        raise StoreUnavailableError(message, retryable=True)

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Turn server failures into store errors. Bugs in our own SQL pass through.

        Missing or corrupt tables raise `StoreFormatError`; invalid text, `InputError`; and outages,
        lock timeouts and missing privileges, `StoreUnavailableError`.
        """
        try:
            yield
        except UnicodeEncodeError:
            raise InputError("text with half a surrogate pair is not Unicode text") from None
        except errors.LockNotAvailable as error:
            message = f"another process has been writing to {self.name} for too long"
            raise StoreUnavailableError(message, retryable=True) from error
        except (errors.UndefinedTable, errors.UndefinedColumn, errors.DataCorrupted) as error:
            raise StoreFormatError(f"{self.name} is damaged: {_reason(error)}") from error
        except (errors.InsufficientPrivilege, errors.ReadOnlySqlTransaction) as error:
            raise StoreUnavailableError(f"cannot use {self.name}: {_reason(error)}") from error
        except (psycopg.OperationalError, errors.IdleInTransactionSessionTimeout) as error:
            permanent = (error.sqlstate or "").startswith("54")  # one of the server's fixed limits
            message = f"cannot use {self.name}: {_reason(error)}"
            raise StoreUnavailableError(message, retryable=not permanent) from error


class _TextLoader(Loader):
    """Text is kept as `bytea`. Bytes that are not text come back whole when encoded again."""

    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        return str(data, "utf-8", "surrogateescape")


def _parse(address: str) -> dict[str, Any]:
    try:
        if server_of(address) is not None and "\0" not in address:
            return conninfo_to_dict(address)
    except (psycopg.Error, UnicodeError):
        pass  # libpq's message quotes the address.
    raise InputError(
        "the address is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE"
        " with libpq's options. In a password or a value, write @ as %40, / as %2F, ? as %3F,"
        " & as %26, % as %25 and a space as %20"
    )


def _reason(error: Exception) -> str:
    first = str(error).partition("\n")[0]
    return " ".join(first.rpartition("failed: ")[2].removeprefix("FATAL:").split())
