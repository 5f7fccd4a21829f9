import pytest

from frameweave.frames import InputError, UsageError, WrongTypeError
from frameweave.tools.web import WebOptions, WebPlan, WebScoper
from frameweave.tools.web.common.queries import QueryLimits
from frameweave.tools.web.common.urls import normalize_url

QUESTION = "What is the current patch status for CVE-2021-44228?"


async def plan(question, record=None, **options):
    return await WebScoper().plan(question, record=record, options=WebOptions(**options))


async def test_the_direct_strategy():
    queries = (QUESTION, "current patch status for CVE-2021-44228", '"CVE-2021-44228" advisory')
    assert await plan(QUESTION) == WebPlan(queries, "security", "direct", "text")


@pytest.mark.parametrize(
    ("question", "intent", "shape"),
    [
        ("When was it first exploited?", "timeline", "date"),
        ("How do I rotate logs?", "how_to", "steps"),
        ("How many moons has Mars?", "general", "number"),
        ("Is trio faster compared to asyncio?", "comparison", "yes_no"),
        ("What are generators?", "definition", "list"),
        ("latest Python release", "status", "text"),
    ],
)
async def test_intent_and_shape(question, intent, shape):
    found = await plan(question)
    assert (found.intent, found.shape) == (intent, shape)


@pytest.mark.parametrize(
    "name", ["2.17.1", "os.path.join", "C++", "GHSA-jfh8-c2jp-5v3q", "RFC 9110", '"to be or not"']
)
async def test_identifiers_are_whole_in_every_query(name):
    queries = (await plan(f"What is the latest on {name}, please?")).queries
    assert len(queries) == 3
    assert all(name in query for query in queries)


async def test_templates_follow_paths_and_are_filled_in_once():
    record = {"v": {"names": ["a", "b"]}, "n": 0, "no": False, "t": "{{secret}}", "secret": "x"}
    found = await plan(r"{{ v.names.1 }} {{v.names}} {{n}} {{no}} {{t}} \{{n}}", record)
    assert found.queries[0] == "b a b 0 false {{secret}} {{n}}"


@pytest.mark.parametrize(
    ("question", "why"),
    [
        ("{{absent}} status", "no value for {{absent}}"),
        ("{{owner.name.__class__}}", "no value"),
        ("{{owner}} status", "whole object"),
        (" \n", "empty"),
        ("a" * 10_001, "10,000 characters"),
    ],
    ids=range(5),
)
async def test_a_question_that_cannot_be_rendered_has_no_queries(question, why):
    found = await plan(question, {"owner": {"name": "x"}})
    assert found.queries == ()
    assert why in found.warnings[0]


async def test_templates_replace_the_planned_queries_and_unusable_ones_are_named():
    templates = ["{{p}} changelog", "{{absent}} x", "{{question}} forum"]
    found = await plan("Fixed?", {"p": "log4j"}, query_templates=templates, hints=["2021"])
    assert found.queries == ("log4j changelog 2021", "Fixed? forum 2021")
    assert (found.strategy, len(found.warnings)) == ("templates", 1)


async def test_hints_count_even_with_one_query():
    assert (await plan("What is log4j?", hints=["apache"], max_queries=1)).queries == (
        "log4j apache",
    )


async def test_only_the_documented_facts_are_used():
    record = {"cve": "CVE-2021-44228", "product": "log4j", "fixedVersion": None, "count": 0}
    record |= {"host": "db-7.corp", "note": "CVE-2020-0001 on db-7", "owner": {"name": "Ops"}}
    assert (await plan("Is it patched?", record, max_queries=1)).queries == (
        "Is it patched? CVE-2021-44228",
    )
    gaps = await plan("Is it patched?", record, gap_fill=True, max_queries=10)
    assert (gaps.strategy, gaps.queries[0]) == ("gap_fill", "log4j CVE-2021-44228 fixed version")
    assert not any(word in " ".join(gaps.queries) for word in ("db-7", "Ops", "count", "0001"))
    named = await plan("Is it patched?", record, gap_fill=True, gap_type="release_date")
    assert named.queries[0] == "log4j CVE-2021-44228 release date"


async def test_a_planner_is_replaceable_and_its_queries_are_redacted_fitted_and_capped():
    async def planner(request):
        return WebPlan(("drop me", "long " * 9 + "s3cret", "A?", "a", "b", "c"), strategy="mine")

    def redact(query):
        return None if "drop" in query else query.replace("s3cret", "")

    scoper = WebScoper(planner=planner, redact=redact, query_limits=QueryLimits(words=2))
    assert await scoper.plan("q") == WebPlan(("long long", "A?", "b"), strategy="mine")


@pytest.mark.parametrize(
    "options",
    [
        {"max_queries": 11},
        {"max_results_per_query": 21},
        {"max_sources": 101},
        {"max_findings": 101},
        {"max_chars_per_source": 20_001},
        {"fetch_top_k": 21},
        {"freshness_days": 0},
        {"hints": ["a"] * 21},
        {"hints": "a string"},
        {"include_domains": ["example.org/path"]},
        {"exclude_domains": [f"{n}.org" for n in range(151)]},
        {"topic": "sport"},
        {"fetch_pages": "no"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises((UsageError, WrongTypeError), match=next(iter(options))):
        WebOptions(**options)


@pytest.mark.parametrize(
    ("written", "normal"),
    [
        ("HTTPS://Example.ORG.:443#top", "https://example.org/"),
        ("http://a.org:80/x/../%7eB?utm_source=x&id=1&fbclid=2", "http://a.org/~B?id=1"),
        ("http://a.org:443/A/?b=2&a=%2f&ref=main", "http://a.org:443/A/?b=2&a=%2F&ref=main"),
        ("http://bücher.example/é x", "http://xn--bcher-kva.example/%C3%A9%20x"),
        ("http://[0:0::1]:81", "http://[::1]:81/"),
    ],
)
def test_url_spellings(written, normal):
    assert normalize_url(written) == normalize_url(normal) == normal


@pytest.mark.parametrize(
    "url", ["javascript:x", "http://a b/", "http://a:99999", "http://a/" + "b" * 8184], ids=range(4)
)
def test_what_is_no_web_address(url):
    with pytest.raises(InputError):
        normalize_url(url)
