import subprocess
import sys

import pytest

from frameweave import ToolCall, decode, encode
from frameweave.tools import ToolRouter
from frameweave.tools.web import WebHit, WebOptions, WebScoper
from frameweave.tools.web.scoping.gathering import MAX_PAGE_CHARACTERS

from .servers import Reply, redirect, tavily_error

QUESTION = "What is the patch status for CVE-2021-44228?"
FIXED = "The patch for CVE-2021-44228 came in version 2.15.0, and its status is final."
FILLER = "The foundation holds a meeting for members every spring, in a different city."


def hits(*hosts):
    return [WebHit(f"https://{host}/", host, f"From {host}") for host in hosts]


async def context_of(scoper, **options):
    return (await scoper.search(QUESTION, options=WebOptions(**options))).context


async def test_a_search_gives_sourced_findings(scoper_of, service):
    service.hits, service.summary = hits("a.test", "b.test"), "It is patched."
    events = []
    scoper = scoper_of(on_event=events.append, raw_passthrough=True)
    result = await scoper.search(QUESTION, record={"host": "db-7.corp"}, request_id="r1")
    context, meta = result.context, result.context.meta
    assert (result.ok, result.status, result.request_id, meta.request_id) == (
        True,
        "web",
        "r1",
        "r1",
    )
    assert (context.summary, context.summary_origin) == ("It is patched.", "provider")
    assert [(f.text, f.source_ids, f.origin) for f in context.findings] == [
        (f"From {source.domain}", (source.id,), "snippet") for source in context.sources
    ]
    assert (meta.source_count, meta.discovered_count, meta.evidence_count) == (2, 2, 0)
    assert [event.phase for event in events] == ["plan", "search", "map"]
    assert meta.queries_used == (await scoper.plan(QUESTION)).queries == tuple(context.raw)
    assert sorted(service.queries) == sorted(meta.queries_used)
    assert not any(b"db-7" in request.body for request in service.requests)
    assert context.sources[0].snippet is None


async def test_no_hits_is_a_success_and_nothing_is_invented(scoper_of, service):
    service.summary = "A guess."
    context = await context_of(scoper_of())
    assert (context.findings, context.sources, context.summary) == ((), (), None)


async def test_a_bad_key_is_met_once(scoper_of, service):
    service.script.append(tavily_error(401, "Bad key"))
    result = await scoper_of().search(QUESTION)
    assert (result.ok, result.status, result.error.reason) == (False, "miss", "search_failed")
    assert (result.error.cause.code, len(service.requests)) == ("unauthorized", 1)


async def test_a_failed_query_is_a_warning_but_never_passes_for_no_hits(scoper_of, service):
    service.script.append(tavily_error(400, "Too long"))
    assert "Too long" in (await scoper_of().search(QUESTION)).error.message
    service.script.append(tavily_error(400, "Too long"))
    service.hits = hits("a.test")
    assert "Too long" in (await context_of(scoper_of())).meta.warnings[0]


@pytest.mark.parametrize(
    ("hooks", "reason"),
    [
        ({"is_eligible": lambda request: False}, "not_eligible"),
        ({"redact": lambda query: None}, "no_queries"),
        ({"redact": lambda query: 1 / 0}, "error"),
        ({"is_eligible": lambda request: 1 / 0}, "error"),
        ({"planner": lambda request: ["a"]}, "error"),
    ],
)
async def test_other_failures_send_nothing(scoper_of, service, hooks, reason):
    result = await scoper_of(**hooks).search(QUESTION)
    assert (result.error.reason, service.requests) == (reason, [])
    assert result.request_id


async def test_without_a_provider():
    assert (await WebScoper().search(QUESTION)).error.reason == "no_adapter"


async def test_a_broken_observer_is_logged(scoper_of, caplog):
    assert (await scoper_of(on_event=lambda event: 1 / 0).search(QUESTION)).ok
    assert "on_event failed" in caplog.text


async def test_domain_rules_hold_on_label_boundaries_whatever_the_provider_does(scoper_of, service):
    service.hits = hits("a.test", "nota.test", "a.test.evil.test", "ads.a.test", "docs.A.test")
    service.summary = "From pages that are ruled out."
    context = await context_of(
        scoper_of(defaults=WebOptions(exclude_domains=["ads.a.test"])),
        include_domains=["A.test"],
        exclude_domains=[],
        preferred_domains=["docs.a.test"],
    )
    assert [source.domain for source in context.sources] == ["docs.a.test", "a.test"]
    assert context.summary_origin == "derived"


@pytest.mark.parametrize(("sources", "findings"), [(1, 9), (3, 1), (5, 0)])
async def test_source_ids_resolve_after_the_caps(scoper_of, service, sources, findings):
    service.hits = [WebHit(f"https://{n}.test", "T", f"Claim {n % 2} " * 9) for n in range(5)]
    context = await context_of(
        scoper_of(),
        max_sources=sources,
        max_findings=findings,
        include_snippets=True,
        max_chars_per_source=16,
    )
    assert (len(context.sources), context.meta.discovered_count) == (sources, 5)
    assert len(context.findings) == min(sources, findings)
    snippets = {source.id: source.snippet for source in context.sources}
    for finding in context.findings:
        assert {snippets[name] for name in finding.source_ids} == {"Claim 0 Claim 0"}


async def test_spellings_of_a_url_are_one_source_and_one_fetch(scoper_of, service, site):
    url = site.add("/a", "Advisory", FILLER, FIXED, FILLER + " Again.")
    spellings = [f"{url}#fix", f"{url}?utm_source=x", url.replace("http", "HTTP"), "javascript:x"]
    service.hits = [WebHit(spelling, "", "A snippet") for spelling in spellings]
    context = await context_of(scoper_of(), fetch_pages=True)
    (source,), (finding,) = context.sources, context.findings
    assert (source.url, source.title, source.fetched) == (url, "Advisory", True)
    assert (finding.text, finding.origin, site.counts) == (FIXED, "page", {"/a": 1})


async def test_a_page_that_fails_or_says_nothing_leaves_its_snippet(scoper_of, service, site):
    late = Reply("x" * MAX_PAGE_CHARACTERS + "\n\n" + FIXED, 200, "text/plain")
    urls = [f"{site.url}/gone", site.serve("/late", late), site.add("/third", "T", FIXED)]
    service.hits = [WebHit(url, "T", f"About {url}") for url in urls]
    context = await context_of(scoper_of(), fetch_pages=True, fetch_top_k=2)
    assert [finding.origin for finding in context.findings] == ["snippet"] * 3
    assert [source.fetched for source in context.sources] == [False, True, False]
    assert context.sources[0].fetch_error.code == "not_found"


async def test_a_redirect_does_not_bring_in_an_excluded_domain(service, site):
    from frameweave.tools.web import PageReader

    async def loopback(host):
        return ["127.0.0.1"]

    other = f"http://other.test:{site.port}"
    site.add("/b", "T", FIXED)
    service.hits = [WebHit(site.serve("/a", redirect(f"{other}/b")))]
    reader = PageReader(allow_origins=[site.url, other], public=False, resolver=loopback)
    async with WebScoper(service.provider(), reader=reader) as scoper:
        context = await context_of(scoper, fetch_pages=True, exclude_domains=["other.test"])
    assert (context.findings, context.sources[0].fetch_error.code) == ((), "blocked")


async def test_as_a_tool(scoper_of, service):
    service.hits = hits("docs.a.test", "b.test")
    scoper = scoper_of(defaults=WebOptions(include_domains=["a.test"]))
    assert scoper.as_tool().spec.read_only
    async with ToolRouter([scoper.as_tool()]).open() as conn:

        async def call(**arguments):
            return await conn.call(ToolCall("web_search", {"question": "Jinja {{x}}", **arguments}))

        found = decode(encode(await call(include_domains=[]))).value
        assert [source["domain"] for source in found["sources"]] == ["docs.a.test"]
        assert service.queries[0] == "Jinja {{x}}"
        assert (await call(include_domains=["b.test"])).error.code == "invalid_arguments"
        service.script.append(tavily_error(429, "Later"))
        error = (await call()).error
        assert (error.code, error.retryable) == ("search_failed", True)


def test_the_package_imports_without_its_extra():
    code = (
        "import sys; sys.modules.update(httpx2=None, trafilatura=None);"
        "import frameweave.tools.web as web; web.WebScoper(); web.SearXNG(base_url='http://[::1]')"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr.endswith("install frameweave with its 'web' extra\n")


@pytest.mark.parametrize(("paths", "top_k"), [("ab", 3), ("az", 1), ("za", 3), ("abz", 2)])
async def test_urls_that_end_at_one_page_are_one_source(scoper_of, service, site, paths, top_k):
    end, other = site.add("/z", "Advisory", FIXED), site.add("/other", "Other", FILLER)
    site.serve("/a", redirect("/z?utm_source=a"))
    site.serve("/b", redirect("/z", 301))
    service.hits = [WebHit(f"{site.url}/{path}", path, "") for path in [*paths, "other"]]
    context = await context_of(scoper_of(), fetch_pages=True, fetch_top_k=top_k, max_sources=2)
    assert [source.url for source in context.sources] == [end, other]
    assert [(f.text, f.source_ids) for f in context.findings] == [(FIXED, (context.sources[0].id,))]
    assert (context.sources[0].fetched, context.meta.discovered_count) == (True, 2)
