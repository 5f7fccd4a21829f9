"""A model server that is reached through its vendor's SDK."""

import os
from collections.abc import Mapping
from contextlib import aclosing, suppress
from importlib import import_module
from ssl import SSLContext
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from frameweave.frames import CallError, UsageError
from frameweave.frames.errors import needs_extra

from .bodies import read_up_to
from .errors import ServerError, is_spent_quota
from .keys import check_header, redact

MAX_ERROR_BYTES = 64 * 1024
MAX_ERROR_SHOWN = 600


class SdkEndpoint:
    """The address, key and error handling of one server, for chat models and embedders alike.

    Args:
        vendor: `openai` or `anthropic`, which names the SDK, the extra and the key's variable.
        api_key: the default is the SDK's environment variable.
        headers: sent with every request, and redacted like the key.

    Raises:
        UsageError: the URL, the key or a header cannot be sent. The message quotes none of them.
        MissingExtraError: the SDK is not installed.
    """

    def __init__(
        self, vendor: str, url: str, api_key: str | None, headers: Mapping[str, str] | None = None
    ) -> None:
        self.address = _host_and_port(url)
        self.key = check_header("the key", api_key or os.getenv(f"{vendor.upper()}_API_KEY", ""))
        self.headers = {k: check_header(f"the header {k}", v) for k, v in (headers or {}).items()}
        with needs_extra(vendor):
            self.sdk: Any = import_module(vendor)
            self.httpx: Any = import_module("httpx2")
        self.errors = (self.sdk.APIError, self.httpx.RequestError, OSError)
        """What a failed request raises, for `explain`."""
        self._tls: tuple[object, SSLContext] | None = None

    @property
    def tls(self) -> SSLContext:
        """The trusted certificates. Loading them is most of the cost of a first client.

        They are loaded again once `trust_settings` changes. Raises `UsageError` if they cannot be.
        """
        settings = trust_settings()
        if self._tls is None or self._tls[0] != settings:
            try:
                self._tls = settings, self.httpx.create_ssl_context()
            except OSError as error:
                if not (path := os.getenv("SSL_CERT_FILE")):
                    raise
                raise UsageError(f"SSL_CERT_FILE, {path}, cannot be loaded: {error}") from None
        return self._tls[1]

    def new_client(self, kind: str, base_url: str, **options: Any) -> Any:
        """Make the SDK's client of the class named `kind`. This blocks, so use a thread."""
        base_url, _, query = base_url.partition("?")
        options["default_query"] = dict(parse_qsl(query))
        # Azure's classic addresses take the key in a header that a redirect would carry along.
        azure = "api-version" in options["default_query"] and bool(self.key)
        if azure:
            options["default_headers"] = {"api-key": self.key, **options.get("default_headers", {})}
        http = self.sdk.DefaultAsyncHttpxClient(
            verify=self.tls,
            follow_redirects=not azure,
            limits=self.httpx.Limits(max_connections=None, max_keepalive_connections=32),
            event_hooks={"response": [self._on_response]},
        )
        make = getattr(self.sdk, kind)
        return make(base_url=base_url, api_key=self.key or "none", http_client=http, **options)

    def explain(self, error: BaseException, *, begun: bool = False) -> CallError:
        """The `CallError` for one of `errors`. It may quote the key until it is `redacted`.

        `begun` says that the server had accepted the request and started its reply.
        """
        if isinstance(error, self.sdk.APIStatusError):
            return ServerError(error.response.text, error.status_code)
        cause = error.__cause__ or error
        what = "an incomplete answer" if begun else "no answer"
        reason = f"{what} from {self.address}: {str(cause) or type(cause).__name__}"
        return CallError("unavailable", reason, retryable=True)

    def redacted(self, model: str, error: CallError) -> CallError:
        """The error as a caller may see it: with the model's name, short, and free of secrets."""
        message = redact(error.message, self.key, *self.headers.values())[:MAX_ERROR_SHOWN]
        return CallError(error.code, f"{model}: {message}", error.retryable)

    async def _on_response(self, response: Any) -> None:
        if not response.is_success:
            await self._read_body(response, MAX_ERROR_BYTES)
            if is_spent_quota(await response.aread()):
                response.headers["x-should-retry"] = "false"

    async def _read_body(self, response: Any, limit: int) -> bool:
        """Read a body before the SDK does, which sets no limit. Return whether it was cut."""
        async with aclosing(response.stream) as stream:
            body, cut = await read_up_to(aiter(stream), limit)
        response.stream = self.httpx.ByteStream(body)
        return cut


def trust_settings() -> object:
    """A value that changes with the environment's certificates, as when their file is replaced."""
    path, version = os.getenv("SSL_CERT_FILE", ""), None
    with suppress(OSError):
        status = os.stat(path)
        version = status.st_ino, status.st_mtime_ns
    return path, version, os.getenv("SSL_CERT_DIR")


def _host_and_port(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.netloc.rpartition("@")[2]
    except (ValueError, AttributeError):
        pass
    raise UsageError("the base URL must be like http://localhost:11434/v1")
