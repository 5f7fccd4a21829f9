import os

import pytest

from .server import ModelServer


@pytest.fixture(autouse=True)
def _no_real_keys_or_servers(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
async def server():
    async with ModelServer().running() as running:
        yield running
