"""A sentence-embedding model in ONNX form, run on this machine."""

import os
import re
import threading
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from anyio.to_thread import run_sync

from frameweave.frames import InputError
from frameweave.frames.checks import check_choice, check_count
from frameweave.frames.errors import needs_extra

from .function import check_model
from .prefixes import PrefixedEmbedder, Prefixes, name_with_prefixes, prefixed

if TYPE_CHECKING:
    from .network import Network

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

Pooling = Literal["mean", "cls"]

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_TOKENIZE_BATCH = 256


class OnnxEmbedder(PrefixedEmbedder):
    """Embeds with a local model. It needs the `embed` extra.

    The model is loaded at first use. One from the hub is downloaded once, and after that no
    network is needed.

    Args:
        model: a Hugging Face name, or a folder, with `tokenizer.json` and `model.onnx` or
            `onnx/model.onnx`.
        max_tokens: where texts are truncated. The default is the model's limit, up to 512.
        pooling: how tokens become one vector. The default is what the model states, or the mean.
        threads: how many cores to use. The default is all.
        query_prefix: goes before each query. The default is the prompt that the model states.
        passage_prefix: the same for passages. Prefixes that you give become part of `model`.

    Raises:
        InputError: `model` is neither a folder nor a hub name.
        UsageError: another option cannot work.
        MissingExtraError: the `embed` extra is not installed.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        max_tokens: int | None = None,
        pooling: Pooling | None = None,
        threads: int | None = None,
        query_prefix: str | None = None,
        passage_prefix: str | None = None,
    ) -> None:
        name = check_model(os.fspath(model))
        if os.path.isdir(name):
            name = str(Path(name).resolve())
        elif not _HUB_NAME.fullmatch(name):
            raise InputError(f"the model {name!r} is no folder, nor a name like {DEFAULT_MODEL}")
        if pooling is not None:
            check_choice("pooling", pooling, ("mean", "cls"))
        self._name = name
        self._prefixes = Prefixes(query_prefix, passage_prefix)
        self.model = name_with_prefixes(name, self._prefixes)
        self._pooling = pooling
        self._max_tokens = None if max_tokens is None else check_count("max_tokens", max_tokens)
        self._threads = 0 if threads is None else check_count("threads", threads)
        self._network: Network | None = None
        self._loading = threading.Lock()
        with needs_extra("embed"):
            import_module(".network", __package__)

    async def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """One unit vector for each text, in order. A cancelled call stops within one small batch.

        Raises `InputError` if the model cannot be downloaded or loaded, or if it states a pooling
        other than the mean or the first token.
        """
        return await self._embed(prefixed((await self._current_prefixes()).passage_prefix, texts))

    async def match_tokens(self, query: str, texts: Sequence[str]) -> Sequence[float]:
        """For each text, the mean over the query's tokens of their best cosine with its tokens.

        One vector blurs a passage's details, and this does not, so tree search uses it to choose
        among the best few. It costs as much as embedding the texts. Raises as `embed` does.
        """
        network = await self._loaded()
        [query] = prefixed(network.prefixes.query_prefix, [query])
        texts = prefixed(network.prefixes.passage_prefix, texts)
        return await run_sync(network.match_tokens, query, texts)

    async def _current_prefixes(self) -> Prefixes:
        return (await self._loaded()).prefixes

    async def _loaded(self) -> "Network":
        return self._network or await run_sync(self._load, abandon_on_cancel=True)

    async def _embed(self, texts: list[str]) -> list[list[float]]:
        network = await self._loaded()
        vectors: list[list[float]] = []
        for start in range(0, len(texts), _TOKENIZE_BATCH):
            tokens = await run_sync(network.tokenize, texts[start : start + _TOKENIZE_BATCH])
            found: dict[int, list[float]] = {}
            for group in network.group(tokens):
                batch = await run_sync(network.run, [tokens[index] for index in group])
                found.update(zip(group, batch, strict=True))
            vectors += (found[index] for index in range(len(tokens)))
        return vectors

    def _load(self) -> "Network":
        from .network import Network

        with self._loading:
            if self._network is None:
                self._network = Network(
                    self._name, self._max_tokens, self._pooling, self._threads, self._prefixes
                )
            return self._network
