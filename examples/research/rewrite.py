"""Search with the one vocabulary entry that best fits the question."""

import asyncio

from shared import HERE, show

from frameweave.harness.research import Research

request = {
    "id": "logs-1",
    "tenant": "team-a",
    "mode": "rewrite",
    "question": "How long are logs kept?",
    "vocabulary": ["access", "deletion", "retention"],
    "documents": ["policy.md"],
}

show(asyncio.run(Research(":memory:", folder=HERE).run(request)))
