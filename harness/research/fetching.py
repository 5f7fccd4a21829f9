"""The three tools with which a run queries targets and the web. Models never see them."""

from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address

from msgspec import Struct

from frameweave.frames import InputError
from frameweave.tools import ToolRouter
from frameweave.tools.web import PageReader, Provider, WebQuery
from frameweave.tools.web.common.urls import host_of, normalize_url, origin_of

from .targets import Row, Target
from .texts import MAX_TITLE, check_size, sanitize

ROWS = 5
"""Rows taken from one target for one query."""
PAGES = 5
"""Pages read for one web search."""
HITS = 20
FETCHES_AT_ONCE = 8
FETCH_TIMEOUT = 120


class Fetched(Struct, frozen=True):
    """The result of one fetch. A web search gives only `urls`, so snippets cannot be quoted."""

    rows: tuple[Row, ...] = ()
    urls: tuple[str, ...] = ()
    title: str = ""
    text: str = ""


def fetch_tools(
    targets: Mapping[str, Target], providers: Mapping[str, Provider], user_agent: str
) -> ToolRouter:
    """Return a router with the tools `search_target`, `search_web` and `read_page`."""

    async def search_target(name: str, query: str, tenant: str) -> Fetched:
        rows = (await targets[name].search(query, tenant=tenant, limit=ROWS))[:ROWS]
        check_size("".join(row.text for row in rows))
        return Fetched(rows=tuple(map(_storable, rows)))

    async def search_web(engine: str, query: str, origins: list[str]) -> Fetched:
        asked = WebQuery(query, limit=HITS, include_domains=_domains(origins))
        urls = []
        for hit in (await providers[engine].search(asked)).hits[:HITS]:
            with suppress(InputError):
                if origin_of(hit.url) in origins:
                    urls.append(normalize_url(hit.url))
        return Fetched(urls=tuple(dict.fromkeys(urls))[:PAGES])

    async def read_page(url: str, origins: list[str]) -> Fetched:
        async with PageReader(allow_origins=origins, public=False, user_agent=user_agent) as reader:
            page = await reader.read(url)
        title, text = sanitize(page.title[:MAX_TITLE]), sanitize(check_size(page.text))
        return Fetched(urls=(normalize_url(page.url),), title=title, text=text)

    tools = [search_target, search_web, read_page]
    return ToolRouter(tools, name="sources", timeout=FETCH_TIMEOUT)  # type: ignore[arg-type]


def _storable(row: Row) -> Row:
    cell = (sanitize(str(name)) for name in (row.table, row.row, row.column))
    return Row(*cell, sanitize(row.text), sanitize(row.title[:MAX_TITLE]))  # type: ignore[call-arg]


def _domains(origins: list[str]) -> tuple[str, ...]:
    """Return the domains to limit a search to, or none if an origin is an IP address.

    Engines cannot filter by IP address. Hits are checked against the origins afterwards anyway.
    """
    hosts = tuple(dict.fromkeys(map(host_of, origins)))
    for host in hosts:
        with suppress(ValueError):
            ip_address(host)
            return ()
    return hosts
