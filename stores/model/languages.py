"""The languages that have a stemmer, by their ISO 639-1 codes."""

import re
from collections.abc import Callable
from functools import cache

import Stemmer

from frameweave.frames import UsageError

ENGLISH = "en"

_NAMES = """ar arabic ca catalan cs czech da danish de german el greek en english eo esperanto
    es spanish et estonian eu basque fa persian fi finnish fr french ga irish hi hindi hu hungarian
    hy armenian id indonesian it italian lt lithuanian ne nepali nl dutch no norwegian pl polish
    pt portuguese ro romanian ru russian sr serbian st sesotho sv swedish ta tamil tr turkish
    yi yiddish""".split()  # noqa: SIM905
LANGUAGES = {
    code: name
    for code, name in zip(_NAMES[::2], _NAMES[1::2], strict=True)
    # PyStemmer that was built against an older libstemmer has fewer.
    if name in Stemmer.algorithms()
}
# These need no stemmer, since they are indexed by characters. Latin words in them are English.
_UNSPACED = {"ja": "japanese", "ko": "korean", "th": "thai", "zh": "chinese"}
_CODES = {word: code for code, name in LANGUAGES.items() for word in (code, name)}
_CODES |= {word: ENGLISH for pair in _UNSPACED.items() for word in pair} | {"nb": "no", "nn": "no"}

# A word loses its accents before it is stemmed, so that a query typed without them still matches.
# These put back the ones that a stemmer needs in order to know a common ending.
_ACCENTS = {
    "es": [("(?<=[cs])ion$", "ión"), ("(?<=log)ia(?=s?$)", "ía")],
    "fr": [("ee(?=s?$)", "ée"), ("(?<=it)e(?=s?$)", "é"), ("(?<=i)ere(?=s?$)", "ère")],
    "pt": [("cao$", "ção"), ("coes$", "ções")],
    "ru": [("(?<=[аеиоуыя])и", "й")],
}


def language_code(language: str) -> str:
    """Return the code for a code, a tag such as `pt-BR`, or an English name.

    Raises `UsageError` for a language that is not supported.
    """
    if code := _CODES.get(re.split("[-_]", str(language).lower())[0]):
        return code
    known = ", ".join(sorted(LANGUAGES | _UNSPACED))
    raise UsageError(f"there is no stemmer for the language {language!r}. Choose from: {known}")


@cache
def stemmer(language: str) -> Callable[[str], str]:
    """Return the function that stems a lower-case word without accents."""
    # With no cache of its own, a stemmer keeps nothing between calls, and threads can share it.
    stem_word = Stemmer.Stemmer(LANGUAGES[language], 0).stemWord
    accents = [(re.compile(plain), accented) for plain, accented in _ACCENTS.get(language, ())]

    def stem(word: str) -> str:
        for plain, accented in accents:
            word = plain.sub(accented, word)
        return str(stem_word(word))

    return stem
