"""The adapter for OpenAI's two APIs, and for every server that speaks one of them."""

from collections.abc import Mapping
from typing import Literal, Unpack

from frameweave.frames.checks import check_choice

from .adapter import HttpModel
from .apis import CHAT, RESPONSES
from .base import ModelOptions


class OpenAIModel(HttpModel):
    """A model at OpenAI, Azure, Gemini, OpenRouter, Ollama or any other compatible server.

    It needs the `openai` extra, and reads `OPENAI_API_KEY` and `OPENAI_BASE_URL`. Its other
    options are those of `HttpModel` and `Model`, as are the errors for bad ones.

    Args:
        api: `"chat"` for chat completions, or `"responses"`. `"auto"` starts with chat
            completions, unless the base URL ends in `/responses`, and moves when the server says
            that it must.
    """

    _vendor = "openai"
    _default_url = "https://api.openai.com/v1"
    _path = "/chat/completions|/responses"

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        attempts: int = 3,
        api: Literal["auto", "chat", "responses"] = "auto",
        **options: Unpack[ModelOptions],
    ) -> None:
        check_choice("api", api, ("auto", "chat", "responses"))
        super().__init__(
            model, base_url=base_url, api_key=api_key, headers=headers, attempts=attempts, **options
        )
        self._may_move = api == "auto"
        implied = self._may_move and self._given_path == RESPONSES.path
        self._api = RESPONSES if api == "responses" or implied else CHAT
