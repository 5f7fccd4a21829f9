"""Redirects that a page asks for itself, with `<meta http-equiv="refresh">` or a header."""

import re
from typing import NamedTuple

MAX_REFRESH_DELAY = 30
"""Seconds. A page that waits longer is there to be read: it is reloading, or ending a session."""

_REFRESH = re.compile(r"\s*([0-9]{1,9})[0-9.]*[\s;,]+(?:url\s*=\s*)?(.*)", re.I | re.S)


class Refresh(NamedTuple):
    """Where a page sends its reader. If `replaces_page`, the page's own text is only a notice."""

    target: str
    replaces_page: bool


def parse_refresh(content: str, *, in_noscript: bool = False) -> Refresh | None:
    """Read a value such as `0; url=/new`. Returns None if it names no target."""
    if (match := _REFRESH.fullmatch(content)) is None:
        return None
    target = match[2].strip()
    if target.startswith(("'", '"')):
        target = target[1:].partition(target[0])[0]
    # Inside <noscript> it mostly leads away from a whole article, to "please enable JavaScript".
    prompt = int(match[1]) <= MAX_REFRESH_DELAY and not in_noscript
    return Refresh(target, prompt) if target else None
