"""What the adapters for model servers share: their options, and asking again after a refusal."""

import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, ClassVar, Unpack
from urllib.parse import parse_qs, urlsplit

from msgspec import Struct

from frameweave.combinators import Call
from frameweave.frames import CallError, ModelCall, UsageError
from frameweave.stores.http.errors import ServerError
from frameweave.stores.http.sdk import SdkEndpoint

from .apis import Api, WireRequest
from .base import Model, ModelOptions
from .draft import Draft
from .http import HttpSession, Transport
from .prompts import plain_name, show_schema
from .quirks import QUIRKS, build_request, explain_refusal, matching_quirks


class _Session(Struct):
    """The state of one open connection."""

    http: HttpSession
    quirks: set[str]


class HttpModel(Model):
    """A model behind an HTTP API. `OpenAIModel` documents the options, and what is raised."""

    _vendor: ClassVar[str]
    _default_url: ClassVar[str]
    _path: ClassVar[str]
    """A pattern for what is added to the base URL, which people often write themselves."""
    _api: Api
    _may_move = True

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        attempts: int = 3,
        **options: Unpack[ModelOptions],
    ) -> None:
        if not isinstance(model, str) or not model.strip():
            raise UsageError(f"model must be the server's name for a model, not {model!r}")
        prefix = self._vendor.upper()
        self.model = model
        url = base_url or os.environ.get(f"{prefix}_BASE_URL") or self._default_url
        self._endpoint = SdkEndpoint(self._vendor, url, api_key, headers)
        address, mark, query = url.partition("?")
        if "@" in urlsplit(url).netloc or parse_qs(query, True).keys() - {"api-version"}:
            raise UsageError(
                "the base URL is logged, so it takes no password, and no query but api-version: "
                "use a key"
            )
        base = re.sub(f"(?<!/)(?:{self._path})?/*$", "", address)
        if not self._endpoint.key and base == self._default_url:
            raise UsageError(f"{model} needs a key in {prefix}_API_KEY, or another base URL")
        self.provider, self.base_url = self._vendor, base  # For spans and prices.
        self._given_path = address.removeprefix(base).rstrip("/")
        self._transport = Transport(self._endpoint, base + mark + query, attempts)
        self._quirks: set[str] = set()
        options.setdefault("name", model)
        super().__init__(**options)

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[Any]:
        """Hold one HTTP client while a connection is open, and close it afterwards."""
        async with self._transport.open(self._api) as http:
            yield _Session(http, set())

    def _adapt(self, request: ModelCall) -> ModelCall:
        """Apply what depends on this adapter's options or SDK, which builders do not know."""
        return request

    async def _generate(self, request: ModelCall, draft: Draft, call: Call) -> None:
        draft.aliases = {plain_name(tool.name): tool.name for tool in request.tools}
        try:
            await self._converse(self._adapt(show_schema(request)), draft, call.state)
        except CallError as error:
            raise self._endpoint.redacted(self.model, error) from None

    async def _converse(self, request: ModelCall, draft: Draft, session: _Session) -> None:
        active = self._quirks | session.quirks
        wire = build_request(self._api, self.model, request, active)
        while True:
            try:
                await session.http.exchange(wire, draft)
            except ServerError as error:
                active, wire = self._work_around(error, request, active, wire)
            else:
                self._quirks |= {name for name in active if QUIRKS[name].scope == "model"}
                session.quirks |= {name for name in active if QUIRKS[name].scope == "connection"}
                return

    def _work_around(
        self, error: ServerError, request: ModelCall, active: set[str], refused: WireRequest
    ) -> tuple[set[str], WireRequest]:
        """One more quirk, and the request with its fix. Raises `CallError` if none helps."""
        matches = matching_quirks(refused.api, error)
        for name in matches:
            if self._may_move or not QUIRKS[name].move_to:
                wire = build_request(self._api, self.model, request, active | {name})
                # A fix that changes nothing in this request cannot be what the server meant.
                if wire != refused:
                    return active | {name}, wire
        raise explain_refusal(request, error, matches)
