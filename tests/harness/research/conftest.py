import pytest

from frameweave.harness.research import Research
from frameweave.stores import open_store
from tests.redis_server import redis_cluster, redis_server  # noqa: F401
from tests.tools.web.servers import PageServer, SearchServer

from .parts import POLICY


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/policy.md").write_text(POLICY)
    return tmp_path / "in"


@pytest.fixture
async def store():
    async with open_store(":memory:") as opened:
        yield opened


@pytest.fixture
def research(store, folder):
    return Research(store, folder=folder)


@pytest.fixture
def site():
    pytest.importorskip("trafilatura", reason="needs the web extra")
    with PageServer() as server:
        yield server


@pytest.fixture
def engine(site):
    with SearchServer("searxng") as server:
        yield server
