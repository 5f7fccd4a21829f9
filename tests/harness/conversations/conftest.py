import pytest

from frameweave.stores import open_store
from tests.stores.backends.postgres.server import postgres_server, postgres_url

from .parts import Shop

__all__ = ["postgres_server", "postgres_url"]


@pytest.fixture(params=["sqlite", "postgres"])
def address(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return str(tmp_path / "chats.db")


@pytest.fixture
async def store(address):
    """A store on each database."""
    async with open_store(address) as opened:
        yield opened


@pytest.fixture
async def memory():
    """For what does not depend on the database."""
    async with open_store(":memory:") as opened:
        yield opened


@pytest.fixture
def shop():
    return Shop()
