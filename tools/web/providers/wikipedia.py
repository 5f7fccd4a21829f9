"""Wikipedia, or another MediaWiki site, through the action API's `list=search`."""

import re
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ..common.queries import QueryLimits
from ..common.urls import origin_of
from .http import HttpProvider
from .parsing import html_text, parse_time, rows, text, value_at
from .protocol import WebHit, WebHits, WebQuery

if TYPE_CHECKING:
    import httpx2

_CODES = {
    "ratelimited": "rate_limited",
    "maxlag": "rate_limited",
    "cirrussearch-too-busy-error": "unavailable",
    "cirrussearch-backend-error": "unavailable",
    "readapidenied": "unauthorized",
}
# Wildcards, fuzzy matches, and the marks that exclude a word.
_SYNTAX = re.compile(r"[*?~\\]|(?<!\S)[-!]+")


class Wikipedia(HttpProvider):
    """Searches Wikipedia, with no key. A hit's date is that of the article's last edit.

    `base_url` is a site, such as `https://de.wikipedia.org`, or the full URL of an `api.php`.
    Wikimedia asks for a `user_agent` that says how to reach you. By default one request is in
    flight at a time. `freshness_days` and `topic` are ignored, and only a scoper enforces domains.
    """

    name = "wikipedia"
    limits = QueryLimits(characters=300)
    default_base_url = "https://en.wikipedia.org"
    # The API's etiquette is one request at a time.
    default_concurrency = 1

    def _request(self, query: WebQuery) -> "httpx2.Request":
        parameters = {
            "action": "query",
            "list": "search",
            "srsearch": " ".join(_SYNTAX.sub(" ", query.text).split()),
            "srlimit": str(min(query.limit, 500)),
            "srprop": "snippet|timestamp",
            "format": "json",
            "formatversion": "2",
        }
        return self._client.build_request("GET", self._endpoint(), params=parameters)

    def _hits(self, reply: dict[str, Any]) -> WebHits:
        # This API reports its errors with the status 200.
        if reply.get("error"):
            code, detail = self._failure(200, reply)
            raise self._error(code or "bad_request", f"answered {detail or reply['error']}")
        hits = (
            WebHit(
                self._article(text(row, "title")),
                text(row, "title"),
                html_text(row, "snippet"),
                parse_time(text(row, "timestamp")),
            )
            for row in rows(reply, "query", "search", having="title")
        )
        return WebHits(tuple(hits))

    def _is_search_result(self, reply: dict[str, Any]) -> bool:
        # A wiki that does not know `list=search` completes the batch, with only a warning.
        complete = "batchcomplete" in reply and "warnings" not in reply
        return complete or isinstance(value_at(reply, "query", "search"), list)

    def _failure(self, status: int, reply: Any) -> tuple[str | None, str]:
        code = text(reply, "error", "code")
        return _CODES.get(code), f"{code} {text(reply, 'error', 'info')}".strip()

    def _endpoint(self) -> str:
        return self.base_url if self.base_url.endswith("/api.php") else f"{self.base_url}/w/api.php"

    def _article(self, title: str) -> str:
        name = quote(title.replace(" ", "_"), safe="/:,()")
        if self._endpoint() == f"{origin_of(self.base_url)}/w/api.php":
            return f"{origin_of(self.base_url)}/wiki/{name}"
        # A site that is not laid out as Wikimedia's are still has this form.
        return f"{self._endpoint().removesuffix('api.php')}index.php?title={name}"
