"""A context cache in Redis, for processes to share."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self, cast

from frameweave.frames import UsageError
from frameweave.frames.checks import check_count, check_seconds
from frameweave.frames.errors import needs_extra

from ..model.errors import StoreUnavailableError


class RedisCache:
    """Connects when first used. An outage raises `StoreUnavailableError`, and is never a miss.

    A malformed `url` raises `UsageError`. Without the `redis` extra, the error names the extra.

    Args:
        url: a `redis://`, `rediss://` or `unix://` address.
        ttl: seconds that an entry is kept.
        timeout: seconds for a connection, or for an answer.
        max_concurrency: how many connections may be open.
        prefix: is prepended to every key.
    """

    def __init__(
        self,
        url: str,
        *,
        ttl: float = 3600,
        timeout: float = 5,
        max_concurrency: int = 16,
        prefix: str = "frameweave:context:",
    ) -> None:
        with needs_extra("redis"):
            from redis import ConnectionError, RedisError
            from redis.asyncio import BlockingConnectionPool, Redis
            from redis.asyncio.retry import Retry
            from redis.backoff import NoBackoff

        self._milliseconds = math.ceil(min(check_seconds("ttl", ttl), 2**31) * 1000)
        self._prefix = prefix
        self._errors = (RedisError, OSError)
        check_seconds("timeout", timeout)
        check_count("max_concurrency", max_concurrency)
        try:
            pool = BlockingConnectionPool.from_url(
                url,
                max_connections=max_concurrency,
                timeout=timeout,
                socket_timeout=timeout,
                socket_connect_timeout=timeout,
                # Retry once, as an idle connection may have outlived a restart of the server.
                retry=Retry(NoBackoff(), 1, (ConnectionError,)),
            )
            pool.make_connection()  # type: ignore[no-untyped-call]  # Checks the URL's options.
        except (ValueError, TypeError):
            # The address is not repeated, since it may hold a password.
            raise UsageError("a Redis address looks like redis://HOST:PORT/DB") from None
        self._client = Redis.from_pool(pool)

    async def get(self, key: str) -> bytes | None:
        """Return the value, or None on a miss. Raises `StoreUnavailableError` in an outage."""
        with self._translate_errors():
            return cast(bytes | None, await self._client.get(self._prefix + key))

    async def put(self, key: str, value: bytes) -> None:
        """Store the value for `ttl` seconds. Raises `StoreUnavailableError` in an outage."""
        with self._translate_errors():
            await self._client.set(self._prefix + key, value, px=self._milliseconds)

    async def aclose(self) -> None:
        """Close the connections. Entries stay in Redis until they expire."""
        await self._client.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.aclose()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            raise StoreUnavailableError(f"Redis cannot be used: {error}", True) from error
