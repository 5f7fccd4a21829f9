"""The cookies of one read, which some sites set on a redirect and want back."""

from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2

# Maps each byte to one character, so that a value goes back exactly as it came.
_BYTES = "latin-1"


class Cookies:
    """Goes by each URL's name, and not by the address that its request is sent to."""

    def __init__(self) -> None:
        # As in browsers, a cookie with no Domain goes back to its own host only.
        policy = DefaultCookiePolicy(strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain)
        self._jar = httpx2.Cookies(CookieJar(policy))

    def keep(self, url: str, headers: httpx2.Headers) -> None:
        """Store the cookies that these headers of a reply from `url` set."""
        reply = httpx2.Response(200, headers=headers.raw, request=httpx2.Request("GET", url))
        reply.headers.encoding = _BYTES
        self._jar.extract_cookies(reply)

    def header_for(self, url: str) -> list[tuple[bytes, bytes]]:
        """The Cookie header to send to `url`, if there is one."""
        request = httpx2.Request("GET", url)
        request.headers.encoding = _BYTES
        self._jar.set_cookie_header(request)
        return [(name, value) for name, value in request.headers.raw if name == b"Cookie"]
