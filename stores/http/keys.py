"""Checks API keys before they are sent, and keeps them out of error messages."""

import re

from frameweave.frames import UsageError


def check_header(what: str, value: str) -> str:
    """Return a key or header value without outer whitespace, such as a key file's newline.

    Raises `UsageError`, without quoting the value, unless it is one line of ASCII. HTTP libraries
    do quote a value that they refuse, so a bad one must never reach them.
    """
    if not (isinstance(value, str) and value.isascii() and value.strip().isprintable()):
        raise UsageError(f"{what} must be one line of ASCII text")
    return value.strip()


def redact(text: str, *secrets: str) -> str:
    """Replace each secret with `[key]`, since servers quote the key that they refuse.

    A short secret is replaced only as a whole word. Call this before truncating the text, which
    could leave half a secret behind.
    """
    for secret in filter(None, secrets):
        token = re.escape(secret.removeprefix("Bearer "))
        text = re.sub(token if len(secret) > 7 else rf"(?<!\w){token}(?!\w)", "[key]", text)
    return text
