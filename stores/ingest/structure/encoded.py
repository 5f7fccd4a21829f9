"""Finds base64 in a document: pictures, keys and attachments, which are not text."""

import re
from collections.abc import Sequence
from itertools import groupby

_DATA_URI = re.compile(
    r"data:[\w.+-]{1,40}/[\w.+-]{1,80}(?:;[\w=-]{1,40}){0,4},"
    r"(?:(?<=;base64,)[\w+/=%-]{16,}|(?=%)[^\s\"')]{64,})",
    re.ASCII,
)
_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")
# Programs wrap base64 at these widths. A line that is not wrapped must be far longer than any id.
_WRAPPED = (64, 70, 72, 76)
_UNWRAPPED = 200


def base64_edits(lines: Sequence[str]) -> dict[int, str]:
    """The lines that hold base64, each without it. An ellipsis stands for a `data:` address."""
    edits = {}
    bare = []
    for index, line in enumerate(lines):
        if len(line) < _WRAPPED[0]:
            continue
        if "data:" in line:
            edits[index] = _DATA_URI.sub("\u2026", line)
        elif " " not in (text := line.strip()) and _is_base64(text):
            bare.append(index)
    for _, pairs in groupby(enumerate(bare), lambda pair: pair[1] - pair[0]):
        run = [index for _, index in pairs]
        width = len(lines[run[0]].strip())
        if width >= _UNWRAPPED or (width in _WRAPPED and len(run) > 2):
            edits |= dict.fromkeys(run, "")
            tail = run[-1] + 1
            if tail < len(lines) and _is_remainder(lines[tail].strip()):
                edits[tail] = ""
    return edits


def _is_base64(text: str) -> bool:
    """Hashes have one case, and names run together have no digits."""
    mixed = text != text.lower() and text != text.upper()
    return mixed and _BASE64.fullmatch(text) is not None and re.search(r"\d", text) is not None


def _is_remainder(text: str) -> bool:
    return len(text) % 4 == 0 and _BASE64.fullmatch(text) is not None and not text.isalpha()
