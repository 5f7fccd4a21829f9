"""A small indexed library, for tests of retrieval and traversal."""

import pytest

from frameweave.stores import open_store
from frameweave.stores.model.documents import Document, Passage, Section

DOCUMENTS = [
    Document(
        "install",
        (Passage("Unpack the archive.", 1, 1), Section("Disks", (Passage("Mount a disk.", 5, 6),))),
        source="guide/install.md",
        path=("guide", "install.md"),
        summary="Setting up",
        metadata={"team": "a", "status": "Final"},
    ),
    Document(
        "logs",
        (Section("Retention", (Passage("Logs stay on disk for thirty days.", 3, 4),)),),
        source="guide/logs.md",
        path=("guide", "logs.md"),
        metadata={"team": "a", "status": "Draft"},
    ),
    Document("tapes", (Passage("Tapes hold more than a disk."),), metadata={"team": "b"}),
]


class Topics:
    """Embeds by topic, so that "journal" is near "logs" though they share no word."""

    def __init__(self, model="topics"):
        self.model = model
        self.seen = []

    async def embed(self, texts):
        self.seen += texts
        logs = ["logs" in text.lower() or "journal" in text for text in texts]
        return [[1.0, 0.0] if about_logs else [0.0, 1.0] for about_logs in logs]


@pytest.fixture
async def store(tmp_path):
    async with open_store(tmp_path / "store.db", embedder=Topics()) as store:
        await store.put(DOCUMENTS)
        store.embedder.seen.clear()
        yield store
