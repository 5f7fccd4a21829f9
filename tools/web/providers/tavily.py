"""Tavily's search API."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from .http import HttpProvider
from .parsing import read_hits, text
from .protocol import WebHits, WebQuery

if TYPE_CHECKING:
    import httpx2

_RANGES = {1: "day", 7: "week", 30: "month", 31: "month", 365: "year"}


class Tavily(HttpProvider):
    """Searches with Tavily, which also writes a summary. The key is in `TAVILY_API_KEY`.

    It applies domain rules, `freshness_days` and `topic`.
    """

    name = "tavily"
    key_variable = "TAVILY_API_KEY"
    default_base_url = "https://api.tavily.com"

    def _request(self, query: WebQuery) -> "httpx2.Request":
        body: dict[str, Any] = {
            "query": query.text,
            "max_results": min(query.limit, 20),
            "include_answer": True,
            "topic": query.topic,
            "include_domains": query.include_domains,
            "exclude_domains": query.exclude_domains,
        }
        if query.freshness_days in _RANGES:
            body["time_range"] = _RANGES[query.freshness_days]
        elif query.freshness_days:
            body["start_date"] = f"{datetime.now(UTC) - timedelta(query.freshness_days):%Y-%m-%d}"
        return self._client.build_request(
            "POST",
            f"{self.base_url}/search",
            json={name: value for name, value in body.items() if value},
            headers={"Authorization": f"Bearer {self._key}"},
        )

    def _hits(self, reply: dict[str, Any]) -> WebHits:
        hits = read_hits(reply, "results", snippet="content", date="published_date")
        return WebHits(hits, text(reply, "answer") or None)

    def _is_search_result(self, reply: dict[str, Any]) -> bool:
        # Tavily's own client allows for a missing list. A result always repeats the query.
        return "query" in reply or super()._is_search_result(reply)

    def _failure(self, status: int, reply: Any) -> tuple[str | None, str]:
        detail = text(reply, "detail", "error") or text(reply, "detail")
        return "quota" if status in (432, 433) else None, detail
