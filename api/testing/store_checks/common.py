"""Test data and assertions that the store checks share."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Any, TypeAlias

from frameweave.stores import Document, Passage, Store
from frameweave.stores.model.terms import terms

Opener: TypeAlias = Callable[..., AbstractAsyncContextManager[Store]]
"""`open_store` with the address filled in."""


class WordEmbedder:
    """Hashes words into buckets, so texts that share words are similar. `kitten` equals `cat`."""

    def __init__(self, model: str = "words", width: int = 384) -> None:
        self.model = model
        self.width = width
        self.texts: list[str] = []

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """One vector of word counts for each text. The texts are also appended to `texts`."""
        self.texts += texts
        vectors = [[0.0] * self.width for _ in texts]
        for text, vector in zip(texts, vectors, strict=True):
            for term in terms(text.replace("kitten", "cat")):
                vector[zlib.crc32(f"{self.model} {term}".encode()) % self.width] += 1
        return vectors


def note(doc_id: str, *texts: str, **options: Any) -> Document:
    """A document with one passage for each of `texts`."""
    return Document(doc_id, tuple(map(Passage, texts)), **options)


async def found(store: Store, query: str = "", **options: Any) -> list[str]:
    """Search `store`, and return the `doc_id` of each hit in order."""
    return [hit.doc_id for hit in (await store.search(query, **options)).hits]


def same(actual: object, expected: object, about: object = None) -> None:
    """Raise `AssertionError` with both values if they differ. It also works under `python -O`."""
    if actual != expected:
        where = "" if about is None else f", for {about}"
        raise AssertionError(f"expected {expected!r}, got {actual!r}{where}")


@contextmanager
def refused(kind: type[Exception], words: str) -> Iterator[None]:
    """Raise `AssertionError` unless the block raises `kind` with `words` in its message."""
    try:
        yield
    except kind as error:
        same(words in str(error), True, f"{words!r} in {str(error)!r}")
    else:
        raise AssertionError(f"expected {kind.__name__}: {words}")
