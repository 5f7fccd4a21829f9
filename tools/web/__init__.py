"""From a question to sourced web context. Providers and the reader need the `web` extra.

Here is what a host makes, calls or catches. The parts of a result, which it only reads, are in
`.results`.
"""

from .cache import MemoryCache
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
from .reader import PageReader
from .requests import WebOptions, WebPack, WebQuestion
from .results import WebPlan, WebResult
from .scoper import WebScoper

__all__ = [
    "PROVIDERS",
    "Brave",
    "MemoryCache",
    "PageError",
    "PageReader",
    "Provider",
    "ProviderError",
    "SearXNG",
    "Tavily",
    "WebHit",
    "WebHits",
    "WebOptions",
    "WebPack",
    "WebPlan",
    "WebQuery",
    "WebQuestion",
    "WebResult",
    "WebScoper",
    "Wikipedia",
    "plan_queries",
]
