import asyncio
import socket
from itertools import count

import pytest

from frameweave.frames import InputError, UsageError
from frameweave.harness.research import Research
from frameweave.stores import Context, LocalCache, RedisCache, StoreUnavailableError, open_store

from .parts import REQUEST, quotes


@pytest.fixture
async def redis_cache(redis_server):
    async with RedisCache(redis_server.url) as cache:
        yield cache


async def test_the_local_cache_drops_what_was_used_longest_ago():
    cache = LocalCache(max_bytes=2500)
    for key in "aab":
        await cache.put(key, bytes(1000))
    await cache.get("a")
    await cache.put("c", bytes(1000))
    await cache.put("d", bytes(2500))
    assert [key for key in "abcd" if await cache.get(key)] == ["a", "c"]


async def test_racers_get_one_value_and_a_hit_needs_no_memory(store, redis_cache):
    context = Context(store.memory, redis_cache, session="s")
    assert await context.load("k", int) is None
    (winner,) = set(await asyncio.gather(*(context.commit("k", n) for n in range(40))))
    await store.memory.delete("k")
    assert await context.load("k", int) == winner
    assert (
        await Context(store.memory.for_tenant("u"), redis_cache, session="s").load("k", int) is None
    )


async def test_a_lost_or_damaged_entry_is_rebuilt(store, redis_server, redis_cache):
    context, client = Context(store.memory, redis_cache, session="s"), redis_server.client()
    await context.commit("k", 7)
    (key,) = client.keys()
    assert 0 < client.ttl(key) <= 3600
    for damage in client.flushall, lambda: client.set(key, b"\xff{"):
        damage()
        assert (await context.load("k", int), client.get(key)) == (7, b"7")


async def test_an_outage_is_an_error_and_a_restart_is_a_miss(store, redis_server, redis_cache):
    context = Context(store.memory, redis_cache, session="s")
    await context.commit("k", 7)
    redis_server.stop()
    assert redis_server.start()
    assert await context.load("k", int) == 7
    redis_server.stop()
    with pytest.raises(StoreUnavailableError, match="Redis") as failed:
        await context.load("k", int)
    assert failed.value.retryable


async def test_a_silent_server_times_out_and_a_bad_address_is_refused():
    pytest.importorskip("redis", reason="needs the redis extra")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"redis://:secret@127.0.0.1:{silent.getsockname()[1]}"
        async with RedisCache(url, timeout=0.05) as cache:
            with pytest.raises(StoreUnavailableError) as failed:
                await cache.get("k")
        assert "secret" not in str(failed.value)
        with pytest.raises(UsageError):
            RedisCache(f"{url}?colour=red")


async def test_one_redis_keeps_two_databases_apart(folder, redis_cache):
    for text in "Logs stay a day.", "Logs stay a week.":
        (folder / "policy.md").write_text(text)
        async with open_store(":memory:") as store:
            report = await Research(store, folder=folder, cache=redis_cache).run(REQUEST)
        assert quotes(report) == [text]


async def test_any_node_of_a_cluster_leads_to_all_of_it(redis_cluster, folder):
    keys = [f"key-{n}" for n in range(60)]
    first, second, third = redis_cluster
    async with RedisCache(first.url, max_concurrency=4) as one, RedisCache(second.url) as other:
        await asyncio.gather(*(one.put(key, key.encode()) for key in keys))
        assert [await other.get(key) for key in keys] == [key.encode() for key in keys]
        assert await other.get("absent") is None
        assert all(node.client().dbsize() for node in redis_cluster)
        report = await Research(":memory:", folder=folder, cache=one).run(REQUEST)
        assert report.status == "completed"

        lost = third.client().keys("*key-*")[0].decode().rpartition(":")[2]
        third.stop()
        with pytest.raises(StoreUnavailableError, match="Redis"):
            await one.get(lost)
        assert third.start()
        while third.client().cluster("info")["cluster_state"] != "ok":  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        assert await one.get(lost) is None

    async with RedisCache(first.url.removesuffix("0") + "1") as numbered:
        with pytest.raises(StoreUnavailableError, match="not allowed in cluster mode"):
            await numbered.get("k")


async def test_a_runs_records_expire_together_and_free_its_id(store, folder):
    ticks = count(1_000_000)
    store.memory.clock = lambda: next(ticks)
    research = Research(store, folder=folder, retention=10_000)
    first = await research.run(REQUEST)
    memory = store.memory.for_tenant(REQUEST["tenant"])
    records = [await memory.get(key) async for key in memory.list_keys()]
    assert len(records) >= 5
    assert len({record.expires_at for record in records}) == 1
    with pytest.raises(InputError, match="different request"):
        await research.run(REQUEST | {"question": "Who signs for backups?"})

    ticks = count(1_011_000)
    assert [key async for key in memory.list_keys()] == []
    second = await research.run(REQUEST | {"question": "Who signs for backups?"})
    assert second.question != first.question
