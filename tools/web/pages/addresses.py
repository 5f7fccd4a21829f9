"""Which addresses the page reader may connect to."""

import socket
from collections.abc import Awaitable, Callable, Iterable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import anyio

from frameweave.frames import UsageError

from ..common.errors import PageError
from ..common.urls import check_texts, host_of, normalize_url, origin_of

IPAddress = IPv4Address | IPv6Address
Resolver = Callable[[str], Awaitable[Sequence[str]]]

MAX_ORIGINS = 1000

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# What `is_global` lets through in some versions of Python: protocol assignments, tunnels that lead
# to IPv4 addresses, documentation, and the address at which Azure serves its machines.
_SPECIAL = tuple(
    ip_network(network)
    for network in (
        "192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "2002::/16", "3fff::/20",
    )
)  # fmt: skip


def is_public(address: IPAddress) -> bool:
    """Whether `address` is on the public internet. IPv4 embedded in IPv6 is judged as IPv4."""
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        if address not in _GLOBAL_UNICAST:
            return False
    special = address.is_multicast or any(address in network for network in _SPECIAL)
    return address.is_global and not special


async def system_resolver(host: str) -> list[str]:
    """The IP addresses of `host`, from the operating system. Raises `OSError` if lookup fails."""
    found = await anyio.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]


class AddressPolicy:
    """Allows the listed origins at any address and, if `public`, the whole public internet.

    Construction raises `InputError` for a malformed origin, and `UsageError` for one with a path.
    """

    def __init__(self, origins: Iterable[str], public: bool, resolver: Resolver) -> None:
        self.origins = frozenset(
            map(_check_origin, check_texts("allow_origins", origins, MAX_ORIGINS))
        )
        self.public = public
        self._resolver = resolver

    async def addresses(self, url: str) -> list[IPAddress]:
        """The allowed addresses for `url`: at least one.

        Connect to these without resolving the name again, because DNS could then answer
        differently. Raises `PageError`: `blocked` if none is allowed, `unavailable` if the lookup
        fails.
        """
        origin = origin_of(url)
        named = origin in self.origins
        if not (named or self.public):
            raise PageError("blocked", f"{origin} is not one of the allowed origins")
        found = await self._resolve(host_of(url))
        allowed = [address for address in found if named or is_public(address)]
        if not allowed:
            raise PageError(
                "blocked", f"{origin} is not a public address, nor one of the allowed origins"
            )
        return allowed

    async def _resolve(self, host: str) -> list[IPAddress]:
        try:
            return [ip_address(host)]
        except ValueError:
            pass
        try:
            found = [ip_address(text) for text in dict.fromkeys(await self._resolver(host))]
        except (OSError, ValueError) as error:
            raise PageError("unavailable", f"cannot look up {host}: {error}", True) from error
        if not found:
            raise PageError("unavailable", f"{host} has no address", True)
        return found


def _check_origin(text: str) -> str:
    origin = origin_of(text)
    if normalize_url(text) != origin + "/":
        raise UsageError(f"an origin has no path: write {origin!r}, not {text!r}")
    return origin
