"""A search provider's protocol, with its query and result types."""

from datetime import datetime
from typing import Any, Protocol

from msgspec import Struct


class WebQuery(Struct, frozen=True):
    """One search. A provider applies what it can of the conditions, and ignores the rest."""

    text: str
    limit: int = 5
    include_domains: tuple[str, ...] = ()
    exclude_domains: tuple[str, ...] = ()
    freshness_days: int | None = None
    topic: str | None = None


class WebHit(Struct, frozen=True):
    """One result. `snippet` is the provider's plain text, and may not appear on the page."""

    url: str
    title: str = ""
    snippet: str = ""
    published_at: datetime | None = None


class WebHits(Struct, frozen=True):
    """The results, best first. `answer` is the provider's own summary, and `raw` its reply."""

    hits: tuple[WebHit, ...] = ()
    answer: str | None = None
    raw: Any = None


class Provider(Protocol):
    """A search service.

    It may also have `aclose()`, and `limits` that queries are fitted to, as in `Brave.limits`.
    """

    @property
    def name(self) -> str:
        """The name that errors and results show for this provider."""

    async def search(self, query: WebQuery) -> WebHits:
        """Answer with the hits, which may be none, or raise `ProviderError`."""
