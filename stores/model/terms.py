"""Text to search terms. Every backend indexes these terms, so all agree on what matches.

Case, accents and width are folded and endings removed. Scripts written without spaces
are indexed by single characters and by pairs. A camelCase name is indexed whole and by its parts,
and a stop word in capitals, such as US, also as it is written. A term never holds a space or a
quote.

A word's term in a language other than English is tagged, as in `de#haus`. So a query can be stemmed
in every language of an index, and each passage is matched only by the rules of its own.
"""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache, reduce
from operator import iadd

from frameweave.frames import InputError

from .japanese import without_function_words
from .languages import ENGLISH, stemmer
from .stop_words import STOP_WORDS

MAX_QUERY_LENGTH = 10_000
MAX_TERM_LENGTH = 64
MAX_REPEATS = 5
"""How many times a repeated query word counts. Ranking time grows with the square of this."""

_CACHED_TOKENS = 40_000
_LONGEST_CACHED_TOKEN = 32
# A space for each mark that only ever ends a word, so that more tokens are repeats.
_ENDS_WORD = bytes(set(string.punctuation.encode()) - set(b"'+#_"))
_PLAIN_ASCII = bytes.maketrans(_ENDS_WORD, b" " * len(_ENDS_WORD))

# Thai, Lao, Burmese, Khmer, kana, Han and Hangul, whose particles are joined to the word.
_UNSPACED = (
    "\u0e01-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3\u3005-\u3007\u3041-\u309a\u30a1-\u30fa"
    "\u30fc\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af"
)
# The vowel signs of Indic scripts are part of a word, though `\w` does not think so.
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0df3])"
_SYMBOLIC = r"[a-z](?:\+\+|#)(?![a-z])"
_WORD = re.compile(rf"{_SYMBOLIC}|[{_UNSPACED}]+|{_LETTER}+")
_ASCII_WORD = re.compile(rf"{_SYMBOLIC}|[a-z0-9]+")
_STARTS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
# Accents, Hebrew and Arabic vowel points, and characters that cannot be seen.
_MARKS = "\u00ad\u0300-\u036f\u05b0-\u05bd\u064b-\u065f\u200c\u200d\u2060\ufeff"
_MARK = re.compile(f"[{_MARKS}]")
# Unicode does not split these into a letter and an accent, but people type them as plain letters.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ŧ": "t", "æ": "ae", "œ": "oe", "þ": "th"}
    | {"\u0131": "i", "\u2019": "'", "\u02bc": "'", "\u02bb": ""}
)
_CLITIC = re.compile(r"(?<=\w)'(?:(?:s|d|m|re|ve|ll)\b|(?=t\b))")
_AS_WRITTEN = re.compile(
    rf"{_SYMBOLIC}|[{_UNSPACED}]+|(?:{_LETTER}|[{_MARKS}])+(?:['\u2019]t\b)?", re.IGNORECASE
)
_CASED_WORD = re.compile(rf"{_LETTER}+")
# Before the capital in "userId", "utf8String" and "HTTPServer", but not in "URLs" or "IPv6".
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z](?!s(?![a-z])|v[0-9])[a-z])")
_LONGEST_QUERY_IN_CAPITALS = 3
"""In a longer query with no small letter, capitals do not mark an acronym."""

_STOP_WORDS = frozenset(STOP_WORDS[ENGLISH].split())
_ACRONYMS = frozenset(word.upper() for word in _STOP_WORDS if len(word) > 1)
# Numbers, codes, C++, acronyms and unspaced scripts are the same in every language.
_IN_ANY_LANGUAGE = re.compile(rf"[0-9+#A-Z{_UNSPACED}]").search
_TAGGED = re.compile("[a-z]{2}#").match


@lru_cache(maxsize=65_536)
def term_of(word: str, language: str = ENGLISH) -> str:
    """Return the index term (the stem) of a word from `query_words`."""
    if language == ENGLISH or _IN_ANY_LANGUAGE(word):
        return word if word in _ACRONYMS else stemmer(ENGLISH)(word)
    return (tag_of(language) + (_fold(stemmer(language)(word)) or word))[:MAX_TERM_LENGTH]


def tag_of(language: str) -> str:
    """Return what the terms of a language's words start with."""
    return "" if language == ENGLISH else f"{language}#"


def language_of(term: str) -> str:
    """Return the language that a term is tagged with, or English."""
    return term[:2] if _TAGGED(term) else ENGLISH


def language_terms(language: str) -> list[str]:
    """Return the terms that mark a document as not English, and as being in this language."""
    return [] if language == ENGLISH else ["##", f"##{language}"]


class _TermsOfToken(dict[bytes, tuple[str, ...]]):
    """Remembers the terms of each token, the text between two spaces. Most tokens are repeats."""

    def __init__(self, language: str) -> None:
        self._language = language

    def __missing__(self, token: bytes) -> tuple[str, ...]:
        text = token.decode("utf-8", "surrogatepass")
        # Numbers are many, and would push the words out.
        if token.isdigit():
            return (text[:MAX_TERM_LENGTH],)
        found = tuple([term_of(word, self._language) for word in _indexed_words(text)])
        if len(token) <= _LONGEST_CACHED_TOKEN:
            if len(self) >= _CACHED_TOKENS:
                self.clear()
            self[token] = found
        return found


@cache
def _terms_of_token(language: str) -> Callable[[bytes], tuple[str, ...]]:
    return _TermsOfToken(language).__getitem__


def terms(text: str, language: str = ENGLISH) -> list[str]:
    """Return the terms to index for `text`, in order and with repeats."""
    tokens = text.encode("utf-8", "surrogatepass").translate(_PLAIN_ASCII).split()
    return reduce(iadd, map(_terms_of_token(language), tokens), [])


def name_terms(names: Iterable[str]) -> list[str]:
    """Return one term for each name as a whole, which only a query of just that name has too.

    No word gives such a term. A name too long for a term gives none.
    """
    wholes = ("#" + "+".join(terms(name.lower())) for name in names)
    return [whole for whole in dict.fromkeys(wholes) if 1 < len(whole) <= MAX_TERM_LENGTH]


def is_name_term(term: str) -> bool:
    """Whether a term is one of `name_terms`."""
    return term.startswith("#") and not term.startswith("##")


def required_terms(query: str, language: str = ENGLISH) -> list[str]:
    """Return the distinct terms that a passage needs in order to contain every query word.

    Raises `InputError` if the query is too long.
    """
    words = _words(check_query(query), singles=False)
    return list(dict.fromkeys(term_of(word, language) for word in words))


def query_words(query: str, language: str = ENGLISH) -> list[str]:
    """Return the words to rank by, with repeats. Raises `InputError` if the query is too long.

    Stop words are kept only when the query has no other words. One that is written in capitals,
    such as IT, is no stop word, and stays in capitals.
    """
    words = _words(check_query(query), singles=False)
    shouted = query.isupper() and len(words) > _LONGEST_QUERY_IN_CAPITALS
    stop_words = _stop_words(language)
    content = words if query.isascii() else plain_words(without_function_words(query))
    telling = [word for word in content if word not in stop_words]
    if not telling and language != ENGLISH:
        return query_words(query)
    telling = telling or words
    telling = telling if shouted else _acronyms(query) + telling
    if len(telling) <= MAX_REPEATS:
        return telling
    seen: Counter[str] = Counter()
    kept = []
    for word in telling:
        seen[term_of(word)] += 1
        if seen[term_of(word)] <= MAX_REPEATS:
            kept.append(word)
    return kept


def query_terms(query: str, language: str = ENGLISH) -> list[str]:
    """Return the terms of `query_words`. Raises `InputError` if the query is too long."""
    return [term_of(word, language) for word in query_words(query, language)]


def search_terms(query: str, languages: Sequence[str]) -> list[str]:
    """Return the terms of `query_words` in an index of these languages, which start with English.

    Each word's English term is followed by its tagged terms, in those languages where it is no
    stop word. Raises `InputError` if the query is too long.
    """
    kept = {language: set(query_words(query, language)) for language in languages[1:]}
    return [
        term
        for word in query_words(query)
        for term in word_terms(word, [ENGLISH, *(code for code in kept if word in kept[code])])
    ]


def word_terms(word: str, languages: Sequence[str]) -> list[str]:
    """Return the distinct terms that a word has in these languages. No passage has two of them."""
    return list(dict.fromkeys(term_of(word, language) for language in languages))


def part_terms(query: str, languages: Sequence[str] = (ENGLISH,)) -> list[str]:
    """Return the distinct terms of the parts of the query's camelCase names, without stop words."""
    parts = (part for parts in camel_case_names(query).values() for part in parts)
    return list(dict.fromkeys(term for part in parts for term in word_terms(part, languages)))


def camel_case_names(query: str) -> dict[str, list[str]]:
    """Return each camelCase name, as `query_words` has it, with its parts but for stop words."""
    if query.islower():
        return {}
    names = ((name, _parts(name)) for name in _CASED_WORD.findall(query))
    return {
        _fold(name)[:MAX_TERM_LENGTH]: telling
        for name, parts in names
        if (telling := [part for part in parts if part not in _STOP_WORDS])
    }


def plain_words(text: str) -> list[str]:
    """Return the words of `text` in order, folded but not stemmed."""
    return _words(text, singles=False)


def find_matches(
    text: str, query: str, languages: Sequence[str] = (ENGLISH,)
) -> list[tuple[int, int]]:
    """Return the `(start, end)` spans of `text` that match a query word, merged and in order.

    Raises `InputError` if the query is too long.
    """
    # A word that is a stop word in any of the languages is not worth showing.
    shown = set(query_words(query))
    shown = shown.intersection(*(query_words(query, code) for code in languages)) or shown
    wanted = {term for word in shown for term in word_terms(word, languages)}
    spans: list[tuple[int, int]] = []
    for word in _AS_WRITTEN.finditer(text):
        start, end = word.span()
        if not _STARTS_UNSPACED(word[0]):
            held = (term for code in languages for term in terms(word[0], code))
            found = [] if wanted.isdisjoint(held) else [(start, end)]
        else:
            pieces = ((at, min(at + size, end)) for at in range(start, end) for size in (1, 2))
            found = [(left, right) for left, right in pieces if _fold(text[left:right]) in wanted]
        for left, right in found:
            if spans and left <= spans[-1][1]:
                left = spans.pop()[0]
            spans.append((left, right))
    return spans


def check_query(query: str) -> str:
    """Return `query`, or raise `InputError` if it is longer than `MAX_QUERY_LENGTH`."""
    if len(query) > MAX_QUERY_LENGTH:
        raise InputError(
            f"the query has {len(query):,} characters, and the limit is {MAX_QUERY_LENGTH:,}"
        )
    return query


@cache
def _stop_words(language: str) -> frozenset[str]:
    """English ones always count: most documents quote some English, and so do many questions."""
    return _STOP_WORDS.union(plain_words(STOP_WORDS[language]))


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    bare = _MARK.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN)


def _indexed_words(text: str) -> list[str]:
    words = _words(text, singles=True)
    return words if text.islower() else words + _parts(text) + _acronyms(text)


def _parts(text: str) -> list[str]:
    """The parts of each camelCase name. A single letter, as in "iPhone", says nothing."""
    if not _HUMP.search(text):
        return []
    names = (parts for word in _CASED_WORD.findall(text) if len(parts := _HUMP.split(word)) > 1)
    return plain_words(" ".join(part for parts in names for part in parts if len(part) > 1))


def _acronyms(text: str) -> list[str]:
    return [] if text.islower() else [w for w in _CASED_WORD.findall(text) if w in _ACRONYMS]


def _words(text: str, *, singles: bool) -> list[str]:
    text = _fold(text)
    if "'" in text:
        text = _CLITIC.sub("", text)
    if text.isascii():
        return [word[:MAX_TERM_LENGTH] for word in _ASCII_WORD.findall(text)]
    words: list[str] = []
    for word in _WORD.findall(text):
        if len(word) > 1 and _STARTS_UNSPACED(word):
            words += (word[at : at + 2] for at in range(len(word) - 1))
            words += word if singles else ()
        else:
            words.append(word[:MAX_TERM_LENGTH])
    return words
