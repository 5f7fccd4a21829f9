"""Tree search against a real chat server. It checks the protocol, not the quality of answers."""

import os

import pytest

from frameweave.harness import TreeSearch
from frameweave.harness.models import load_model
from frameweave.stores import open_store
from tests.harness.tree_search.test_tree_search import MANUAL

pytestmark = pytest.mark.live


@pytest.mark.parametrize("query", ["How do I descale the kettle?", "Who painted the Mona Lisa?"])
async def test_every_reply_of_a_real_model_can_be_used(query):
    if not (url := os.environ.get("FRAMEWEAVE_LLAMA_URL")):
        pytest.skip("set FRAMEWEAVE_LLAMA_URL to a llama.cpp server")
    model = load_model("local", f"{url}/v1")
    async with open_store(":memory:") as store:
        await store.put(MANUAL)
        answer = await TreeSearch(store, model=model).ask(query)
    texts = [section.children[0].text for document in MANUAL for section in document.children]
    assert answer.text in texts if answer.status == "found" else answer.reason
