"""Reads the body of a request or a response, which the other side can make endless."""

from collections.abc import AsyncGenerator
from contextlib import aclosing


async def read_up_to(chunks: AsyncGenerator[bytes, None], limit: int) -> tuple[bytes, bool]:
    """Return the first `limit` bytes of `chunks`, and whether there were more. Closes `chunks`."""
    body = bytearray()
    async with aclosing(chunks):
        async for chunk in chunks:
            body += chunk
            if len(body) > limit:
                return bytes(body[:limit]), True
    return bytes(body), False
