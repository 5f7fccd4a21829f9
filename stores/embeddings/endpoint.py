"""Embeddings from any server that speaks OpenAI's `/embeddings`."""

import logging
import os
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from anyio.to_thread import run_sync
from msgspec import Struct

from frameweave.frames import CallError, UsageError
from frameweave.frames.checks import check_count, check_seconds

from ..http.errors import ServerError
from ..http.sdk import SdkEndpoint
from .function import check_model
from .prefixes import PrefixedEmbedder, Prefixes, name_with_prefixes, prefixed

PREFIX = "openai:"

MAX_VECTOR_BYTES = 2**20
"""The JSON of one text's vector, with room for the widest that a store takes."""

_KEPT = 0.75
"""The share of a text that is sent again, each time that the server finds it too long."""
_SHORTEST = 32
# Servers have no common code for this. llama.cpp and Ollama even answer it with a 500.
_TOO_LONG = re.compile(
    r"(?:input|prompt|text|sequence|batch).{0,40}too (?:large|long)|too many (?:input )?tokens"
    r"|context[ _](?:length|size)"
    r"|(?:maximum|max) (?:input |sequence )?length|less than \d+ tokens|tokens.per.request"
    r"|exceed.{0,40}tokens|tokens.{0,20}exceed|token limit",
    re.IGNORECASE,
)

log = logging.getLogger("frameweave")


class _Embedding(Struct):
    embedding: list[float]
    index: int = 0


class _EmbeddingsReply(Struct):
    data: list[_Embedding]


class _Endpoint(SdkEndpoint):
    def __init__(self, base_url: str, api_key: str | None, batch_size: int) -> None:
        super().__init__("openai", base_url, api_key)
        self._limit = MAX_VECTOR_BYTES * batch_size

    async def _on_response(self, response: Any) -> None:
        await super()._on_response(response)
        if response.is_success:
            if await self._read_body(response, self._limit):
                raise self.httpx.ReadError(f"the reply is longer than {self._limit:,} bytes")
        elif _is_too_long(response.status_code, response.text):
            response.headers["x-should-retry"] = "false"  # The SDK would retry a 500, in vain.


class OpenAIEmbedder(PrefixedEmbedder):
    """Embeds at an OpenAI-compatible endpoint. It needs the `openai` extra.

    The index records `openai:MODEL` and not the address, so opening someone else's index can
    never send your queries or your key to a server of their choice.

    A text that the server refuses as too long is embedded by its beginning, with a logged warning.

    Args:
        base_url: such as `http://localhost:11434/v1`. The default is `$OPENAI_BASE_URL`.
        api_key: the default is `$OPENAI_API_KEY`. A local server needs none.
        batch_size: the most texts in one request.
        timeout: seconds for each request. One that is throttled or fails is tried three times.
        query_prefix: goes before each query, for a model that was trained with one.
        passage_prefix: the same for passages. Prefixes become part of the recorded name.

    Raises:
        UsageError: there is no base URL, or an option cannot work.
        MissingExtraError: the `openai` extra is not installed.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        batch_size: int = 32,
        timeout: float = 120,
        query_prefix: str | None = None,
        passage_prefix: str | None = None,
    ) -> None:
        self._id = check_model(model)
        self._prefixes = Prefixes(query_prefix, passage_prefix)
        self.model = name_with_prefixes(PREFIX + model, self._prefixes)
        self._base_url = base_url or os.environ.get("OPENAI_BASE_URL", "")
        if not self._base_url.startswith(("http://", "https://")):
            raise UsageError(
                f"{self.model} needs its server's address, such as http://localhost:11434/v1: "
                "give a base URL, or set OPENAI_BASE_URL"
            )
        self._batch_size = check_count("batch_size", batch_size)
        self._timeout = check_seconds("timeout", timeout)
        self._endpoint = _Endpoint(self._base_url, api_key, self._batch_size)

    async def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """One vector for each text, in order.

        Raises `CallError`, with the same code and `retryable` as `OpenAIModel` gives for that
        failure. The error never holds the key.
        """
        return await self._embed(prefixed(self._prefixes.passage_prefix, texts))

    async def _embed(self, texts: Sequence[str]) -> list[list[float]]:
        vectors: list[list[float]] = []
        shortened: list[str] = []
        try:
            # A client for each call leaves nothing to close, and nothing tied to one event loop.
            async with await run_sync(self._client) as client:
                for start in range(0, len(texts), self._batch_size):
                    batch = texts[start : start + self._batch_size]
                    vectors += await self._embed_batch(client, batch, shortened)
        except CallError as error:
            raise self._endpoint.redacted(self.model, error) from None
        if shortened:
            message = "%s: %d of %d texts were too long, so only their beginnings were embedded"
            log.warning(message, self.model, len(shortened), len(texts))
        return vectors

    async def _embed_batch(
        self, client: Any, texts: Sequence[str], shortened: list[str]
    ) -> list[list[float]]:
        """Embed `texts`, adding to `shortened` those that had to be cut."""
        if (vectors := await self._unless_too_long(client, texts)) is not None:
            return vectors
        # A refusal does not say which text is too long, or whether they only are together.
        if half := len(texts) // 2:
            first = await self._embed_batch(client, texts[:half], shortened)
            return first + await self._embed_batch(client, texts[half:], shortened)
        (text,) = texts
        shortened.append(text)
        while vectors is None:
            text = text[: int(len(text) * _KEPT)]
            vectors = await self._unless_too_long(client, [text])
        return vectors

    async def _unless_too_long(self, client: Any, texts: Sequence[str]) -> list[list[float]] | None:
        try:
            return await self._request(client, texts)
        except ServerError as error:
            can_shrink = len(texts) > 1 or len(texts[0]) > _SHORTEST
            if can_shrink and _is_too_long(error.status, error.message):
                return None
            raise

    def _client(self) -> Any:
        return self._endpoint.new_client("AsyncOpenAI", self._base_url, timeout=self._timeout)

    async def _request(self, client: Any, texts: Sequence[str]) -> list[list[float]]:
        try:
            response = await client.embeddings.with_raw_response.create(
                model=self._id,
                # Servers refuse an empty text, and not all of them know base64.
                input=[text or " " for text in texts],
                encoding_format="float",
            )
            items = msgspec.json.decode(response.content, type=_EmbeddingsReply).data
        except self._endpoint.sdk.APITimeoutError:
            raise CallError("timeout", f"no answer in {self._timeout:g} s", True) from None
        except self._endpoint.errors as error:
            raise self._endpoint.explain(error) from None
        except msgspec.DecodeError as error:
            raise CallError("model_error", f"the reply holds no embeddings: {error}") from None
        if len(items) != len(texts):
            raise CallError("model_error", f"{len(items)} vectors for {len(texts)} texts")
        return [item.embedding for item in sorted(items, key=lambda item: item.index)]


def _is_too_long(status: int | None, message: str) -> bool:
    return status == 413 or (status in (400, 422, 500) and bool(_TOO_LONG.search(message)))
