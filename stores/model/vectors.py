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
    """Vectors compare only within one space."""

    model: str
    dimensions: int


def check_space(stored: Space | None, model: str, dimensions: int | None = None) -> None:
    """Refuse another model, or another width once that is known."""
    if stored is None or (stored.model == model and dimensions in (None, stored.dimensions)):
        return
    width = "" if dimensions is None else f" ({dimensions} wide)"
    raise EmbeddingMismatchError(
        f"the index was embedded with {stored.model!r} ({stored.dimensions} wide), not "
        f"{model!r}{width}. Use that model, or re-embed the index with "
        "`frameweave index --reembed` or `await store.reembed(embedder)`"
    )


def to_vector(values: Sequence[float]) -> Vector:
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
    """A vector for each of at least one text. What the embedder returns is checked."""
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
