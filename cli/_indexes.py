"""What `index` and `ask` both do to keep an index and its vectors up to date."""

import os

from frameweave.stores import Embedder, Store, open_store
from frameweave.stores.backends.addresses import is_postgres
from frameweave.stores.embeddings import load_embedder
from frameweave.stores.model.vectors import Space, check_space

from ._terminal import counter


def is_new_index(db: str) -> bool:
    """Whether opening `db` would create a file."""
    return not is_postgres(db) and not os.path.exists(os.path.expanduser(db))


async def stored_vector_space(db: str) -> Space | None:
    """The model and width of the vectors in an index, or None if it has none."""
    async with open_store(db) as store:
        info = await store.info()
    return Space(info.model, info.dimensions) if info.model and info.dimensions else None


async def checked_embedder(name: str, base_url: str | None, stored: Space | None) -> Embedder:
    """Load an embedder, and check that it works and matches the stored vectors."""
    embedder = load_embedder(name, base_url=base_url)
    # Check the name first, since that needs no download.
    check_space(stored, embedder.model)
    [probe] = await embedder.embed(["How wide is a vector?"])
    check_space(stored, embedder.model, len(probe))
    return embedder


async def embed_missing(store: Store, embedder: Embedder) -> None:
    """Give the store its embedder, and vectors to the passages that it holds already."""
    with counter("Embedding", "passages") as on_progress:
        await store.reembed(embedder, on_progress=on_progress)
