"""A model from its name, as on the command line."""

import os
from typing import Any

from frameweave.frames import UsageError, WrongTypeError

from .anthropic import AnthropicModel
from .base import Model
from .openai import OpenAIModel

_APIS: dict[str, type[OpenAIModel | AnthropicModel]] = {
    "openai": OpenAIModel,
    "anthropic": AnthropicModel,
}


def load_model(name: str, /, base_url: str | None = None, **options: Any) -> Model:
    """The model called `"openai:ID"`, `"anthropic:ID"` or just `"ID"`.

    A bare id is a model at the OpenAI-compatible server at `base_url` or `$OPENAI_BASE_URL`. It
    implies no vendor, so one of those is required. `options` go to the adapter.

    Raises:
        UsageError: a bare id has no server, or the adapter refuses its options.
        MissingExtraError: the vendor's SDK is not installed.
    """
    if not isinstance(name, str):
        raise WrongTypeError(f"a model's name must be text, not {type(name).__name__}")
    api, colon, model = name.partition(":")
    if colon and api in _APIS:  # Any other colon belongs to the id, as in "qwen3:8b".
        return _APIS[api](model, base_url=base_url, **options)
    if not (base_url or os.environ.get("OPENAI_BASE_URL")):
        raise UsageError(
            f"where is the model {name!r}? Give its server's base URL, such as "
            f"http://localhost:11434/v1, or write openai:{name} or anthropic:{name}"
        )
    return OpenAIModel(name, base_url=base_url, **options)
