"""Search the web, and quote the pages that were found. Needs the `web` extra."""

import asyncio

from shared import show, small_web

from frameweave.harness.research import Research
from frameweave.tools.web import SearXNG


async def main(origin):
    request = {
        "id": "logs-1",
        "tenant": "team-a",
        "mode": "web-search",
        "question": "How long are logs kept?",
        "query": "logs",
        "search_engine": "searxng",
        "allowed_origins": [origin],
    }
    async with SearXNG(base_url=origin) as engine:
        show(await Research(":memory:", providers=[engine]).run(request))


with small_web() as address:
    asyncio.run(main(address))
