"""Tells the language of a document. A query is too short for that, and is never given to it."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from .languages import ENGLISH, LANGUAGES
from .stop_words import STOP_WORDS

SAMPLED_TEXTS = 6
SAMPLE_LENGTH = 240
LEAST_FOREIGN_WORDS = 2
LEAST_PROBABILITY = 0.5

_ENGLISH_WORDS = frozenset(STOP_WORDS[ENGLISH].split())
_FOREIGN_WORDS = frozenset(
    word for words in STOP_WORDS.values() for word in words.split() if len(word) > 1
).difference(_ENGLISH_WORDS)
# A word with an accent and no capital, so not a name, or one in a script that has a stemmer.
_FOREIGN_SPELLING = re.compile(
    "(?<![^ ])[a-z]*[\u00df-\u00f6\u00f8-\u024f]|[\u0370-\u06ff\u0900-\u097f\u0b80-\u0bff]{2,}"
)


def detect_language(texts: Sequence[str]) -> str:
    """Return the code of the language of a document's `texts`, or of English if it is unsure."""
    spread = texts[:: -(-len(texts) // SAMPLED_TEXTS) or 1]
    sample = " ".join([text[:SAMPLE_LENGTH] for text in spread])
    if not _may_be_foreign(sample):
        return ENGLISH
    code, probability = _identifier().classify(sample)
    code = "no" if code in ("nb", "nn") else code
    return code if code in LANGUAGES and probability >= LEAST_PROBABILITY else ENGLISH


def _may_be_foreign(sample: str) -> bool:
    """A check that takes microseconds, so that English and lists of names never load the model."""
    words = set(sample.lower().split())
    foreign = len(words & _FOREIGN_WORDS)
    if not sample.isascii():
        foreign += len(_FOREIGN_SPELLING.findall(sample))
    return foreign >= LEAST_FOREIGN_WORDS and foreign > len(words & _ENGLISH_WORDS)


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
