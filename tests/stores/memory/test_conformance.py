import pytest

from frameweave.stores import open_store
from frameweave.testing.memory_checks import MEMORY_CHECKS, check_memory


@pytest.mark.parametrize("name", MEMORY_CHECKS)
async def test_sqlite_file(memory, path, name):
    async with open_store(path) as second:
        await check_memory(memory.backend, second.memory.backend, only=name)


async def test_sqlite_in_memory():
    async with open_store(":memory:") as store:
        await check_memory(store.memory.backend)


class Wrapped:
    def __init__(self, backend):
        self.backend = backend

    def __getattr__(self, name):
        return getattr(self.backend, name)


class ChecksThenWrites(Wrapped):
    async def swap(self, record, terms, version):
        standing = await self.get(record.tenant, record.key, record.written_at)
        if version != (standing and standing.version):
            return standing
        await self.put(record, terms)
        return record


class NeverExpires(Wrapped):
    async def get(self, tenant, key, now):
        return await self.backend.get(tenant, key, 0)


class IgnoresCaseOfTenants(Wrapped):
    async def get(self, tenant, key, now):
        return await self.backend.get(tenant.lower(), key, now)


class LimitsFirst(Wrapped):
    async def search(self, tenant, terms, keys, prefix, limit, now):
        found = await self.backend.search(tenant, terms, keys, "", limit, now)
        return [pair for pair in found if pair[0].key.startswith(prefix)]


@pytest.mark.parametrize(
    ("broken", "name"),
    [
        (ChecksThenWrites, "racing_writers_agree_on_one_winner"),
        (ChecksThenWrites, "racing_updates_lose_nothing"),
        (NeverExpires, "an_expired_record_is_absent"),
        (IgnoresCaseOfTenants, "tenants_are_apart"),
        (LimitsFirst, "search_narrows_before_it_limits"),
    ],
)
async def test_the_checks_catch_a_broken_backend(memory, broken, name):
    with pytest.raises(AssertionError, match=name):
        await check_memory(broken(memory.backend), only=name)
