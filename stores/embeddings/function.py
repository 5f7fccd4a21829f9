"""Any function as an embedder."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from anyio.to_thread import run_sync

from frameweave.combinators.runtime.callbacks import maybe_await
from frameweave.frames import UsageError, WrongTypeError
from frameweave.frames.checks import check_callable

from .prefixes import PrefixedEmbedder, Prefixes, name_with_prefixes, prefixed


class FunctionEmbedder(PrefixedEmbedder):
    """Embeds with `fn(texts)`, which gives a vector for each text: lists or an array.

    `fn` may be async. If it is not, it runs in a thread. `model` is the name that the index
    records, so change it whenever the vectors would change. `query_prefix` and `passage_prefix`
    go before each text of their kind, and become part of that name.

    Raises:
        WrongTypeError: `fn` is not callable, or a prefix is not text.
        UsageError: `model` is blank.
    """

    def __init__(
        self,
        fn: Callable[[list[str]], Any],
        *,
        model: str,
        query_prefix: str | None = None,
        passage_prefix: str | None = None,
    ) -> None:
        check_callable("fn", fn)
        self._prefixes = Prefixes(query_prefix, passage_prefix)
        self.model = name_with_prefixes(check_model(model), self._prefixes)
        self._fn = fn

    async def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """One vector for each text, in order. What `fn` raises passes through.

        Raises `WrongTypeError` if `fn` returns no vectors, and `UsageError` for a wrong count.
        """
        return await self._embed(prefixed(self._prefixes.passage_prefix, texts))

    async def _embed(self, texts: list[str]) -> list[list[float]]:
        if not texts:
            return []
        if inspect.iscoroutinefunction(self._fn):
            result = self._fn(texts)
        else:
            result = await run_sync(self._call, texts, abandon_on_cancel=True)
        result = await maybe_await(result)
        try:
            vectors = [list(map(float, vector)) for vector in result]
        except (TypeError, ValueError):
            raise WrongTypeError(
                f"the function for {self.model!r} must take a list of texts, "
                "and return a list of numbers for each"
            ) from None
        if len(vectors) != len(texts):
            raise UsageError(f"{self.model!r} gave {len(vectors)} vectors for {len(texts)} texts")
        return vectors

    def _call(self, texts: list[str]) -> Any:
        result = self._fn(texts)
        # A generator does its work as it is read, which must not be on the event loop.
        return list(result) if inspect.isgenerator(result) else result


def check_model(model: object) -> str:
    """Return a model's name. Raises `UsageError` if it is blank or not text."""
    if not isinstance(model, str) or not model.strip():
        raise UsageError(f"model must be a name, not {model!r}")
    return model
