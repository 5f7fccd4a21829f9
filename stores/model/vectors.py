"""Vectors as a store keeps them, and the check that two models are never mixed."""

import asyncio
import math
from array import array
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from frameweave.frames import InputError

from .embedder import Embedder
from .errors import EmbeddingMismatchError

MAX_DIMENSIONS = 16_000
EMBED_BATCH = 256

# 32-bit floats, of length 1 unless all are 0. Python 3.11 cannot subscript `array`.
if TYPE_CHECKING:
    Vector: TypeAlias = array[float]
else:
    Vector = array


class Space(NamedTuple):
    """An embedding model and its width. Only vectors of the same space can be compared."""

    model: str
    dimensions: int


def check_space(stored: Space | None, model: str, dimensions: int | None = None) -> None:
    """Raise `EmbeddingMismatchError` if `stored` has another model or, when given, width."""
    if stored is None or (stored.model == model and dimensions in (None, stored.dimensions)):
        return
    width = "" if dimensions is None else f" ({dimensions} wide)"
    raise EmbeddingMismatchError(
        f"the index was embedded with {stored.model!r} ({stored.dimensions} wide), not "
        f"{model!r}{width}. Use that model, or re-embed the index with "
        "`frameweave index --reembed` or `await store.reembed(embedder)`"
    )


def to_vector(values: Sequence[float]) -> Vector:
    """Normalise to unit length. Raises `InputError` for a bad width or a non-finite value."""
    try:
        width, norm = len(values), math.hypot(*values)
    except (TypeError, OverflowError):
        raise InputError("a vector must be a sequence of numbers") from None
    if not 1 <= width <= MAX_DIMENSIONS:
        raise InputError(f"a vector must have 1 to {MAX_DIMENSIONS:,} numbers, not {width:,}")
    if not math.isfinite(norm):
        raise InputError("a vector must hold only finite numbers")
    return array("f", [value / norm for value in values] if norm else values)


async def embed(embedder: Embedder, texts: Sequence[str]) -> tuple[Space, list[Vector]]:
    """Embed one or more texts in batches, and return their space and normalised vectors.

    Raises `InputError` if the embedder returns the wrong number of vectors, mixed widths or bad
    values. The embedder's own exceptions pass through.
    """
    vectors: list[Vector] = []
    for start in range(0, len(texts), EMBED_BATCH):
        batch = texts[start : start + EMBED_BATCH]
        # Endpoints refuse an empty string, and a passage may have neither text nor title.
        made = await embedder.embed([text or " " for text in batch])
        if len(made) != len(batch):
            raise InputError(f"{embedder.model!r} gave {len(made)} vectors for {len(batch)} texts")
        vectors += await asyncio.to_thread(list, map(to_vector, made))
    if len(widths := sorted({len(vector) for vector in vectors})) > 1:
        raise InputError(f"{embedder.model!r} gave vectors of several widths: {widths}")
    return Space(embedder.model, widths[0]), vectors
