"""Embeddings from any server that speaks OpenAI's `/embeddings`."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec
from anyio.to_thread import run_sync
from msgspec import Struct

from frameweave.frames import CallError, UsageError
from frameweave.frames.checks import check_count, check_seconds
from frameweave.frames.errors import needs_extra

from .function import check_model

PREFIX = "openai:"


class _Item(Struct):
    embedding: list[float]
    index: int = 0


class _Reply(Struct):
    data: list[_Item]


class OpenAIEmbedder:
    """Embeds at an OpenAI-compatible endpoint. It needs the `openai` extra.

    The index records `openai:MODEL` and not the address, so opening someone else's index can
    never send your queries or your key to a server of their choice.

    Args:
        base_url: such as `http://localhost:11434/v1`. The default is `$OPENAI_BASE_URL`.
        api_key: the default is `$OPENAI_API_KEY`. A local server needs none.
        batch_size: the most texts in one request.
        timeout: seconds for each request. One that is throttled or fails is tried three times.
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
        self._api_key = api_key or os.environ.get("OPENAI_API_KEY") or "none"
        self._batch_size = check_count("batch_size", batch_size)
        self._timeout = check_seconds("timeout", timeout)
        with needs_extra("openai"):
            import openai
        self._openai = openai

    async def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """Raises `CallError`, which says whether trying again could help."""
        vectors: list[list[float]] = []
        # A client for each call leaves nothing to close, and nothing tied to one event loop.
        async with await run_sync(self._client) as client:
            for start in range(0, len(texts), self._batch_size):
                vectors += await self._request(client, texts[start : start + self._batch_size])
        return vectors

    @cached_property
    def _tls(self) -> Any:
        """Loading certificates is most of the cost of a new client, so it is done once."""
        import httpx2

        return httpx2.create_ssl_context()

    def _client(self) -> Any:
        return self._openai.AsyncOpenAI(
            base_url=self._base_url,
            api_key=self._api_key,
            timeout=self._timeout,
            http_client=self._openai.DefaultAsyncHttpxClient(verify=self._tls),
        )

    async def _request(self, client: Any, texts: Sequence[str]) -> list[list[float]]:
        try:
            response = await client.embeddings.with_raw_response.create(
                model=self.model.removeprefix(PREFIX),
                # Servers refuse an empty text, and not all of them know base64.
                input=[text or " " for text in texts],
                encoding_format="float",
            )
            items = msgspec.json.decode(response.content, type=_Reply).data
        except self._openai.APIStatusError as error:
            busy = error.status_code in (408, 429) or error.status_code >= 500
            detail = f"the server answered {error.status_code}: {error.response.text[:300]}"
            raise self._failure("model_error", detail, busy) from error
        except self._openai.APITimeoutError as error:
            raise self._failure("timeout", f"no answer in {self._timeout:g} s", True) from error
        except self._openai.APIConnectionError as error:
            raise self._failure("unavailable", "cannot reach the server", True) from error
        except msgspec.DecodeError as error:
            raise self._failure("model_error", f"the reply holds no embeddings: {error}") from None
        if len(items) != len(texts):
            raise self._failure("model_error", f"{len(items)} vectors for {len(texts)} texts")
        return [item.embedding for item in sorted(items, key=lambda item: item.index)]

    def _failure(self, code: str, detail: str, retryable: bool = False) -> CallError:
        if len(self._api_key) > 8:
            detail = detail.replace(self._api_key, "[key]")
        return CallError(code, f"{self.model}: {detail}", retryable)
