import pytest

from .servers import PageServer, SearchServer


@pytest.fixture(autouse=True)
def _web_extra():
    for module in ("httpx2", "trafilatura"):
        pytest.importorskip(module, reason="needs the web extra")


@pytest.fixture
def site():
    with PageServer() as server:
        yield server


@pytest.fixture
def service():
    with SearchServer("tavily") as server:
        yield server
