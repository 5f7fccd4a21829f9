"""What a store needs of an embedding model."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable


@runtime_checkable
class Embedder(Protocol):
    """Turns texts into vectors, without blocking the event loop."""

    @property
    def model(self) -> str:
        """The name that an index records. Vectors made under another name are refused."""

    async def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """One vector for each text, in order and all of one width. They need not be normalised."""
