"""Embeddings from any server that speaks OpenAI's `/embeddings`."""

import os
from collections.abc import Sequence
from typing import Any

import msgspec
from anyio.to_thread import run_sync
from msgspec import Struct

from frameweave.frames import CallError, UsageError
from frameweave.frames.checks import check_count, check_seconds

from ..http.sdk import SdkEndpoint
from .function import check_model

PREFIX = "openai:"


class _Embedding(Struct):
    embedding: list[float]
    index: int = 0


class _EmbeddingsReply(Struct):
    data: list[_Embedding]


class OpenAIEmbedder:
    """Embeds at an OpenAI-compatible endpoint. It needs the `openai` extra.

    The index records `openai:MODEL` and not the address, so opening someone else's index can
    never send your queries or your key to a server of their choice.

    Args:
        base_url: such as `http://localhost:11434/v1`. The default is `$OPENAI_BASE_URL`.
        api_key: the default is `$OPENAI_API_KEY`. A local server needs none.
        batch_size: the most texts in one request.
        timeout: seconds for each request. One that is throttled or fails is tried three times.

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
    ) -> None:
        self.model = PREFIX + check_model(model)
        self._base_url = base_url or os.environ.get("OPENAI_BASE_URL", "")
        if not self._base_url.startswith(("http://", "https://")):
            raise UsageError(
                f"{self.model} needs its server's address, such as http://localhost:11434/v1: "
                "give a base URL, or set OPENAI_BASE_URL"
            )
        self._batch_size = check_count("batch_size", batch_size)
        self._timeout = check_seconds("timeout", timeout)
        self._endpoint = SdkEndpoint("openai", self._base_url, api_key)

    async def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """One vector for each text, in order.

        Raises `CallError`, with the same code and `retryable` as `OpenAIModel` gives for that
        failure. The error never holds the key.
        """
        vectors: list[list[float]] = []
        try:
            # A client for each call leaves nothing to close, and nothing tied to one event loop.
            async with await run_sync(self._client) as client:
                for start in range(0, len(texts), self._batch_size):
                    vectors += await self._request(client, texts[start : start + self._batch_size])
        except CallError as error:
            raise self._endpoint.redacted(self.model, error) from None
        return vectors

    def _client(self) -> Any:
        return self._endpoint.new_client("AsyncOpenAI", self._base_url, timeout=self._timeout)

    async def _request(self, client: Any, texts: Sequence[str]) -> list[list[float]]:
        try:
            response = await client.embeddings.with_raw_response.create(
                model=self.model.removeprefix(PREFIX),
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
