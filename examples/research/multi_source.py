"""Documents, both kinds of knowledge and the web in one report. Needs the `web` extra."""

import asyncio
from tempfile import TemporaryDirectory

from shared import HERE, show, small_web, vendor_target

from frameweave.harness.research import Research, import_knowledge
from frameweave.stores import open_store
from frameweave.tools.web import SearXNG


async def main(origin, vendor):
    async with open_store(":memory:") as store, SearXNG(base_url=origin) as engine:
        note = {"name": "logs", "text": "We agreed that debug logs are kept for a week."}
        keys = await import_knowledge(store.memory.for_tenant("team-a"), [note])
        request = {
            "id": "logs-1",
            "tenant": "team-a",
            "mode": "multi-source",
            "question": "How long are logs kept?",
            "query": "logs",
            "documents": ["policy.md"],
            "knowledge": "both",
            "internal_knowledge_keys": keys,
            "search_engine": "searxng",
            "allowed_origins": [origin],
        }
        research = Research(store, folder=HERE, targets={"vendor": vendor}, providers=[engine])
        show(await research.run(request))


with small_web() as address, TemporaryDirectory() as scratch:
    asyncio.run(main(address, vendor_target(scratch)))
