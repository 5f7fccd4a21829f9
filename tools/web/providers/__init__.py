"""Search providers: the `Provider` protocol, a base class for HTTP, and one file per service.

They turn a query into hits. Reading pages belongs in `pages`, and choosing them in `scoping`.
"""

from collections.abc import Mapping
from types import MappingProxyType

from .brave import Brave
from .http import HttpProvider
from .protocol import Provider, WebHit, WebHits, WebQuery
from .searxng import SearXNG
from .tavily import Tavily
from .wikipedia import Wikipedia

__all__ = [
    "PROVIDERS", "Brave", "Provider", "SearXNG", "Tavily", "WebHit", "WebHits", "WebQuery",
    "Wikipedia",
]  # fmt: skip

PROVIDERS: Mapping[str, type[HttpProvider]] = MappingProxyType(
    {provider.name: provider for provider in (Tavily, Brave, SearXNG, Wikipedia)}
)
"""The built-in providers, by the names that commands and requests use."""
