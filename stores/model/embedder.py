"""What a store needs of an embedding model."""

from collections.abc import Sequence
from typing import Protocol, cast, runtime_checkable

from frameweave.frames import InputError


@runtime_checkable
class Embedder(Protocol):
    """Turns texts into vectors, without blocking the event loop.

    One that treats queries unlike passages also has `async embed_query(text)`, giving one vector.
    A local one may have `async match_tokens(query, texts)`, as `OnnxEmbedder` does.
    """

    @property
    def model(self) -> str:
        """The name that an index records. Vectors made under another name are refused."""

    async def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """One vector for each text, in order and all of one width. They need not be normalised."""


async def embed_query(embedder: Embedder, text: str) -> Sequence[float]:
    """The vector to search with: from the embedder's own `embed_query`, if it has one.

    Raises `InputError` if `embed` gives the wrong number of vectors.
    """
    if (own := getattr(embedder, "embed_query", None)) is not None:
        return cast(Sequence[float], await own(text))
    if len(made := await embedder.embed([text])) != 1:
        raise InputError(f"{embedder.model!r} gave {len(made)} vectors for 1 text")
    return made[0]
