"""From a model's name, as a user types it or an index records it, to its embedder."""

from frameweave.frames import UsageError

from ..model.embedder import Embedder
from .endpoint import PREFIX, OpenAIEmbedder
from .local import OnnxEmbedder
from .prefixes import split_name


def load_embedder(model: str, *, base_url: str | None = None) -> Embedder:
    """The embedder for a hub name, a folder, or `openai:NAME` at `base_url`.

    A name may end in prefixes, as in `?query_prefix=query:+&passage_prefix=passage:+`.
    `load_embedder((await store.info()).model)` gives the one that an index was made with.
    Raises `UsageError` for a base URL with a local model, and whatever the embedder's class raises.
    """
    model, prefixes = split_name(model)
    if model.startswith(PREFIX):
        return OpenAIEmbedder(model.removeprefix(PREFIX), base_url=base_url, **prefixes._asdict())
    if base_url is not None:
        raise UsageError(f"a base URL is for a model at an endpoint: name it {PREFIX}{model}")
    return OnnxEmbedder(model, **prefixes._asdict())
