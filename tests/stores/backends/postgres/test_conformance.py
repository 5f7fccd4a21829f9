import pytest

from frameweave.stores import open_store
from frameweave.testing.memory_checks import MEMORY_CHECKS, check_memory
from frameweave.testing.store_checks import STORE_CHECKS, check_store


@pytest.mark.parametrize("name", STORE_CHECKS)
async def test_store(postgres_url, name):
    await check_store(postgres_url, name)


@pytest.mark.parametrize("name", MEMORY_CHECKS)
async def test_memory(postgres_url, name):
    async with open_store(postgres_url) as one, open_store(postgres_url) as two:
        await check_memory(one.memory.backend, two.memory.backend, only=name)
