import sys

from frameweave.tools.web import WebHit, WebHits, WebOptions, WebScoper


class OwnProvider:
    name = "own"

    async def search(self, query):
        return WebHits((WebHit("http://127.0.0.1:9/page", "A page", "about tides"),))


async def test_fetching_pages_names_the_extra_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "httpx2", None)
    async with WebScoper(OwnProvider()) as scoper:
        result = await scoper.search("tides", options=WebOptions(fetch_pages=True))
    assert not result.ok
    assert "'web' extra" in result.error.message
