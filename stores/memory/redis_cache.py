"""A context cache in Redis, for processes to share."""

import math
from functools import partial
from typing import Any, Self, cast

import anyio

from frameweave.frames import UsageError
from frameweave.frames.checks import check_count, check_seconds
from frameweave.frames.errors import needs_extra

from ..model.errors import StoreUnavailableError


class RedisCache:
    """Connects when first used. An outage raises `StoreUnavailableError`, and is never a miss.

    `url` may name any node of a Redis Cluster: the other nodes are found from it.

    A malformed `url` raises `UsageError`. Without the `redis` extra, the error names the extra.

    Args:
        url: a `redis://`, `rediss://` or `unix://` address.
        ttl: seconds that an entry is kept.
        timeout: seconds for one operation, with any wait for a connection.
        max_concurrency: how many operations may be in flight, each on its own connection.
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
            from redis.asyncio import ConnectionPool, Redis, RedisCluster
            from redis.asyncio.retry import Retry
            from redis.backoff import NoBackoff
            from redis.exceptions import AskError, RedisClusterException

        self._milliseconds = math.ceil(min(check_seconds("ttl", ttl), 2**31) * 1000)
        self._prefix = prefix
        self._errors = (RedisError, RedisClusterException, OSError)
        self._redirect = AskError  # MovedError is one too.
        self._timeout = check_seconds("timeout", timeout)
        self._slots = anyio.Semaphore(check_count("max_concurrency", max_concurrency))
        options: dict[str, Any] = {
            "max_connections": max_concurrency,
            "socket_timeout": timeout,
            "socket_connect_timeout": timeout,
            # Retry once, as an idle connection may have outlived a restart of the server.
            "retry": Retry(NoBackoff(), 1, (ConnectionError,)),
        }
        try:
            pool = ConnectionPool.from_url(url, **options)
            pool.make_connection()  # type: ignore[no-untyped-call]  # Checks the URL's options.
        except (ValueError, TypeError):
            # The address is not repeated, since it may hold a password.
            raise UsageError("a Redis address looks like redis://HOST:PORT/DB") from None
        self._server = Redis.from_pool(pool)
        # With full coverage required, one lost shard would stop the keys of all the others.
        self._join_cluster = partial(
            RedisCluster.from_url, url, require_full_coverage=False, **options
        )
        self._cluster: RedisCluster | None = None

    async def get(self, key: str) -> bytes | None:
        """Return the value, or None on a miss. Raises `StoreUnavailableError` in an outage."""
        return cast(bytes | None, await self._execute("GET", self._prefix + key))

    async def put(self, key: str, value: bytes) -> None:
        """Store the value for `ttl` seconds. Raises `StoreUnavailableError` in an outage."""
        await self._execute("SET", self._prefix + key, value, "PX", self._milliseconds)

    async def aclose(self) -> None:
        """Close the connections. Entries stay in Redis until they expire."""
        await self._server.aclose()
        if self._cluster is not None:
            await self._cluster.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.aclose()

    async def _execute(self, *command: Any) -> Any:
        try:
            with anyio.move_on_after(self._timeout):
                async with self._slots:
                    return await self._send(command)
        except self._errors as error:
            raise StoreUnavailableError(f"Redis cannot be used: {error}", True) from error
        raise StoreUnavailableError(f"Redis did not answer within {self._timeout:g} s", True)

    async def _send(self, command: tuple[Any, ...]) -> Any:
        if self._cluster is None:
            try:
                return await self._server.execute_command(*command)  # type: ignore[no-untyped-call]
            except self._redirect:
                # Only a node of a cluster points to another server, and it has not run the command.
                self._cluster = self._cluster or self._join_cluster()
        return await self._cluster.execute_command(*command)
