import pytest

from frameweave.tools.web import WebScoper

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


@pytest.fixture
async def scoper_of(service, site):
    """Makes scopers that can reach `service` and `site`, and nothing else."""
    made = []

    def make(**options):
        made.append(WebScoper(service.provider(attempts=1), reader=site.reader(), **options))
        return made[-1]

    yield make
    for scoper in made:
        await scoper.aclose()
