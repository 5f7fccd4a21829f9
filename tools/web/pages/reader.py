"""The page reader: downloads a URL's main text, within limits on address, size and time."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from typing import TYPE_CHECKING, Self
from urllib.parse import urljoin

import anyio
from msgspec import Struct

from frameweave.frames import MissingExtraError, UsageError
from frameweave.frames.checks import check_callable, check_count, check_seconds
from frameweave.frames.errors import needs_extra
from frameweave.stores.http.errors import RETRYABLE_CODES, code_for_status

from ..common.bodies import cause, check_user_agent, read_body
from ..common.errors import PageError
from ..common.urls import normalize_url
from .addresses import AddressPolicy, IPAddress, Resolver, system_resolver
from .extraction import PDF, Content, extract, kind_of, may_hold_text
from .refresh import Refresh, parse_refresh

if TYPE_CHECKING:
    import httpx2

    from .cookies import Cookies

_REDIRECTS = (301, 302, 303, 307, 308)
_ADDRESSES_TRIED = 4
_ACCEPT = "text/html, application/xhtml+xml, application/pdf;q=0.8, text/*;q=0.8, */*;q=0.1"


class Page(Struct, frozen=True):
    """A page's text. `url` is where redirects ended; `truncated` says that the body was cut."""

    url: str
    title: str
    text: str
    content_type: str
    truncated: bool = False


class PageReader:
    """Reads HTML, text and PDF from the public internet, and from origins that you list.

    At every redirect, the name is resolved once and the connection goes to the address that was
    checked. No proxy is used, since a proxy would choose the address. Cookies last for the
    redirects of one read, and no longer.

    A meta refresh or a `Refresh` header is a redirect too. One that waits over 30 seconds, or
    stands in `<noscript>`, is followed only from a page with no text. The main text of HTML is
    found with trafilatura. Text is decoded as indexed files are, with the header's charset first.

    Construction raises `UsageError` or `WrongTypeError` for a bad argument, and `InputError` for a
    malformed origin.

    Args:
        allow_origins: origins, such as `http://wiki.internal:8080`, to read even if not public.
        public: false allows nothing but `allow_origins`.
        max_bytes: the size, after decompression, at which text is cut and a PDF is refused.
        timeout: seconds for one page, from the look-up to the extracted text.
        max_concurrency: how many pages may be read at once. Waiting does not count in `timeout`.
        resolver: an async function from a host name to its IP addresses.
        transport: an httpx2 transport. It gets each request with the checked address as its host,
            and the name in the `Host` header.
    """

    def __init__(
        self,
        *,
        allow_origins: Iterable[str] = (),
        public: bool = True,
        max_bytes: int = 5 << 20,
        max_redirects: int = 5,
        timeout: float = 15.0,
        max_concurrency: int = 8,
        user_agent: str | None = None,
        resolver: Resolver = system_resolver,
        transport: "httpx2.AsyncBaseTransport | None" = None,
    ) -> None:
        check_callable("resolver", resolver)
        self.max_bytes = check_count("max_bytes", max_bytes)
        self.max_redirects = check_count("max_redirects", max_redirects, least=0)
        self.timeout = check_seconds("timeout", timeout)
        self._policy = AddressPolicy(allow_origins, public, resolver)
        self._slots = anyio.Semaphore(check_count("max_concurrency", max_concurrency))
        # An extraction that outlives its deadline keeps its thread, so threads need a limit too.
        self._threads = ThreadPoolExecutor(max_concurrency, "frameweave-page")
        self._user_agent = check_user_agent(user_agent)
        self._transport = transport
        self._closed = False

    async def read(self, url: str) -> Page:
        """Download the page and extract its main text, which is never empty.

        Raises `PageError` if the page cannot be read, `UsageError` if the reader is closed, and
        `MissingExtraError` without the `web` extra.
        """
        async with self._slots:
            if self._closed:
                raise UsageError("the page reader is closed")
            self._transport = transport = self._transport or _new_transport()
            with anyio.move_on_after(self.timeout):
                return await self._follow_redirects(transport, url)
        raise PageError("timeout", f"{url} was not read within {self.timeout:g} s", True)

    async def aclose(self) -> None:
        """Close the transport, without waiting for extractions. Later reads raise `UsageError`."""
        self._closed = True
        self._threads.shutdown(wait=False)
        if self._transport is not None:
            await self._transport.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.aclose()

    async def _follow_redirects(self, transport: "httpx2.AsyncBaseTransport", first: str) -> Page:
        import httpx2

        from .cookies import Cookies

        url = _resolve_url("", first)
        cookies = Cookies()
        for _ in range(self.max_redirects + 1):
            try:
                async with aclosing(await self._get(transport, url, cookies)) as response:
                    cookies.keep(url, response.headers)
                    outcome = await self._read_response(url, response)
            except httpx2.InvalidURL as error:
                raise PageError("bad_url", f"{url} is not a web address: {error}") from error
            except httpx2.DecodingError as error:
                raise PageError("unreadable", f"cannot read {url}: {cause(error)}") from error
            except (httpx2.HTTPError, OSError) as error:
                raise PageError("unavailable", f"cannot get {url}: {cause(error)}", True) from error
            if isinstance(outcome, Page):
                return outcome
            url = outcome
        raise PageError(
            "too_many_redirects", f"{first} redirects more than {self.max_redirects} times"
        )

    async def _get(
        self, transport: "httpx2.AsyncBaseTransport", url: str, cookies: "Cookies"
    ) -> "httpx2.Response":
        import httpx2

        *others, last = (await self._policy.addresses(url))[:_ADDRESSES_TRIED]
        for address in others:
            request = self._request(
                url, cookies, address, connect_timeout=self.timeout / _ADDRESSES_TRIED
            )
            try:
                return await transport.handle_async_request(request)
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                continue
        return await transport.handle_async_request(
            self._request(url, cookies, last, connect_timeout=None)
        )

    def _request(
        self, url: str, cookies: "Cookies", address: IPAddress, connect_timeout: float | None
    ) -> "httpx2.Request":
        import httpx2

        named = httpx2.URL(url)
        usual = {
            "Host": named.netloc.decode(),
            "User-Agent": self._user_agent,
            "Accept": _ACCEPT,
            "Accept-Encoding": "gzip, deflate",
            # Connections are pooled by address, and one that was verified for this name must not
            # serve another.
            "Connection": "close",
        }
        headers = [*httpx2.Headers(usual).raw, *cookies.header_for(url)]
        extensions = {
            "sni_hostname": named.raw_host.decode(),
            "timeout": {"connect": connect_timeout},
        }
        pinned = named.copy_with(host=str(address))
        return httpx2.Request("GET", pinned, headers=headers, extensions=extensions)

    async def _read_response(self, url: str, response: "httpx2.Response") -> Page | str:
        """Return the page, or the URL to which the response redirects."""
        status = response.status_code
        if status in _REDIRECTS and (location := response.headers.get("location")):
            return _resolve_url(url, location)
        if not response.is_success:
            code = "not_found" if status in (404, 410) else "http_error"
            retryable = code_for_status(status) in RETRYABLE_CODES
            raise PageError(code, f"{url} answered {status}", retryable)
        media_type = response.headers.get("content-type", "").split(";")[0].strip().lower()
        unsupported = PageError("unsupported_type", f"{url} is {media_type[:100]}, not text")
        if not may_hold_text(media_type):
            raise unsupported
        body, truncated = await read_body(response, self.max_bytes)
        if (kind := kind_of(media_type, body)) is None:
            raise unsupported
        if truncated and kind == PDF:
            raise PageError("too_large", f"{url} is a PDF of more than {self.max_bytes:,} bytes")
        title, text, refresh = await self._extract(url, kind, body, response.charset_encoding)
        refresh = parse_refresh(response.headers.get("refresh", "")) or refresh
        if (target := _refresh_target(url, refresh, has_text=bool(text))) != url:
            return target
        if not text:
            raise PageError("unreadable", f"{url} has no text")
        return Page(url, title, text, kind if kind == PDF else media_type or kind, truncated)

    async def _extract(self, url: str, kind: str, body: bytes, charset: str | None) -> Content:
        try:
            return await asyncio.wrap_future(self._threads.submit(extract, kind, body, charset))
        except MissingExtraError as error:
            if kind != PDF:
                raise
            raise PageError("unsupported_type", f"{url} is a PDF, and {error}") from None
        except Exception as error:  # Parsers fail in many ways on untrusted input.
            raise PageError("unreadable", f"cannot read {url}: {cause(error)}") from error


def cache_key_of(reader: PageReader) -> object:
    """The settings that affect what a URL returns. Stored cache keys depend on this exact form."""
    policy = reader._policy
    return sorted(policy.origins), policy.public, reader.max_bytes, reader.max_redirects


def _new_transport() -> "httpx2.AsyncBaseTransport":
    with needs_extra("web"):
        import httpx2

    return httpx2.AsyncHTTPTransport(
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0)
    )


def _refresh_target(url: str, refresh: Refresh | None, *, has_text: bool) -> str:
    """The URL to go on to, which is `url` itself if this is the page to read."""
    if refresh is None or (has_text and not refresh.replaces_page):
        return url
    return _resolve_url(url, refresh.target)


def _resolve_url(base: str, url: str) -> str:
    try:
        return normalize_url(urljoin(base, url) if base else url, keep_tracking=True)
    except ValueError as error:
        raise PageError("bad_url", str(error)) from None
