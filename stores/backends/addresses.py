"""Telling a server's address from a file's, and naming either without its password."""

import re

_POSTGRES = re.compile(r"postgres(?:ql)?://(?:[^@/?]*@)?(?P<place>[^@?]*)(?:\?[^@]*)?")
_HOST = r"(?:\[[^\]]*\]|[^:,/]*)(?::\d*)?"
_PLACE = re.compile(rf"{_HOST}(?:,{_HOST})*(?:/.*)?")


def scheme_of(address: str) -> str | None:
    """The start of a URL, such as `https://`. One letter is a drive, and no scheme."""
    url = re.match(r"\s*[a-z][a-z0-9+]+://", address, re.IGNORECASE)
    return url[0] if url else None


def is_postgres(address: str) -> bool:
    return address.startswith(("postgresql://", "postgres://"))


def server_of(address: str) -> str | None:
    """The hosts, ports and database. None if part of a password could be taken for them."""
    parts = _POSTGRES.fullmatch(address)
    return parts["place"] if parts and _PLACE.fullmatch(parts["place"]) else None


def shown(address: str) -> str:
    """The address as it may be printed: a server's loses its user, password and options."""
    if not is_postgres(address):
        return address
    return f"postgresql://{server_of(address) or '...'}"
