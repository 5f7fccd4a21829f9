"""What the reader and the providers share of HTTP."""

from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING

from frameweave.stores.http.bodies import read_up_to
from frameweave.stores.http.keys import check_header

if TYPE_CHECKING:
    import httpx2


@cache
def default_user_agent(contact: str | None = None) -> str:
    """Our User-Agent, with an email address or a URL at which sites can reach its user.

    Raises `UsageError` unless `contact` is one line of ASCII.
    """
    about = check_header("the contact", contact or "") or "web research client"
    return f"frameweave/{version('frameweave')} ({about})"


def check_user_agent(given: str | None) -> str:
    """Return `given`, or else the default. Raises `UsageError` unless it is one line of ASCII."""
    return check_header("user_agent", given or "") or default_user_agent()


async def read_body(response: "httpx2.Response", limit: int) -> tuple[bytes, bool]:
    """Up to `limit` bytes of the body, counted after decompression, and whether it had more."""
    import httpx2

    # One layer is unpacked a megabyte at a time. Layers within layers could hold the loop for
    # minutes without giving a byte, and we never ask for them.
    if len(response.headers.get_list("content-encoding", split_commas=True)) > 1:
        raise httpx2.DecodingError("the body is compressed more than once")
    return await read_up_to(response.aiter_bytes(), limit)


def cause(error: BaseException) -> str:
    return str(error) or type(error).__name__
