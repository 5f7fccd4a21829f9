"""Web research that the first release remembered, which every later one must still find.

That release ran `ask` and saved its memory records as tests/fixtures/web-cache-1.json. Never write
that file again: if this test fails, users' caches have been emptied.
"""

import json
from pathlib import Path

import msgspec

from frameweave.stores import open_store
from frameweave.tools.web import MemoryCache, WebOptions, WebPack, WebQuestion, WebScoper

FIXTURE = Path(__file__).parents[2] / "fixtures" / "web-cache-1.json"


class Down:
    name = "advisories"

    async def search(self, query):
        raise AssertionError("a remembered question was searched again")


async def ask(provider, memory):
    record = {"cve": "CVE-2021-44228", "vendor": "Łódź", "fix": None}
    pack = WebPack([WebQuestion("a", "Is {{cve}} Patched?")], record=record, dedupe="exact")
    options = WebOptions(gap_fill=True, hints=["log4j"], exclude_domains=["example.com"])
    async with WebScoper(provider, cache=MemoryCache(memory)) as scoper:
        return [
            await scoper.search("Which version fixes log4j?"),
            await scoper.search("{{cve}} patch status", record=record, options=options),
            (await scoper.search_many(pack)).results["a"],
        ]


async def test_remembered_questions_are_cache_hits():
    saved = json.loads(FIXTURE.read_bytes())
    async with open_store(":memory:") as store:
        for key, value in saved.items():
            await store.memory.write(key, value)
        results = await ask(Down(), store.memory)
    assert [result.status for result in results] == ["resolved_from_cache"] * 3
    for result, old in zip(results, saved.values(), strict=True):
        context = json.loads(msgspec.json.encode(result.context))
        assert context | {"meta": None} == old | {"meta": None}
        assert context["meta"]["retrieved_at"] == old["meta"]["retrieved_at"]
