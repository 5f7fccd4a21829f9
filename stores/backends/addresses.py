"""Telling a server's address from a file's, and naming either without its password."""

import re

_POSTGRES = re.compile(r"postgres(?:ql)?://(?:[^@/?]*@)?(?P<place>[^@?]*)(?:\?[^@]*)?")
_HOST = r"(?:\[[^\]]*\]|[^:,/]*)(?::\d*)?"
_PLACE = re.compile(rf"{_HOST}(?:,{_HOST})*(?:/.*)?")


def scheme_of(address: str) -> str | None:
    """Return the URL scheme, such as `https://`, or None. A single letter is a Windows drive."""
    url = re.match(r"\s*[a-z][a-z0-9+]+://", address, re.IGNORECASE)
    return url[0] if url else None


def is_postgres(address: str) -> bool:
    """Whether the address is a PostgreSQL URL."""
    return address.startswith(("postgresql://", "postgres://"))


def server_of(address: str) -> str | None:
    """Return the hosts, ports and database, or None if they might include part of a password."""
    parts = _POSTGRES.fullmatch(address)
    return parts["place"] if parts and _PLACE.fullmatch(parts["place"]) else None


def shown(address: str) -> str:
    """Return the address for printing: a server's has no user, password or options."""
    if not is_postgres(address):
        return address
    return f"postgresql://{server_of(address) or '...'}"
