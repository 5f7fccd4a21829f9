"""A SearXNG instance."""

import re
from typing import TYPE_CHECKING, Any

from .http import HttpProvider
from .parsing import read_hits, text, with_sites
from .protocol import WebHits, WebQuery

if TYPE_CHECKING:
    import httpx2

_RANGES = ((1, "day"), (7, "week"), (31, "month"), (366, "year"))
# At the start of a word these choose an engine, a language or a timeout, or ask for a redirect.
_COMMAND = re.compile(r"(?<!\S)[!:<]+")


class SearXNG(HttpProvider):
    """Searches with the instance at `base_url`, which must have `json` in its `search.formats`.

    Domain rules are sent as `site:` terms, and `freshness_days` is rounded up to a day, week, month
    or year. Of the topics, only `news` has an effect.
    """

    name = "searxng"

    def _request(self, query: WebQuery) -> "httpx2.Request":
        parameters = {"q": _COMMAND.sub("", with_sites(query, self.limits)), "format": "json"}
        if query.topic == "news":
            parameters["categories"] = "news"
        wanted = query.freshness_days
        if covering := [name for days, name in _RANGES if wanted and wanted <= days]:
            parameters["time_range"] = covering[0]
        url = f"{self.base_url.removesuffix('/search')}/search"
        return self._client.build_request("GET", url, params=parameters)

    def _hits(self, reply: dict[str, Any]) -> WebHits:
        hits = read_hits(reply, "results", snippet="content", date="publishedDate")
        if not hits and (failed := reply.get("unresponsive_engines")):
            raise self._error("unavailable", f"found nothing while engines were failing: {failed}")
        return WebHits(hits)

    def _failure(self, status: int, reply: Any) -> tuple[str | None, str]:
        if status == 403:
            return None, "add json to search.formats in the instance's settings.yml"
        return None, text(reply, "error")
