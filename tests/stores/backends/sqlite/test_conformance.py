import pytest

from frameweave.stores import open_store
from frameweave.stores.backends.sqlite import vectors
from frameweave.testing.store_checks import STORE_CHECKS, check_store
from frameweave.testing.store_checks.common import note

VECTOR_CHECKS = ["each_mode_ranks_its_own_way", "random_filters_keep_the_ranking"]


@pytest.mark.parametrize("name", STORE_CHECKS)
async def test_sqlite(name, tmp_path):
    await check_store(tmp_path / "index.db", name)


@pytest.mark.parametrize("name", VECTOR_CHECKS)
async def test_sqlite_with_more_vectors_than_it_caches(name, tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "CACHE_BYTES", 100)
    monkeypatch.setattr(vectors, "BLOCK", 50)
    await check_store(tmp_path / "index.db", name)


async def test_a_store_in_use_is_not_checked(tmp_path):
    async with open_store(tmp_path / "index.db") as store:
        await store.put([note("mine")])
    with pytest.raises(AssertionError, match="empty store"):
        await check_store(tmp_path / "index.db", "delete_counts_what_was_there")
