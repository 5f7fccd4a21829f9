import itertools
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import anyio
import pytest

from frameweave.frames import UsageError
from frameweave.tools.web import PROVIDERS, ProviderError, SearXNG, Tavily, WebHit, WebQuery
from frameweave.tools.web.providers import http

from .servers import (
    HANG_UP,
    KEY,
    Reply,
    SearchServer,
    brave_error,
    brave_limits,
    redirect,
    tavily_error,
    wikipedia_error,
)

WHEN = datetime(2021, 12, 10, 8, 30, tzinfo=UTC)
HIT = WebHit("https://example.org/a", "Q&A", "Use List<T> & more, café", WHEN)


@pytest.fixture(params=PROVIDERS)
def each(request):
    with SearchServer(request.param, [HIT]) as server:
        yield server


@pytest.fixture
def waits(monkeypatch):
    """The pauses that providers make, which take no real time."""
    made = []

    class Clock:
        Semaphore, fail_after = anyio.Semaphore, staticmethod(anyio.fail_after)

        def current_time(self):
            return sum(made)

        async def sleep(self, seconds):
            made.append(seconds)

    monkeypatch.setattr(http, "anyio", Clock())
    return made


async def search(server, query=None, **options):
    async with server.provider(**options) as provider:
        return await provider.search(query or WebQuery("log4j"))


async def failure(server, **options):
    with pytest.raises(ProviderError) as caught:
        await search(server, **options)
    return caught.value


async def test_hits_come_as_plain_text_with_their_date(each):
    (hit,) = (await search(each)).hits
    assert (hit.title, hit.snippet, hit.published_at) == (HIT.title, HIT.snippet, WHEN)
    assert hit.url == (f"{each.url}/wiki/Q%26A" if each.name == "wikipedia" else HIT.url)
    assert each.requests[0].headers["User-Agent"].startswith("frameweave/")


async def test_no_hits_is_no_error(each):
    each.hits = []
    assert (await search(each)).hits == ()


@pytest.mark.parametrize("limit", [2, 25])
async def test_the_limit_holds(each, limit):
    each.hits = [HIT] * 40
    assert min(limit, 20) <= len((await search(each, WebQuery("a", limit))).hits) <= limit


@pytest.mark.parametrize("filler", ["ab " * 60, "longword " * 200, "語" * 900], ids=range(3))
async def test_long_queries_fit_and_keep_their_identifier(each, filler):
    query = WebQuery(f"{filler} CVE-2021-44228", exclude_domains=("example.com",))
    assert (await search(each, query)).hits
    assert "CVE-2021-44228" in each.queries[0]


@pytest.mark.parametrize("reply", [Reply("<h1>Bad gateway</h1>", 502), HANG_UP])
async def test_passing_faults_are_retried_a_bounded_number_of_times(each, reply, waits):
    each.script += [reply] * 2
    assert (await search(each)).hits
    assert waits[0] < waits[1]
    each.script += [reply] * 9
    error = await failure(each)
    assert (error.code, error.retryable, len(each.requests)) == ("unavailable", True, 6)


@pytest.mark.parametrize(
    "body", ["<html>Sign in</html>", "", "[]", b"\xff", "[" * 5000], ids=range(5)
)
async def test_a_reply_that_is_no_json_object_is_an_error(each, body):
    each.script.append(Reply(body))
    assert (await failure(each)).code == "bad_reply"


async def test_a_trickling_body_times_out(each):
    each.script.append(Reply(each.trickle()))
    assert (await failure(each, timeout=0.1, attempts=1)).code == "timeout"


async def test_an_endless_reply_is_refused(service):
    service.script.append(Reply(itertools.repeat(b" " * 65536)))
    assert "4,194,304 bytes" in (await failure(service)).message


async def test_redirects_are_not_followed(each, site):
    each.script.append(redirect(site.url, 307))
    assert (await failure(each)).code == "bad_reply"
    assert site.requests == []


@pytest.mark.parametrize(
    ("name", "reply", "code", "words"),
    [
        ("tavily", tavily_error(400, "Too long"), "bad_request", "400: Too long"),
        ("tavily", tavily_error(401, f"Bad key {KEY}"), "unauthorized", "Bad key [key]"),
        ("tavily", tavily_error(432, "Plan limit"), "quota", "Plan limit"),
        ("tavily", tavily_error(433, "Spending limit"), "quota", "Spending limit"),
        ("tavily", Reply({"detail": [{"msg": "odd"}]}, 422), "bad_request", "odd"),
        ("tavily", Reply({"results": "none"}), "bad_reply", "unknown form"),
        ("brave", brave_error(422, "SUBSCRIPTION_TOKEN_INVALID"), "unauthorized", "TOKEN"),
        ("brave", brave_error(429, "QUOTA_LIMITED"), "quota", "QUOTA"),
        ("brave", brave_error(400, "OPTION_NOT_IN_PLAN"), "bad_request", "PLAN"),
        ("searxng", Reply("Forbidden", 403), "unauthorized", "search.formats"),
        ("searxng", Reply({"error": "No query"}, 400), "bad_request", "No query"),
        ("searxng", Reply({"status": "ok"}), "bad_reply", "without results"),
        ("wikipedia", wikipedia_error("badvalue"), "bad_request", "badvalue"),
        ("wikipedia", Reply({"status": "ok"}), "bad_reply", "without results"),
    ],
)
async def test_lasting_faults_name_their_cause_and_are_not_retried(name, reply, code, words):
    with SearchServer(name) as server:
        server.script.append(reply)
        error = await failure(server)
    assert (error.code, error.retryable, len(server.requests)) == (code, False, 1)
    assert words in error.message


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("tavily", tavily_error(429, "Slow down", {"retry-after": "7"})),
        ("brave", brave_error(429, "RATE_LIMITED", brave_limits(remaining=0, reset=7))),
        ("searxng", Reply("Too Many Requests", 429, headers={"Retry-After": "7"})),
        ("wikipedia", wikipedia_error("maxlag", {"Retry-After": "7"})),
    ],
)
async def test_the_wait_that_is_asked_for_is_kept(name, reply, waits):
    with SearchServer(name, [HIT]) as server:
        server.script.append(reply)
        assert (await search(server)).hits
    assert waits == [7]


@pytest.mark.parametrize("as_date", [False, True])
async def test_a_wait_past_the_limit_fails_at_once_and_spares_the_service(service, waits, as_date):
    later = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    service.script.append(tavily_error(429, "No", {"retry-after": later if as_date else "31"}))
    async with service.provider() as provider:
        for _ in range(2):
            with pytest.raises(ProviderError, match=r"rate_limited.*max_wait is 30"):
                await provider.search(WebQuery("a"))
    assert (waits, len(service.requests)) == ([], 1)


async def test_brave_waits_before_it_is_refused_but_not_for_an_unlimited_month(waits):
    with SearchServer("brave") as server:
        server.script.append(Reply({"web": None}, headers=brave_limits(remaining=0, reset=1)))
        async with server.provider() as provider:
            for _ in range(3):
                await provider.search(WebQuery("a"))
    assert waits == [1]


async def test_a_searxng_outage_is_not_taken_for_no_hits():
    with SearchServer("searxng") as server:
        failing = {"unresponsive_engines": [["google", "CAPTCHA"]]}
        server.script.append(Reply({"results": [], **failing}))
        assert "CAPTCHA" in (await failure(server, attempts=1)).message
        server.script.append(Reply({"results": [{"url": None}, 7, {"url": HIT.url}], **failing}))
        assert (await search(server)).hits == (WebHit(HIT.url),)


@pytest.mark.parametrize(
    ("name", "text", "sent"),
    [
        ("searxng", "!!g what is :fr !important", "g what is fr important"),
        ("wikipedia", "what does rm -rf do?", "what does rm rf do"),
    ],
)
async def test_text_is_not_taken_for_engine_commands(name, text, sent):
    with SearchServer(name) as server:
        await search(server, WebQuery(text))
    assert server.queries == [sent]


async def test_conditions_reach_each_service_in_its_own_form(each):
    await search(each, WebQuery("a", 3, ("x.org", "y.org"), ("z.org",), 7, "news"))
    sites = "a site:x.org OR site:y.org -site:z.org"
    expected = {
        "tavily": {
            "include_domains": ["x.org", "y.org"],
            "exclude_domains": ["z.org"],
            "time_range": "week",
            "topic": "news",
        },
        "brave": {"q": sites, "freshness": "pw", "count": "3"},
        "searxng": {"q": sites, "time_range": "week", "categories": "news"},
        "wikipedia": {"srsearch": "a", "srlimit": "3"},
    }[each.name]
    assert {name: each.requests[0].parameters[name] for name in expected} == expected


async def test_other_spans_of_days_become_dates(service):
    await search(service, WebQuery("a", freshness_days=10))
    start = datetime.fromisoformat(service.requests[0].parameters["start_date"] + "T00:00Z")
    assert (datetime.now(UTC) - start).days in (10, 11)


async def test_the_key_comes_from_the_environment(service, monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY", f"{KEY}\n")
    assert (await search(service, api_key=None)).hits == ()
    monkeypatch.delenv("TAVILY_API_KEY")
    with pytest.raises(UsageError, match="set TAVILY_API_KEY"):
        Tavily(base_url=service.url)
    with pytest.raises(UsageError, match="one line of ASCII"):
        Tavily(base_url=service.url, api_key="a\r\nb")
    with pytest.raises(UsageError, match="base URL"):
        SearXNG()


@pytest.mark.parametrize("damage", [rb"\ud83d", b"\xf0\x9f"])
async def test_a_snippet_cut_inside_a_character_does_not_lose_the_reply(service, damage):
    body = b'{"results": [{"url": "https://example.org/", "content": "cut %s"}]}' % damage
    service.script.append(Reply(body, content_type="application/json"))
    assert (await search(service)).hits[0].snippet.startswith("cut")


@pytest.mark.parametrize(
    "body",
    [
        {"detail": {"error": "out of order"}},
        {"error": "out of order", "query": "q", "type": "search", "results": []},
        {"errors": [{"text": "out of order"}], "batchcomplete": True},
        {"message": "out of order"},
        {"batchcomplete": True, "warnings": {"main": "out of order"}},
    ],
)
async def test_an_error_with_the_status_200_is_not_taken_for_no_hits(each, body):
    each.script.append(Reply(body))
    error = await failure(each)
    assert (error.retryable, len(each.requests)) == (False, 1)
    assert "out of order" in error.message
