"""The words that some models want before each query and each passage."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from frameweave.frames import UsageError, WrongTypeError


class Prefixes(NamedTuple):
    """None leaves a prefix to the model's own settings."""

    query_prefix: str | None = None
    passage_prefix: str | None = None


class PrefixedEmbedder:
    """Gives an embedder `embed_query`. Its `embed` is for passages."""

    _prefixes: Prefixes

    async def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        raise NotImplementedError

    async def embed_query(self, text: str) -> Sequence[float]:
        """The vector to search with. Raises as `embed` does."""
        query, passage = await self._current_prefixes()
        if query == passage:
            # Through `embed`, so that a subclass which overrides only that sees queries too.
            return (await self.embed([text]))[0]
        return (await self._embed(prefixed(query, [text])))[0]

    async def _current_prefixes(self) -> Prefixes:
        return self._prefixes

    async def _embed(self, texts: list[str]) -> list[list[float]]:
        """Embed the texts as they are."""
        raise NotImplementedError


def name_with_prefixes(model: str, prefixes: Prefixes) -> str:
    """The name for an index to record. It holds the prefixes, since they change the vectors.

    Raises `WrongTypeError` for a prefix that is not text.
    """
    given = {name: value for name, value in prefixes._asdict().items() if value is not None}
    for name, value in given.items():
        if not isinstance(value, str):
            raise WrongTypeError(f"{name} must be text, not {type(value).__name__}")
    return f"{model}?{urlencode(given, safe=':')}" if given else model


def split_name(name: str) -> tuple[str, Prefixes]:
    """Undo `name_with_prefixes`. Raises `UsageError` for an unknown option."""
    model, mark, options = name.rpartition("?")
    if not mark or "=" not in options:
        return name, Prefixes()
    given = dict(parse_qsl(options, keep_blank_values=True))
    if unknown := given.keys() - Prefixes._fields:
        raise UsageError(
            f"a model's name takes query_prefix and passage_prefix, not {min(unknown)}"
        )
    return model, Prefixes(**given)


def prefixed(prefix: str | None, texts: Iterable[str]) -> list[str]:
    """Each text with `prefix`, if there is one, before it."""
    return [(prefix or "") + text for text in texts]
