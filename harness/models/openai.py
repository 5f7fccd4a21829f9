"""The adapter for OpenAI's two APIs, and for every server that speaks one of them."""

from collections.abc import Mapping
from typing import Literal, Unpack

from frameweave.frames.checks import check_choice

from .adapter import HttpModel
from .apis import CHAT, RESPONSES
from .base import ModelOptions


class OpenAIModel(HttpModel):
    """A model at OpenAI, Azure, Gemini, OpenRouter, Ollama or any other compatible server.

    It needs the `openai` extra. Making the first one imports the SDK, which takes seconds, so do
    that at start-up. Nothing is sent before the first call.

    On the Responses API the server stores nothing unless `params` has `"store": True`: each request
    holds the whole conversation, with its encrypted reasoning. `max_tokens`, `reasoning_effort`,
    `verbosity` and `response_format` are translated for that API. `seed` and the penalties, which
    it lacks, are left out.

    Args:
        model: the server's name for it.
        base_url: the default is `$OPENAI_BASE_URL`, and then OpenAI's own server. The API's path
            may be left on. HTTP clients log the URL, so it may hold no password, and no query but
            Azure's `api-version`.
        api_key: the default is `$OPENAI_API_KEY`, which goes to whichever `base_url` you give. A
            local server needs none.
        headers: sent with every request. Their values are kept as secret as the key.
        attempts: tries in all, for a request that is throttled or fails before the first word of
            its answer, also inside a stream. `Retry-After` is obeyed. If a reused connection drops
            within a second, the request is resent once, and that does not count as an attempt.
        api: `"chat"` for chat completions, or `"responses"`. `"auto"` starts with chat
            completions, unless the base URL ends in `/responses`, and moves for good when the
            server says that it must.
        **options: those of `Model`, such as `params`, `timeout` and `max_concurrency`.

    Raises:
        UsageError: an option cannot work, or the vendor's own server is given no key.
        MissingExtraError: the SDK is not installed.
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
