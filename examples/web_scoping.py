"""A pack of questions answered from a snapshot, from the web, and then from memory.

So that it needs no key and no network, the example serves two pages itself and has a provider of
its own. For the real web, pass `Wikipedia()` or `Tavily()` and leave out `reader=`.
It needs the `web` extra.
"""

import asyncio
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from frameweave.stores import open_store
from frameweave.tools.web import (
    MemoryCache,
    PageReader,
    WebHit,
    WebHits,
    WebPack,
    WebQuery,
    WebQuestion,
    WebScoper,
)

PAGES = {
    "advisory.html": "CVE-2021-44228 was disclosed in December 2021. It affects Apache Log4j 2.",
    "severity.html": "The CVSS score of CVE-2021-44228 is 10.0, the highest that there is.",
}

PACK = WebPack(
    [
        WebQuestion("patched", "Is {{cve}} patched?", mapped_property="patched"),
        WebQuestion("when", "When was {{cve}} disclosed?"),
        WebQuestion("score", "What is the CVSS score of {{cve}}?"),
    ],
    record={"cve": "CVE-2021-44228", "host": "named by no template, so never sent"},
    snapshot={"patched": False},
)


class SiteSearch:
    """A provider is a name and a search method. This one ranks by words in common."""

    name = "site"

    def __init__(self, origin: str) -> None:
        self.origin = origin

    async def search(self, query: WebQuery) -> WebHits:
        words = set(query.text.rstrip("?").split())
        ranked = sorted(PAGES, key=lambda name: -len(words.intersection(PAGES[name].split())))
        return WebHits(tuple(WebHit(f"{self.origin}/{name}") for name in ranked))


async def main(origin: str) -> None:
    async with open_store(":memory:") as store:
        reader = PageReader(allow_origins=[origin], public=False)
        cache = MemoryCache(store.memory, ttl=3600)
        async with WebScoper(SiteSearch(origin), reader=reader, cache=cache) as scoper:
            for _ in range(2):
                for name, result in (await scoper.search_many(PACK)).results.items():
                    answer = result.context.summary if result.context else result.resolved_from
                    print(f"{name:8}{result.status:24}{answer or result.error}")


if __name__ == "__main__":
    if find_spec("trafilatura") is None:
        sys.exit("This example reads pages: install frameweave with its 'web' extra")
    with TemporaryDirectory() as folder:
        for name, text in PAGES.items():
            Path(folder, name).write_text(f"<html><body><p>{text}</p></body></html>")
        handler = partial(SimpleHTTPRequestHandler, directory=folder)
        with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            Thread(target=server.serve_forever, daemon=True).start()
            # The server logs each request: the two packs make one for each page.
            asyncio.run(main(f"http://127.0.0.1:{server.server_port}"))
            server.shutdown()
