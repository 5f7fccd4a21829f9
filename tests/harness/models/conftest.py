import os

import pytest

from frameweave.harness import AnthropicModel, OpenAIModel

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


@pytest.fixture
def model_for(server):
    """Makes a model that speaks "chat", "responses" or "messages" to the server."""

    def make(api, **options):
        options = {"base_url": f"{server.url}/v1", "attempts": 1} | options
        if api == "messages":
            return AnthropicModel("m", **options)
        return OpenAIModel("m", api=api, **options)

    return make
