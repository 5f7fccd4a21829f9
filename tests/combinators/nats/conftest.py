from uuid import uuid4

import pytest

from .servers import PROGRAM, Processes, Server


@pytest.fixture(scope="session")
def program():
    if PROGRAM is None:
        pytest.skip("needs the nats-server program")


@pytest.fixture(scope="session")
def url(program, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("nats")) as server:
        yield server.url


@pytest.fixture
def server(program, tmp_path):
    """A server that the test may stop."""
    with Server(tmp_path) as server:
        yield server


@pytest.fixture
def subject():
    return f"test.{uuid4().hex}"


@pytest.fixture
async def processes():
    async with Processes() as processes:
        yield processes
