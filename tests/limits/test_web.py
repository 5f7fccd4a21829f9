# ruff: noqa: F811 - a test names the fixtures that this module imports
import asyncio

import pytest

from frameweave.frames import UsageError
from frameweave.tools.web import PageError, PageReader, WebHit, WebOptions, WebScoper
from tests.tools.web.conftest import _web_extra, service, site  # noqa: F401
from tests.tools.web.servers import Reply


def test_query_templates():
    assert len(WebOptions(query_templates=[*map(str, range(20))]).query_templates) == 20
    with pytest.raises(UsageError, match="query_templates"):
        WebOptions(query_templates=[*map(str, range(21))])


async def test_allowed_origins():
    origins = [f"https://{number}.invalid" for number in range(1001)]
    await PageReader(allow_origins=origins[1:]).aclose()
    with pytest.raises(UsageError, match="allow_origins"):
        PageReader(allow_origins=origins)


async def test_a_url_of_one_character_too_many(site, service):
    fits, past = (f"{site.url}/".ljust(length, "a") for length in (8192, 8193))
    service.hits = [WebHit(url, "Tape", "Tape is cheap.") for url in (past, fits)]
    async with WebScoper(service.provider()) as scoper:
        assert [found.url for found in (await scoper.search("tape")).context.sources] == [fits]
    async with site.reader() as reader:
        with pytest.raises(PageError) as refused:
            await reader.read(past)
    assert (refused.value.code, site.requests) == ("bad_url", [])


async def test_a_providers_long_summary_is_cut(service):
    service.hits, service.summary = [WebHit(f"{service.url}/a", "Tape", "Tape.")], "x" * 4001
    async with WebScoper(service.provider()) as scoper:
        summary = (await scoper.search("tape")).context.summary
    assert 3990 < len(summary) <= 4000


async def test_the_ninth_page_waits(site):
    url = site.serve("/page", Reply("Text.", content_type="text/plain"))
    site.gate.clear()
    async with site.reader() as reader:
        reads = asyncio.gather(*(reader.read(url) for _ in range(9)))
        while len(site.requests) < 8:  # noqa: ASYNC110 - the server's threads set no event
            await asyncio.sleep(0.005)
        await asyncio.sleep(0.1)
        open_at_once = len(site.requests)
        site.gate.set()
        assert (open_at_once, len(await reads)) == (8, 9)


@pytest.mark.parametrize(("levels", "whole"), [(200, False), (201, True)])
async def test_a_deep_page_keeps_all_its_text(site, levels, whole):
    prose = "<p>The flaw was fixed in version 2.17.1, which every user should install.</p>" * 8
    nest = "<div>" * (levels - 1) + "</div>" * (levels - 1)  # The body is the first level.
    page = f"<html><body><article>{prose}</article><aside>Buy now</aside>{nest}</body></html>"
    async with site.reader() as reader:
        text = (await reader.read(site.serve("/page", Reply(page)))).text
    assert ("2.17.1" in text, "Buy now" in text) == (True, whole)
