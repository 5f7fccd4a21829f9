"""Normalizes URLs, and matches hosts against domain rules."""

import re
import string
from collections.abc import Iterable
from ipaddress import IPv6Address
from urllib.parse import quote, urlsplit

from frameweave.frames import InputError, UsageError, WrongTypeError
from frameweave.frames.errors import needs_extra

MAX_URL_LENGTH = 8192

_DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"(?=.{1,253}$)[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*")
_ESCAPE = re.compile("%([0-9A-Fa-f]{2})")
_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~")
_TRACKING = re.compile(
    r"(?:utm_\w+|[dg]clid|[gw]braid|(?:fb|msclk|tw|tt|y)(?:cl)?id|igshid|srsltid|gad_source"
    r"|mc_[ce]id|mkt_tok|_hsenc|_hsmi|_g[al]|ref_src)(?:=|$)",
    re.IGNORECASE,
)


def normalize_url(url: str, *, keep_tracking: bool = False) -> str:
    """The canonical form of an http(s) URL. Raises as `origin_of` does.

    Removes the fragment, a default port, dot segments and tracking parameters, lowercases the host,
    and normalizes percent escapes. Keeps whatever could name a different page: the scheme, `www.`,
    the path's case, a trailing slash, and other parameters in their order.
    """
    origin = origin_of(url)
    parts = urlsplit(url.strip())
    pairs = [p for p in parts.query.split("&") if p and (keep_tracking or not _TRACKING.match(p))]
    query = "?" + _normalize_escapes("&".join(pairs)) if pairs else ""
    return origin + _remove_dot_segments(_normalize_escapes(parts.path)) + query


def origin_of(url: str) -> str:
    """The scheme, host and port of an http(s) URL, such as `https://example.org`.

    Raises `InputError` if the URL is malformed, too long, not http(s), or holds credentials, and
    `WrongTypeError` if it is not a string.
    """
    if not isinstance(url, str):
        raise WrongTypeError(f"a URL must be text, not {type(url).__name__}")
    if len(url) > MAX_URL_LENGTH:
        raise InputError(f"a URL may have {MAX_URL_LENGTH:,} characters, not {len(url):,}")
    try:
        url.encode()
        parts = urlsplit(url.strip())
        if parts.scheme not in _DEFAULT_PORTS:
            raise ValueError("it must start with http:// or https://")
        host, port = _normalize_host(parts.hostname or ""), parts.port
        if port == 0:
            raise ValueError("its port is 0")
    except ValueError as error:
        raise InputError(f"{url[:200]!r} is not a web address: {error}") from None
    if "@" in parts.netloc:
        raise InputError(f"a URL for {host} holds a user name or password, which is not accepted")
    return f"{parts.scheme}://{host}" + (
        "" if port in (None, _DEFAULT_PORTS[parts.scheme]) else f":{port}"
    )


def host_of(url: str) -> str:
    """The normalized host name of an http(s) URL. Raises as `origin_of` does."""
    return urlsplit(origin_of(url)).hostname or ""


def check_texts(name: str, values: Iterable[str], limit: int) -> tuple[str, ...]:
    """Return `values` as a tuple of at most `limit` strings, or raise `UsageError` for more.

    Raises `WrongTypeError` for other types. That includes a single string, which would otherwise be
    read as a list of its letters.
    """
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise WrongTypeError(f"{name} must be a list of strings, not {type(values).__name__}")
    texts = tuple(values)
    if not all(isinstance(text, str) for text in texts):
        raise WrongTypeError(f"{name} must hold only strings")
    if len(texts) > limit:
        raise UsageError(f"{name} may have {limit:,} entries, not {len(texts):,}")
    return texts


def check_domains(name: str, domains: Iterable[str], limit: int = 150) -> tuple[str, ...]:
    """Bare host names, from `Example.org`, `*.example.org` or `https://example.org/`.

    Duplicates are dropped. Raises `UsageError` for an invalid domain, and as `check_texts` does.
    """
    checked = []
    for domain in check_texts(name, domains, limit):
        bare = re.sub(r"^(?:https?://)?(?:\*?\.)?|/$", "", domain.strip().lower())
        try:
            checked.append(_normalize_host(bare).strip("[]"))
        except ValueError:
            raise UsageError(f"{name} takes domains such as example.org, not {domain!r}") from None
    return tuple(dict.fromkeys(checked))


def in_domains(host: str, domains: Iterable[str]) -> bool:
    """Whether `host` is one of `domains` or below one. `notexample.org` is not in `example.org`."""
    return any(host == domain or host.endswith("." + domain) for domain in domains)


def _normalize_host(host: str) -> str:
    if ":" in host and "%" not in host:
        return f"[{IPv6Address(host).compressed}]"
    if not host.isascii():
        with needs_extra("web"):
            import idna

        host = idna.encode(host, uts46=True).decode()
    host = host.lower().removesuffix(".")
    if not _HOST.fullmatch(host):
        raise ValueError("it has no valid host name")
    return host


def _normalize_escapes(text: str) -> str:
    def normalize(escape: re.Match[str]) -> str:
        character = chr(int(escape[1], 16))
        return character if character in _UNRESERVED else escape[0].upper()

    return _ESCAPE.sub(normalize, quote(text, safe="%/?:@!$&'()*+,;=[]"))


def _remove_dot_segments(path: str) -> str:
    kept: list[str] = []
    for segment in path.split("/")[1:]:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    return "/" + "/".join([*kept, ""] if path.endswith(("/.", "/..")) else kept)
