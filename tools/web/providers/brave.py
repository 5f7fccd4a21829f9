"""Brave's web search API."""

import re
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from ..common.queries import QueryLimits
from .http import HttpProvider
from .parsing import html_text, read_hits, text, with_sites
from .protocol import WebHits, WebQuery

if TYPE_CHECKING:
    import httpx2

_RANGES = {1: "pd", 7: "pw", 30: "pm", 31: "pm", 365: "py"}
_CODES = {
    "RATE_LIMITED": "rate_limited",
    "QUOTA_LIMITED": "quota",
    "SUBSCRIPTION_TOKEN_INVALID": "unauthorized",
}


class Brave(HttpProvider):
    """Searches with Brave. The key is in `BRAVE_API_KEY`.

    Domain rules are sent as `site:` terms, and `topic` is ignored. Its rate-limit headers are
    honoured, and by default one request is in flight at a time.
    """

    name = "brave"
    limits = QueryLimits(characters=400, words=50)
    key_variable = "BRAVE_API_KEY"
    default_base_url = "https://api.search.brave.com"
    # Plans are metered by the second, and each reply says whether the next request must wait.
    default_concurrency = 1

    def _request(self, query: WebQuery) -> "httpx2.Request":
        parameters = {
            "q": with_sites(query, self.limits),
            "count": str(min(query.limit, 20)),
            "result_filter": "web",
            "text_decorations": "false",
        }
        if days := query.freshness_days:
            today = datetime.now(UTC).date()
            parameters["freshness"] = _RANGES.get(days, f"{today - timedelta(days)}to{today}")
        return self._client.build_request(
            "GET",
            f"{self.base_url.removesuffix('/res/v1')}/res/v1/web/search",
            params=parameters,
            headers={"X-Subscription-Token": self._key},
        )

    def _hits(self, reply: dict[str, Any]) -> WebHits:
        return WebHits(
            read_hits(
                reply, "web", "results", snippet="description", date="page_age", read=html_text
            )
        )

    def _is_search_result(self, reply: dict[str, Any]) -> bool:
        # With no hits, `web` may be absent.
        return reply.get("type") == "search" or "web" in reply

    def _failure(self, status: int, reply: Any) -> tuple[str | None, str]:
        code = text(reply, "error", "code")
        return _CODES.get(code), f"{code} {text(reply, 'error', 'detail')}".strip()

    def _requested_wait(self, headers: "httpx2.Headers") -> float:
        # Each header has the figure for this second, then for this month. The month's is no
        # guide: an unlimited plan has 0 left, and a spent one is reported as an error.
        remaining, reset = (
            re.match(r"\s*([0-9]{1,9}(?:\.[0-9]+)?)", headers.get(f"x-ratelimit-{name}", ""))
            for name in ("remaining", "reset")
        )
        spent = remaining is not None and float(remaining[1]) == 0
        return max(float(reset[1]) if spent and reset else 0, super()._requested_wait(headers))
