"""Splits a query into words, and shortens it to a provider's limits."""

import re

from msgspec import Struct

from frameweave.frames.checks import check_count

_WORD = re.compile(r'"[^"]{1,100}"(?=[\s,.;:?!)]|$)[,.;:?!)]*|\S+')
_IDENTIFIER = re.compile(r'^".+"$|[A-Za-z]\S*\d|\d\S*[A-Za-z]|\w\w[._/:@]+\w|\d\.\d|\w(?:\+\+|#)$')
_INVISIBLE = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff\ufeff]")
_MAX_IDENTIFIER = 200

STOP_WORDS = frozenset(
    """a about an and any are as at be been by can could did do does for from had has have how i in
    is it its many me much of on or please should tell that the there this to was we were what
    what's when where which who whom whose why will with would you""".split()  # noqa: SIM905
)


class QueryLimits(Struct, frozen=True):
    """The longest query that a provider accepts. `words=None` allows any number of words.

    Raises `UsageError` for a limit below 1, and `WrongTypeError` for one that is not an integer.
    """

    characters: int = 400
    words: int | None = None

    def __post_init__(self) -> None:
        check_count("characters", self.characters)
        if self.words is not None:
            check_count("words", self.words)

    def allow(self, query: str) -> bool:
        """Whether `query` is within both limits."""
        return self._fits(len(query), len(query.split()))

    def _fits(self, characters: int, words: int) -> bool:
        return characters <= self.characters and (self.words is None or words <= self.words)


def tidy(text: str) -> str:
    """One line, with single spaces and no control characters."""
    return " ".join(_INVISIBLE.sub(" ", text).split())


def words_of(text: str) -> list[str]:
    """Split at spaces, except inside a quoted phrase."""
    return _WORD.findall(text)


def strip_punctuation(word: str) -> str:
    """The word without the punctuation of the sentence around it."""
    return word.lstrip("([\u201c\u00bf").rstrip(")],.;:?!\u201d\uff1f\u3002").removesuffix("'s")


def is_identifier(word: str) -> bool:
    """True for `CVE-2021-44228`, `2.17.1`, `os.path`, `C++` and a quoted phrase."""
    word = strip_punctuation(word)
    plain = word.isascii() or word.startswith('"')
    return plain and len(word) <= _MAX_IDENTIFIER and _IDENTIFIER.search(word) is not None


def fit(query: str, limits: QueryLimits) -> str:
    """Shorten `query` to `limits`: drop stop words, then words from the end, then identifiers.

    An identifier is kept or dropped whole. Other words are cut only if they could never fit, as
    happens in scripts that are written without spaces.
    """
    query = tidy(query)
    if limits.allow(query):
        return query
    words = words_of(query)
    ranks = [
        0 if is_identifier(w) else 2 if strip_punctuation(w).lower() in STOP_WORDS else 1
        for w in words
    ]
    kept: dict[int, str] = {}
    characters, count = -1, 0
    for index in sorted(range(len(words)), key=ranks.__getitem__):
        word = words[index]
        if ranks[index] and len(word) > limits.characters:
            word = word[: max(0, limits.characters - characters - 1)]
        size = (characters + 1 + len(word), count + len(word.split()))
        if word and limits._fits(*size):
            kept[index], (characters, count) = word, size
    return " ".join(kept[index] for index in sorted(kept))
