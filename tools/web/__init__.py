"""From a question to sourced web context. Providers and the reader need the `web` extra."""

from .cache import MemoryCache, WebCache
from .errors import PageError, ProviderError
from .planner import plan_queries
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
from .reader import Page, PageReader
from .requests import WebOptions, WebPack, WebQuestion, WebRequest
from .results import (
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
from .scoper import WebScoper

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
