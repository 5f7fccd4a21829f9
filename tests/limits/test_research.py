# ruff: noqa: F811 - a test names the fixtures that this module imports
import asyncio
import json

import pytest

from frameweave.cli import main
from frameweave.harness.research import Research, Row, verify_report, verifying
from frameweave.stores import RedisCache
from frameweave.testing import ScriptedModel
from frameweave.tools.web import WebHit, WebHits
from tests.harness.research.conftest import engine, folder, research, site, store  # noqa: F401
from tests.harness.research.parts import REQUEST, asking
from tests.redis_server import redis_server  # noqa: F401


@pytest.mark.parametrize(
    ("option", "content", "mib"),
    [("--import-knowledge", '[{"name": "a", "text": "b"}]', 16), ("--targets", "{}", 1)],
    ids=["knowledge", "targets"],
)
def test_a_file_of_one_byte_too_many(folder, tmp_path, capsys, option, content, mib):
    def run(size):
        (tmp_path / "given.json").write_text(content.ljust(size))
        places = ["--db", tmp_path / "x.db", "--out", tmp_path / "out"]
        return main([*map(str, ["research", request, *places, option, tmp_path / "given.json"])])

    (request := folder / "r.json").write_text(json.dumps(REQUEST))
    assert run((mib << 20) + 1) == 2
    assert f"larger than {mib} MiB" in capsys.readouterr().err
    assert not (tmp_path / "x.db").exists()
    assert run(mib << 20) == 0


async def test_a_document_of_one_byte_too_many_fails_alone(research, folder):
    with (folder / "large.md").open("wb") as file:
        file.truncate((16 << 20) + 1)
    report = await research.run(asking(documents=["policy.md", "large.md"], allow_partial=True))
    (failure,) = report.failures
    assert (report.status, "larger than 16 MiB" in failure.message) == ("partial", True)


@pytest.mark.parametrize(("others", "pages", "read"), [(0, 6, 5), (19, 2, 1), (20, 1, 0)])
@pytest.mark.parametrize("obedient", [True, False], ids=["searxng", "ignores-limit"])
async def test_five_pages_of_the_first_twenty_hits(
    store, site, engine, obedient, others, pages, read
):
    class IgnoresLimit:
        name = "searxng"

        async def search(self, query):
            return WebHits(tuple(engine.hits))

    engine.hits = [
        *(WebHit(f"{engine.url}/not-allowed/{n}") for n in range(others)),
        *(WebHit(site.add(f"/{n}", "Law", f"Logs are held {n} years.")) for n in range(pages)),
    ]
    request = asking(mode="web-search", search_engine="searxng", allowed_origins=[site.url])
    async with engine.provider() as provider:
        await Research(store, providers=[provider if obedient else IgnoresLimit()]).run(request)
    assert sorted(site.counts) == [f"/{n}" for n in range(read)]


async def test_the_ninth_fetch_waits(store):
    begun, go_on = asyncio.Queue(), asyncio.Event()

    class Held:
        async def search(self, query, *, tenant, limit):
            begun.put_nowait(self)
            await go_on.wait()
            return [Row("table", "1", "text", "Logs stay.")]

    research = Research(store, targets={f"t{n}": Held() for n in range(9)})
    run = asyncio.create_task(research.run(asking(mode="knowledge-base", knowledge="external")))
    for _ in range(8):
        await begun.get()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(begun.get(), 0.1)
    go_on.set()
    assert ((await run).status, begun.qsize()) == ("completed", 1)


async def test_a_model_that_gives_one_finding_too_many_is_asked_again(store, folder):
    finding = {"source_id": "e1", "quote": "logs"}
    (folder / "policy.md").write_text("We keep logs.")
    model = ScriptedModel([json.dumps({"findings": [finding] * n}) for n in (21, 20)])
    assert (await Research(store, folder=folder, model=model).run(REQUEST)).status == "completed"
    assert "at most 20 findings" in model.calls[1].messages[-1].content


async def test_a_report_too_large_to_verify(research, tmp_path, monkeypatch):
    await research.run(REQUEST, out=(out := tmp_path / "out"))
    size = (out / "report.json").stat().st_size
    monkeypatch.setattr(verifying, "MAX_FILE", size)
    assert verify_report(out) == []
    monkeypatch.setattr(verifying, "MAX_FILE", size - 1)
    assert "larger than" in verify_report(out)[0]


async def test_redis_entries_expire(redis_server):
    async with RedisCache(redis_server.url, ttl=0.001) as cache:
        await cache.put("key", b"value")
        await asyncio.sleep(0.01)
        assert await cache.get("key") is None


async def test_the_seventeenth_redis_call_waits_for_a_connection(redis_server):
    from redis.asyncio import Redis

    async with RedisCache(redis_server.url) as cache, Redis.from_url(redis_server.url) as observer:
        assert await asyncio.gather(*(cache.get("key") for _ in range(17))) == [None] * 17
        assert len(await observer.client_list()) == 16 + 1
