import pytest

from tests.clocks import virtual


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    """Scans must work on both libraries, and without real time passing."""
    return request.param, virtual(request.param)
