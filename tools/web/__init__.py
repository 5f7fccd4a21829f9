"""From a question to sourced web context. Providers and the reader need the `web` extra."""

from .errors import PageError, ProviderError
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
from .queries import QueryLimits
from .reader import Page, PageReader
from .urls import normalize_url

__all__ = [
    "PROVIDERS",
    "Brave",
    "Page",
    "PageError",
    "PageReader",
    "Provider",
    "ProviderError",
    "QueryLimits",
    "SearXNG",
    "Tavily",
    "WebHit",
    "WebHits",
    "WebQuery",
    "Wikipedia",
    "normalize_url",
]
