"""Turns a question into web findings with their sources. It needs the `web` extra.

`WebScoper` is the way in. It plans queries, sends them to a `Provider`, and reads the best pages
with a `PageReader`. `WebOptions` tunes a search, and a `WebPack` asks several questions at once.
"""

# Imports go one way: `scoping` uses `providers` and `pages`, and all three use `common`.
from .common.errors import PageError, ProviderError
from .pages.reader import Page, PageReader
from .providers import (
    PROVIDERS,
    Brave,
    Provider,
    SearXNG,
    Tavily,
    WebHit,
    WebHits,
    WebQuery,
    Wikipedia,
)
from .scoping.cache import MemoryCache, WebCache
from .scoping.planner import plan_queries
from .scoping.requests import WebOptions, WebPack, WebQuestion, WebRequest
from .scoping.results import (
    PackOverview,
    PackScope,
    WebContext,
    WebEvent,
    WebFailure,
    WebFinding,
    WebMeta,
    WebPackResult,
    WebPlan,
    WebResult,
    WebSource,
)
from .scoping.scoper import WebScoper

__all__ = [
    "PROVIDERS",
    "Brave",
    "MemoryCache",
    "PackOverview",
    "PackScope",
    "Page",
    "PageError",
    "PageReader",
    "Provider",
    "ProviderError",
    "SearXNG",
    "Tavily",
    "WebCache",
    "WebContext",
    "WebEvent",
    "WebFailure",
    "WebFinding",
    "WebHit",
    "WebHits",
    "WebMeta",
    "WebOptions",
    "WebPack",
    "WebPackResult",
    "WebPlan",
    "WebQuery",
    "WebQuestion",
    "WebRequest",
    "WebResult",
    "WebScoper",
    "WebSource",
    "Wikipedia",
    "plan_queries",
]
