"""The adapter for Anthropic's Messages API."""

from typing import Any

from msgspec.structs import replace

from frameweave.frames import ModelCall

from .adapter import HttpModel
from .apis import MESSAGES

_SAMPLING = ("temperature", "top_p", "top_k")
_VERSION_WITH_SAMPLING = "2023-06-01"


class AnthropicModel(HttpModel):
    """A model at Anthropic, or at a server that speaks its Messages API.

    It needs the `anthropic` extra, and reads `ANTHROPIC_API_KEY` and `ANTHROPIC_BASE_URL`. Its
    options and errors are those of `OpenAIModel`, apart from `api`. Making the first one imports
    the SDK, which takes seconds.

    The API demands `max_tokens`, so 8,192 is sent unless `params` has another. It refuses
    `temperature`, `top_p` and `top_k`, so they are sent only with
    `headers={"anthropic-version": "2023-06-01"}`.

    llama.cpp's `/v1/messages` ignores PDFs. It also sometimes omits the `message_start` event, and
    the answer's `input_tokens` is then 0.
    """

    _vendor = "anthropic"
    _default_url = "https://api.anthropic.com"
    _path = "/v1(?:/messages)?"
    _api = MESSAGES

    def _adapt(self, request: ModelCall) -> ModelCall:
        params, headers = request.params, self._endpoint.headers.items()
        versions = [v for k, v in headers if k.lower() == "anthropic-version"]
        if versions != [_VERSION_WITH_SAMPLING]:
            params = {key: value for key, value in params.items() if key not in _SAMPLING}
        return replace(request, params=params, schema=self._enforceable_schema(request.schema))

    def _enforceable_schema(self, schema: dict[str, Any] | None) -> Any:
        """The schema in the API's dialect. One that has no form there is only in the prompt."""
        if schema is None or _has_free_keys(schema):
            return None
        try:
            return self._endpoint.sdk.transform_schema(schema)
        except (ValueError, TypeError, AssertionError):
            return None


def _has_free_keys(schema: object) -> bool:
    """The API allows only the keys that are listed, so a mapping would always come back empty."""
    if isinstance(schema, list):
        return any(map(_has_free_keys, schema))
    if not isinstance(schema, dict):
        return False
    closed = schema.get("properties") or schema.get("additionalProperties") is False
    unlisted = schema.get("type") == "object" and not closed
    return unlisted or any(map(_has_free_keys, schema.values()))
