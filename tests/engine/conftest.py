import pytest

from tests.clocks import virtual


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    """Every async test here runs on both libraries, with a virtual clock."""
    return request.param, virtual(request.param)
