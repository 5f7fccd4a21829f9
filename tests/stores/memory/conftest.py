import pytest

from frameweave.stores import open_store


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
async def memory(path):
    async with open_store(path) as store:
        yield store.memory
