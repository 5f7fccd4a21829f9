"""What the HTTP providers share: deadlines, size limits, pacing and retries."""

import json
import os
import re
import ssl
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, ClassVar, Self

import anyio
import msgspec
from msgspec.structs import replace

from frameweave.combinators.runtime.backoff import Backoff, pause_after, should_retry
from frameweave.frames import UsageError
from frameweave.frames.checks import check_count, check_seconds
from frameweave.frames.errors import needs_extra
from frameweave.stores.http.errors import RETRYABLE_CODES, code_for_status
from frameweave.stores.http.keys import check_header, redact

from ..common.bodies import cause, check_user_agent, read_body
from ..common.errors import ProviderError
from ..common.queries import QueryLimits, fit, tidy
from ..common.urls import host_of, normalize_url
from .parsing import parse_time
from .protocol import WebHits, WebQuery

if TYPE_CHECKING:
    import httpx2

MAX_REPLY_BYTES = 4 << 20

_ERROR_FIELDS = ("error", "errors", "detail")


class HttpProvider:
    """A provider that speaks JSON over HTTP."""

    name: ClassVar[str]
    limits: ClassVar[QueryLimits] = QueryLimits()
    key_variable: ClassVar[str | None] = None
    default_base_url: ClassVar[str | None] = None
    default_concurrency: ClassVar[int] = 4

    def __init__(
        self,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        timeout: float = 20.0,
        attempts: int = 3,
        max_wait: float = 30.0,
        max_concurrency: int | None = None,
        user_agent: str | None = None,
    ) -> None:
        """Check the options. Nothing is sent until the first search.

        A search that fails as `rate_limited`, `timeout` or `unavailable` is retried. A wait that
        the service requests applies to every search through this object.

        Args:
            api_key: by default, the value of the provider's environment variable.
            base_url: where the service is, if not in its usual place.
            timeout: seconds for one request, to the last byte of its reply.
            attempts: how many times a request may be sent in all.
            max_wait: the longest wait to accept. Searches fail at once if a longer is requested.
            max_concurrency: requests in flight at once; by default `default_concurrency`.
            user_agent: the User-Agent header. Some services ask for a contact in it.

        Raises:
            UsageError: a key or base URL is missing, or an option cannot work.
            MissingExtraError: the `web` extra is not installed.
        """
        if (base_url := self.default_base_url if base_url is None else base_url) is None:
            raise UsageError(f"{self.name} needs the base URL of an instance")
        if max_concurrency is None:
            max_concurrency = self.default_concurrency
        self.base_url = normalize_url(base_url).partition("?")[0].rstrip("/")
        self.timeout = check_seconds("timeout", timeout)
        self.attempts = check_count("attempts", attempts)
        self.max_wait = check_seconds("max_wait", max_wait, zero=True)
        self._key = self._check_key(api_key)
        self._slots = anyio.Semaphore(check_count("max_concurrency", max_concurrency))
        self._not_before = float("-inf")
        self._client = _new_client(self.base_url, check_user_agent(user_agent))

    async def search(self, query: WebQuery) -> WebHits:
        """At most `query.limit` hits, which may be none. The text is shortened to fit `limits`.

        Raises:
            ProviderError: the search failed, after any retries. Its message never holds the key.
            UsageError: the provider is closed, or the limit is less than 1.
        """
        query = replace(query, text=fit(query.text, self.limits))
        check_count("limit", query.limit)
        if self._client.is_closed:
            raise UsageError(f"the {self.name} provider is closed")
        if not query.text:
            return WebHits()
        retry = Backoff(attempts=self.attempts, delay=0.25, max_delay=self.max_wait, jitter=0.25)
        attempt = 1
        async with self._slots:
            while True:
                await self._wait_for_turn()
                try:
                    return await self._search_once(query)
                except ProviderError as error:
                    if not should_retry(retry, error, attempt):
                        raise
                # A wait that the service requested takes the place of our own pause.
                if self._not_before <= anyio.current_time():
                    await anyio.sleep(pause_after(retry, attempt))
                attempt += 1

    async def aclose(self) -> None:
        """Close the connections. Closing twice is harmless."""
        await self._client.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.aclose()

    def _request(self, query: WebQuery) -> "httpx2.Request":
        raise NotImplementedError

    def _hits(self, reply: dict[str, Any]) -> WebHits:
        """Read a reply that came with a good status. It may still hold an error."""
        raise NotImplementedError

    def _is_search_result(self, reply: dict[str, Any]) -> bool:
        """Whether a reply without hits has the form in which the service says "nothing found"."""
        return isinstance(reply.get("results"), list)

    def _failure(self, status: int, reply: Any) -> tuple[str | None, str]:
        """The code, if the status alone would mislead, and the service's own words."""
        return None, ""

    def _requested_wait(self, headers: "httpx2.Headers") -> float:
        """Seconds that the reply asks us to leave before the next request."""
        requested = headers.get("retry-after", "").strip()
        if re.fullmatch(r"[0-9]{1,9}(?:\.[0-9]+)?", requested):
            return float(requested)
        until = parse_time(requested)
        return 0.0 if until is None else (until - datetime.now(UTC)).total_seconds()

    def _error(self, code: str, message: str) -> ProviderError:
        message = tidy(redact(message, self._key))[:400]
        return ProviderError(code, f"{self.name} {message}", code in RETRYABLE_CODES)

    async def _wait_for_turn(self) -> None:
        give_up = anyio.current_time() + self.max_wait
        while (wait := self._not_before - anyio.current_time()) > 0:
            if self._not_before > give_up:
                raise self._error(
                    "rate_limited",
                    f"asks for a wait of {wait:.0f} s, and max_wait is {self.max_wait:g} s",
                )
            await anyio.sleep(wait)

    async def _search_once(self, query: WebQuery) -> WebHits:
        response, body = await self._exchange(self._request(query))
        try:
            # Not msgspec, which refuses a whole reply for one snippet cut inside a surrogate pair.
            reply = json.loads(body.decode("utf-8-sig", "replace"))
        except (ValueError, RecursionError):
            reply = None
        status = response.status_code
        code, detail = (None, "") if response.is_success else self._failure(status, reply)
        if code != "quota" and (wait := self._requested_wait(response.headers)) > 0:
            self._not_before = max(self._not_before, anyio.current_time() + wait)
        if not response.is_success:
            detail = detail or body[:4096].decode(errors="replace") or response.reason_phrase
            raise self._error(code or code_for_status(status), f"answered {status}: {detail}")
        if not isinstance(reply, dict):
            raise self._error("bad_reply", "did not answer with a JSON object")
        try:
            found = self._hits(reply)
        except msgspec.ValidationError as error:
            raise self._error("bad_reply", f"answered in an unknown form: {error}") from None
        if not found.hits:
            self._check_empty(reply)
        return WebHits(found.hits[: query.limit], found.answer, reply)

    def _check_empty(self, reply: dict[str, Any]) -> None:
        """Services, and gateways in front of them, also send errors with the status 200."""
        if any(map(reply.get, _ERROR_FIELDS)) or not self._is_search_result(reply):
            code, detail = self._failure(200, reply)
            detail = detail or json.dumps(reply, ensure_ascii=False)
            raise self._error(code or "bad_reply", f"answered without results: {detail}")

    async def _exchange(self, request: "httpx2.Request") -> tuple["httpx2.Response", bytes]:
        import httpx2

        try:
            # One deadline for it all, since a body that trickles in defeats a read timeout.
            with anyio.fail_after(self.timeout):
                response = await self._client.send(request, stream=True)
                try:
                    body, cut = await read_body(response, MAX_REPLY_BYTES)
                finally:
                    await response.aclose()
        except TimeoutError:
            raise self._error("timeout", f"did not answer within {self.timeout:g} s") from None
        except (httpx2.HTTPError, OSError) as error:
            where = f"at {self.base_url} cannot be reached"
            raise self._error("unavailable", f"{where}: {cause(error)}") from error
        if cut:
            raise self._error("bad_reply", f"answered with more than {MAX_REPLY_BYTES:,} bytes")
        return response, body

    def _check_key(self, key: str | None) -> str:
        if self.key_variable is None:
            if key is not None:
                raise UsageError(f"{self.name} takes no key")
            return ""
        key = os.environ.get(self.key_variable, "") if key is None else key
        if not (key := check_header(f"the key for {self.name}", key)):
            raise UsageError(f"{self.name} needs a key: set {self.key_variable}")
        return key


def _new_client(base_url: str, user_agent: str) -> "httpx2.AsyncClient":
    with needs_extra("web"):
        import httpx2

    headers = {
        "User-Agent": user_agent,
        "Accept": "application/json",
        "Accept-Encoding": "gzip, deflate",
    }
    # A proxy from the environment could not reach a service on this machine.
    local = host_of(base_url) in ("localhost", "127.0.0.1", "::1")
    # Loading the system's certificates is slow, and plain HTTP has no use for them.
    verify = base_url.startswith("https:") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Redirects are not followed: they would hand the key and the query to another host.
    return httpx2.AsyncClient(
        headers=headers, timeout=None, verify=verify, trust_env=not local, follow_redirects=False
    )
