"""Rejoins the words that a PDF's line ends have cut in two."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from .dom import name_set

BREAK = "\ufffe"
"""Stands for a hyphen at the end of a line, together with that line end."""

_BROKEN = re.compile(rf"(?<![\w-])([\w-]*+){BREAK}([\w{BREAK}-]*+)")
_WORD = re.compile(r"\w+(?:-\w+)*")
# English writes these with a hyphen, and they seldom begin or end a longer word.
_FIRST_PARTS = name_set(
    """all cross double eight eighty end fifty first five forty four full half high ill large long
    low nine ninety non off one open real second self seven seventy short single six sixty small
    third thirty three twenty two well"""
)
_LAST_PARTS = name_set(
    """aware based bound centric class driven effective free friendly in known level like made off
    only oriented owned party proof related scale side source specific term time to up wide"""
)
# A document this long that splits words would also have one of them whole.
_ENOUGH_WORDS = 300
# Chinese and Japanese have no spaces, so a line may end within a word.
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]")


class Hyphens:
    """Decides from a document's own words which line-end hyphens are part of the spelling.

    `other_spellings` collects the spelling that was not chosen, wherever that was a guess.
    """

    def __init__(self, pages: Sequence[str]) -> None:
        self.other_spellings: list[str] = []
        text = "\n".join(pages).lower()
        broken = _BROKEN.findall(text) if BREAK in text else []
        self._words = set(_WORD.findall(_BROKEN.sub(" ", text))) if broken else set()
        self._splits_words = any(left + right in self._words for left, right in broken)

    def mend(self, page: str) -> str:
        """`page` with each `BREAK` removed, or made a hyphen."""
        return _BROKEN.sub(self._spelling, page) if BREAK in page else page

    def _spelling(self, match: re.Match[str]) -> str:
        left, right = match[1], match[2].replace(BREAK, "")
        joined, hyphenated = left + right, f"{left}-{right}"
        if joined.lower() in self._words:
            return joined
        if hyphenated.lower() in self._words or _is_compound(left, right):
            return hyphenated
        if self._splits_words:
            return joined
        both_words = min(len(left), len(right)) > 2 and {left.lower(), right.lower()} <= self._words
        keep = both_words or "-" in joined or len(self._words) >= _ENOUGH_WORDS
        self.other_spellings.append(joined if keep else hyphenated)
        return hyphenated if keep else joined


def _is_compound(left: str, right: str) -> bool:
    before, after = left.rpartition("-")[2], right.partition("-")[0]
    if len(before) < 2 or len(after) < 2 or not (before[-1] + after[0]).isalpha():
        return True
    if before[-1].isupper() != after[0].isupper():
        return True
    return before.lower() in _FIRST_PARTS or after.lower() in _LAST_PARTS


def join_unspaced(lines: list[str], is_title: Callable[[str], bool]) -> list[str]:
    """Join each full line of Chinese or Japanese to the next. A short one ends its paragraph."""
    widths = {
        n: _width(line) for n, line in enumerate(lines) if _UNSPACED.match(line.rstrip()[-1:])
    }
    if not widths:
        return lines
    usual = sorted(widths.values())[len(widths) * 3 // 4]
    joined: list[str] = []
    for index, line in enumerate(lines):
        runs_on = widths.get(index - 1, 0) >= usual * 0.75 and _UNSPACED.match(line)
        if runs_on and not is_title(line) and not is_title(lines[index - 1]):
            joined[-1] = joined[-1].rstrip() + line
        else:
            joined.append(line)
    return joined


def _width(line: str) -> int:
    return len(line) + sum(unicodedata.east_asian_width(char) in "WF" for char in line)
