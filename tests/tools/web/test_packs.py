import asyncio
import re

import pytest

from frameweave.frames import InputError, UsageError
from frameweave.stores import Memory, open_store
from frameweave.tools.web import (
    MemoryCache,
    WebHit,
    WebHits,
    WebOptions,
    WebPack,
    WebQuestion,
    WebScoper,
)

from .servers import Reply, tavily_error

ONE_QUERY = WebOptions(max_queries=1)


def pack_of(*questions, **options):
    numbered = [WebQuestion(f"q{n}", question) for n, question in enumerate(questions)]
    return WebPack(numbered, **{"options": ONE_QUERY, **options})


def statuses(outcome):
    return [result.status for result in outcome.results.values()]


@pytest.fixture
async def memory():
    async with open_store(":memory:") as store:
        yield store.memory


class Held:
    """A provider whose searches wait to be released."""

    name = "held"

    def __init__(self):
        self.started, self.release = asyncio.Queue(), asyncio.Event()
        self.calls = self.open = self.most = 0

    async def search(self, query):
        self.calls += 1
        self.open += 1
        self.most = max(self.most, self.open)
        self.started.put_nowait(query)
        try:
            await self.release.wait()
            await asyncio.sleep(0)
        finally:
            self.open -= 1
        return WebHits()


async def test_twenty_overlapping_questions_fetch_each_url_once_and_a_repeat_none(
    scoper_of, service, site, tmp_path
):
    urls = [site.add(f"/{n}", "T", f"The topic is treated on page {n}.") for n in range(8)]

    def overlapping(query):
        n = int(re.search(r"\d+", query)[0])
        return [WebHit(f"{urls[(n + k) % 8]}?utm_term={n}#{k}") for k in range(3)]

    service.hits = overlapping
    pack = pack_of(*(f"What is topic {n}?" for n in range(20)), options=None)
    outcomes = []
    for _ in range(2):
        async with open_store(tmp_path / "memory.db") as store:
            outcomes.append(await scoper_of(cache=MemoryCache(store.memory)).search_many(pack))
        assert (site.counts, len(service.requests)) == ({f"/{n}": 1 for n in range(8)}, 40)
    first, second = outcomes
    assert (statuses(first), statuses(second)) == (["web"] * 20, ["resolved_from_cache"] * 20)
    for name, result in second.results.items():
        assert result.context.findings == first.results[name].context.findings
        assert [finding.origin for finding in result.context.findings] == ["page"] * 3
        assert result.context.meta.request_id == second.request_id != first.request_id


async def test_the_snapshot_answers_with_any_value_but_none(scoper_of, service):
    paths = ["a.zero", "a.no", "a.empty", "fact", "a.none", "absent"]
    questions = [WebQuestion(path, "Status?", mapped_property=path) for path in paths]
    facts = {"snapshot": {"a": {"zero": 0, "no": False, "empty": "", "none": None}}}
    facts |= {"record": {"fact": "known"}, "options": ONE_QUERY, "primary_question_id": "absent"}
    outcome = await scoper_of().search_many(WebPack(questions, **facts))
    assert statuses(outcome) == ["resolved_from_snapshot"] * 4 + ["web"] * 2
    assert [outcome.results[path].resolved_from.value for path in paths[:4]] == [
        0,
        False,
        "",
        "known",
    ]
    assert outcome.pack.primary is outcome.results["absent"].context is not None
    assert (outcome.pack.scopes["absent"].duplicate_of, len(service.requests)) == ("a.none", 1)
    forced = await scoper_of().search_many(WebPack(questions, force_web=True, **facts))
    assert statuses(forced) == ["web"] * 6


@pytest.mark.parametrize(("dedupe", "searches"), [("normalized", 2), ("exact", 3), ("off", 4)])
async def test_dedupe(scoper_of, service, dedupe, searches):
    pack = pack_of("What is C#?", "What is C#?", "what  is c#", "What is C?", dedupe=dedupe)
    assert statuses(await scoper_of().search_many(pack)) == ["web"] * 4
    assert len(service.requests) == searches


async def test_the_same_words_with_other_facts_are_another_question(scoper_of, service):
    questions = [
        WebQuestion("a", "{{p}} {{v}}"),
        WebQuestion("a", "{{p}}  {{v}}?"),
        WebQuestion("b", "{{p}} {{v}}", record={"v": 2}),
        WebQuestion("c", "{{p}} {{v}}", query_templates=["{{p}} news"]),
    ]
    await scoper_of().search_many(WebPack(questions, record={"p": "x", "v": 1}))
    assert sorted(service.queries) == ["x 1", "x 2", "x news"]


def test_packs_that_cannot_run():
    with pytest.raises(InputError, match="two different questions have the id 'a'"):
        WebPack([WebQuestion("a", "One?"), WebQuestion("a", "Two?")])
    with pytest.raises(InputError, match="names no question"):
        pack_of("a", primary_question_id="b")
    with pytest.raises(InputError, match="1 to 500"):
        pack_of(*["a"] * 501)
    with pytest.raises(UsageError, match="at most 64"):
        pack_of("a", concurrency=65)


async def test_one_failure_does_not_sink_the_rest(scoper_of, service, site):
    service.hits = [WebHit(f"{site.url}/gone"), WebHit(site.add("/a", "T", "All is fine here."))]
    service.script.append(tavily_error(500, "Oops"))
    pack = pack_of("fails", "{{absent}}", "fine", "also fine", concurrency=1)
    outcome = await scoper_of().search_many(pack)
    assert (outcome.ok, statuses(outcome)) == (True, ["miss", "miss", "web", "web"])
    assert outcome.results["q3"].context.findings[0].text == "All is fine here."
    assert site.counts == {"/gone": 1, "/a": 1}
    assert not (await WebScoper().search_many(pack)).ok


async def test_concurrency_is_bounded():
    provider = Held()
    pack = pack_of(*(f"What is the latest on v{n}?" for n in range(9)), options=None, concurrency=2)
    running = asyncio.create_task(WebScoper(provider).search_many(pack))
    await provider.started.get(), await provider.started.get()
    provider.release.set()
    assert ((await running).ok, provider.calls, provider.most) == (True, 27, 2)


async def test_cancelling_a_pack_stops_its_work():
    provider, before = Held(), asyncio.all_tasks()
    running = asyncio.create_task(WebScoper(provider).search_many(pack_of("a", "b", "c", "d")))
    await provider.started.get()
    running.cancel()
    await asyncio.wait([running])
    assert (provider.open, asyncio.all_tasks()) == (0, before)


async def test_identical_questions_share_a_search_that_outlives_the_first_caller(memory):
    provider = Held()
    scoper = WebScoper(provider, cache=MemoryCache(memory), defaults=ONE_QUERY)
    first, *others = (asyncio.create_task(scoper.search("a", request_id=name)) for name in "xyz")
    await provider.started.get()
    first.cancel()
    await asyncio.wait([first])
    provider.release.set()
    assert [r.context.meta.request_id for r in await asyncio.gather(*others)] == ["y", "z"]
    assert provider.calls == 1


async def test_what_the_cache_is_keyed_on(scoper_of, memory):
    scoper = scoper_of(cache=MemoryCache(memory))

    async def status(question="{{id}} status", record=None, **more):
        record = record or {"id": "A1", "n": 0}
        return (await scoper.search(question, record=record, **more)).status

    assert await status() == "web"
    assert await status("A1 status", {"n": 0, "id": "A1"}, request_id="r") == "resolved_from_cache"
    assert await status(record={"id": "A2", "n": 0}) == "web"
    assert await status(record={"id": "A1", "n": False}) == "web"
    assert await status(options=WebOptions(freshness_days=1)) == "web"


async def test_expiry_and_force_web(scoper_of, service, memory):
    now = [1000.0]
    memory = Memory(memory.backend, clock=lambda: now[0])
    scoper = scoper_of(cache=MemoryCache(memory, ttl=60))
    await scoper.search("a")
    service.hits = [WebHit("https://a.test", "T", "New")]
    now[0] += 59
    assert (await scoper.search("a")).context.summary is None
    await scoper.search("a", force_web=True)
    now[0] += 59
    result = await scoper.search("a")
    assert (result.status, result.context.summary) == ("resolved_from_cache", "New")
    now[0] += 1
    assert (await scoper.search("a")).status == "web"
    now[0] += 10
    assert (await scoper_of(cache=MemoryCache(memory, ttl=5)).search("a")).status == "web"


async def test_failures_are_not_remembered(scoper_of, service, site, memory):
    scoper = scoper_of(cache=MemoryCache(memory), defaults=WebOptions(fetch_pages=True))
    service.hits = [WebHit(site.add("/a", "T", "Some text."))]

    async def status():
        return (await scoper.search("What is text?")).status

    service.script.append(tavily_error(401, "No"))
    assert await status() == "miss"
    service.script.append(tavily_error(500, "One query of two fails"))
    assert await status() == "web"
    site.script.append(Reply("Later", 503))
    assert [await status() for _ in range(3)] == ["web", "web", "resolved_from_cache"]


async def test_a_broken_cache_is_a_warning(scoper_of):
    class Broken:
        async def get(self, *arguments):
            raise OSError("disk full")

        save = get

    warnings = (await scoper_of(cache=Broken()).search("a")).context.meta.warnings
    assert ["disk full" in warning for warning in warnings] == [True, True]
