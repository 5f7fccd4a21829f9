import subprocess
from uuid import uuid4

import pytest

from .parts import HERE, Controls, Page, host


@pytest.fixture(scope="session")
def node():
    if not (HERE / "clients/node_modules").exists():
        pytest.skip("the clients are not installed: npm ci --prefix tests/harness/asgi/clients")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(["node", HERE / "clients/driver.js"], **pipes) as process:
        yield process
        process.kill()


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("host")


@pytest.fixture(scope="session")
def server(folder):
    for module in "ag_ui", "fastapi", "uvicorn":
        pytest.importorskip(module)
    with host(folder) as process:
        yield process


@pytest.fixture(params=["ag-ui", "ai-sdk"])
def protocol(request):
    return request.param


@pytest.fixture
def chat():
    return uuid4().hex


@pytest.fixture
def controls(folder, chat):
    return Controls(folder, chat)


@pytest.fixture
def visit(node, server, protocol, chat):
    def visit(url=f"{server.url}/chat", tenant="acme", chat=chat, protocol=protocol):
        return Page(node, protocol, url, chat, {"x-tenant": tenant})

    return visit


@pytest.fixture
def page(visit):
    return visit()
