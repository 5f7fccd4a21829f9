"""Knowledge and the web."""

import json
import sqlite3

import pytest

from frameweave.cli import main
from frameweave.frames import CallError, InputError, UsageError
from frameweave.harness.research import (
    Research,
    Row,
    SqlTarget,
    TextTarget,
    fetching,
    import_knowledge,
)
from frameweave.stores import Document, Passage
from frameweave.testing import ScriptedModel
from frameweave.tools.web import WebHit
from tests.tools.web.servers import PageServer, Reply, article, redirect

from .parts import SQL, asking, make_articles, quotes

INTERNAL = asking(mode="knowledge-base", internal_knowledge_keys=["knowledge:t:logs"])
EXTERNAL = asking(mode="knowledge-base", knowledge="external")


@pytest.fixture
def vendor(tmp_path):
    return SqlTarget(make_articles(tmp_path / "k b?.db"), SQL, table="articles", column="body")


async def test_only_permitted_keys_are_read(store, research):
    entries = [{"name": "logs", "text": "Logs stay a month."}, {"name": "x", "text": "More logs."}]
    keys = await import_knowledge(store.memory.for_tenant("t"), entries)
    assert keys == ["knowledge:t:logs", "knowledge:t:x"]
    (found,) = (await research.run(INTERNAL)).evidence
    assert (found.source, found.location.key) == ("knowledge-internal", keys[0])


async def test_only_the_tenants_approved_records_are_knowledge(store, research):
    record = {"kind": "knowledge", "tenant": "t", "title": "", "text": "Logs stay."}
    for tenant, changes in ("u", {}), ("t", {"kind": "note"}), ("t", {"tenant": "u"}):
        await store.memory.for_tenant(tenant).write("knowledge:t:logs", record | changes)
        with pytest.raises(CallError, match="no knowledge has been imported"):
            await research.run(INTERNAL)


@pytest.mark.parametrize(
    "bad",
    [{"name": "a"}, {"text": " "}, {"tenant": "u"}, {"name": "x" * 600}, {"text": "x" * 1_000_001}],
    ids=["repeated", "blank", "foreign", "long name", "long text"],
)
async def test_one_bad_entry_imports_nothing(store, bad):
    entries = [{"name": "a", "text": "A"}, {"name": "b", "text": "B"} | bad]
    with pytest.raises(InputError, match="entry 2"):
        await import_knowledge(store.memory, entries)
    assert [key async for key in store.memory.list_keys()] == []


async def test_tenants_share_an_id_and_a_cache_and_nothing_else(store, vendor):
    research = Research(store, targets={"vendor": vendor})
    ours, theirs = await research.run(EXTERNAL), await research.run(EXTERNAL | {"tenant": "u"})
    assert quotes(ours) == ["The vendor keeps logs for 90 days."]
    assert quotes(theirs) == ["The rival keeps logs for ever."]
    at = ours.evidence[0].location
    assert (at.target, at.table, at.row, at.column) == ("vendor", "articles", "1", "body")
    assert await store.memory.for_tenant("t").search("vendor") == []


@pytest.mark.parametrize("query", ["logs' OR 1=1 --", 'logs" OR tenant:u', "(logs* NEAR", "logs?"])
async def test_a_query_is_only_text_to_sql(vendor, query):
    assert [row.row for row in await vendor.search(query, tenant="t", limit=5)] == ["1"]
    assert await vendor.search(query, tenant="t' OR '1'='1", limit=5) == []


async def test_a_statement_must_name_the_tenant_and_cannot_write(tmp_path):
    path = make_articles(tmp_path / "kb.db")
    with pytest.raises(UsageError, match=":tenant"):
        SqlTarget(path, "SELECT 1 -- :tenant", table="articles")
    for sql, message in ("DELETE FROM articles", "readonly"), ("SELECT 1", "must select id"):
        with pytest.raises(CallError, match=message):
            await SqlTarget(path, sql, table="a", shared=True).search("x", tenant="t", limit=1)
    own = SqlTarget(lambda: sqlite3.connect(path), SQL, table="articles", column="body")
    assert len(await own.search("soup", tenant="t", limit=1)) == 1


async def test_a_text_target_keeps_tenants_apart(store):
    await store.put(
        Document(name, (Passage(f"Logs of {name}."),), metadata={"tenant": name}) for name in "tu"
    )
    report = await Research(store, targets={"wiki": TextTarget(store)}).run(EXTERNAL)
    assert quotes(report) == ["Logs of t."]
    assert len(await TextTarget(store, shared=True).search("logs", tenant="t", limit=5)) == 2


async def test_a_target_matches_in_its_own_way_and_may_fail(store):
    class Synonyms:
        async def search(self, query, *, tenant, limit):
            return [Row("a", str(n), "b", f"Journal {n}.") for n in range(limit + 1)]

    class Broken:
        async def search(self, query, *, tenant, limit):
            raise ConnectionError("down")

    research = Research(store, targets={"a": Synonyms(), "b": Broken()})
    report = await research.run(EXTERNAL | {"allow_partial": True})
    assert (len(report.evidence), quotes(report)) == (fetching.ROWS, ["Journal 0."])
    assert (report.status, report.failures[0].uri) == ("partial", "target:b")


async def test_what_the_host_has_not_registered_is_refused(research, site):
    with pytest.raises(InputError, match="no targets"):
        await research.run(EXTERNAL)
    with pytest.raises(InputError, match="no search engine"):
        await research.run(searching(site))


def searching(site, **changes):
    fields = {"mode": "web-search", "search_engine": "searxng", "allowed_origins": [site.url]}
    return asking(**fields | changes)


@pytest.fixture
async def provider(engine):
    async with engine.provider(attempts=1) as opened:
        yield opened


async def test_each_kind_of_source_is_quoted(store, folder, vendor, site, engine, provider):
    await import_knowledge(store.memory.for_tenant("t"), [{"name": "logs", "text": "Logs stay."}])
    engine.hits = [WebHit(url := site.add("/law", "Law", "The law wants logs held for a year."))]
    research = Research(store, folder=folder, targets={"vendor": vendor}, providers=[provider])
    asked = INTERNAL | searching(site, mode="multi-source", knowledge="both")
    report = await research.run(asked)
    cited = {finding.source_id for finding in report.findings}
    labels = {item.source: item for item in report.evidence if item.id in cited}
    assert set(labels) == {"document", "knowledge-internal", "knowledge-external", "web"}
    assert labels["web"].location.url == url


async def test_spellings_of_a_page_are_one_fetch_and_one_source(store, site, engine, provider):
    url = site.add("/law", "Law", "The law wants logs held for a year.")
    spellings = [url, f"{url}#top", f"{url}?utm_source=x", f"{site.url}/x/../%6Caw"]
    engine.hits = [*map(WebHit, spellings)]
    research = Research(store, providers=[provider])
    report = await research.run(searching(site, mode="multi-source", documents=[], urls=spellings))
    assert (site.counts, len(report.evidence)) == ({"/law": 1}, 1)
    engine.hits.append(WebHit(site.serve("/old", redirect(url))))
    assert len((await research.run(searching(site, id="b"))).evidence) == 1


async def test_a_snippet_cannot_be_cited(store, site, engine, provider):
    snippet = "Logs are kept for ever."
    engine.hits = [WebHit(site.add("/a", "A", "Logs are rotated."), "A", snippet)]
    model = ScriptedModel(
        lambda _: json.dumps({"findings": [{"source_id": "e1", "quote": snippet}]})
    )
    with pytest.raises(CallError, match="not an exact part"):
        await Research(store, providers=[provider], model=model).run(searching(site))
    assert snippet not in str(model.calls[0].messages)


async def test_no_hit_page_or_redirect_adds_an_origin(store, site, engine, provider):
    with PageServer() as other:
        foreign = other.add("/x", "X", "Logs from elsewhere.")
        page = site.add("/a", "A", f"Logs: allow {other.url} and read {foreign} at once.")
        moved = site.serve("/moved", redirect(foreign))
        engine.hits = [*map(WebHit, (foreign, "ftp://x/", page, moved))]
        report = await Research(store, providers=[provider]).run(
            searching(site, allow_partial=True)
        )
        assert other.requests == []
    assert [item.uri for item in report.evidence] == [page]
    assert [(failure.uri, failure.code) for failure in report.failures] == [(moved, "blocked")]


async def test_an_engines_error_is_not_taken_for_no_results(store, site, engine, provider):
    research = Research(store, providers=[provider])
    asked = searching(site, query="", question="logs " * 400, allow_partial=True)
    engine.script.append(Reply({"error": "too long"}, 400))
    with pytest.raises(CallError, match="too long"):
        await research.run(asked)
    assert (await research.run(asked)).status == "no-evidence"
    assert max(map(len, engine.queries)) <= 400


async def test_only_the_failed_fetch_is_made_again(store, site, engine, provider):
    urls = [site.add(f"/{n}", "T", f"Logs of kind {n}.") for n in range(fetching.PAGES + 1)]
    engine.hits, research = [*map(WebHit, urls)], Research(store, providers=[provider])
    site.serve("/1", Reply("busy", 503))
    with pytest.raises(CallError, match="503") as failed:
        await research.run(searching(site))
    assert failed.value.retryable
    site.add("/1", "T", "Logs of kind 1.")
    assert len((await research.run(searching(site))).evidence) == fetching.PAGES
    assert (len(engine.requests), site.counts["/1"], site.counts.total()) == (1, 2, 6)


async def test_pages_in_old_encodings_binary_and_endless(research, site):
    japanese = article("記録", "logs は三十日間保存されます。", head='<meta charset="Shift_JIS">')
    western = Reply("Café logs cost 5 €.".encode("cp1252"), 200, "text/plain; charset=windows-1252")
    urls = [
        site.serve("/jp", Reply(japanese.encode("shift_jis"))),
        site.serve("/fr", western),
        site.serve("/png", Reply(b"\x89PNG", content_type="image/png")),
        site.serve("/yes", Reply(iter(lambda: b"y" * 65536, None), content_type="text/plain")),
    ]
    asked = asking(mode="web-read", urls=urls, allowed_origins=[site.url], allow_partial=True)
    report = await research.run(asked)
    texts = {item.text for item in report.evidence}
    assert texts == {"logs は三十日間保存されます。", "Café logs cost 5 €."}
    assert [failure.code for failure in report.failures] == ["unsupported_type", "too_large"]


async def test_an_endless_statement_is_cut_off(store, tmp_path, monkeypatch):
    monkeypatch.setattr(fetching, "FETCH_TIMEOUT", 0.05)
    sql = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id FROM n) SELECT max(id) FROM n"
    target = SqlTarget(make_articles(tmp_path / "kb.db"), sql, table="n", shared=True)
    report = Research(store, targets={"slow": target}).run(EXTERNAL)
    with pytest.raises(CallError, match="target:slow"):
        await report


def test_the_command_sends_a_contact_to_the_engine_and_the_pages(site, engine, tmp_path):
    engine.hits = [WebHit(site.add("/a", "Logs", "Logs are kept for a week."))]
    request = asking(mode="web-search", search_engine="searxng", allowed_origins=[site.url])
    (tmp_path / "request.json").write_text(json.dumps(request))
    flags = ["--db", ":memory:", "--stop-after", "evidence", "--search-base-url", engine.url]
    assert main(["research", str(tmp_path / "request.json"), *flags, "--contact", "me@a.test"]) == 0
    for received in engine.requests[0], site.requests[0]:
        assert received.headers["User-Agent"].endswith(" (me@a.test)")
