"""Search internal knowledge, which is in memory, and external knowledge, which is in SQL."""

import asyncio
from tempfile import TemporaryDirectory

from shared import show, vendor_target

from frameweave.harness.research import Research, import_knowledge
from frameweave.stores import open_store


async def main(vendor):
    async with open_store(":memory:") as store:
        note = {"name": "logs", "text": "We agreed that debug logs are kept for a week."}
        keys = await import_knowledge(store.memory.for_tenant("team-a"), [note])
        request = {
            "id": "logs-1",
            "tenant": "team-a",
            "mode": "knowledge-base",
            "question": "How long are logs kept?",
            "query": "logs",
            "knowledge": "both",
            "internal_knowledge_keys": keys,
        }
        show(await Research(store, targets={"vendor": vendor}).run(request))


with TemporaryDirectory() as scratch:
    asyncio.run(main(vendor_target(scratch)))
