"""Search with the two or three vocabulary entries that best fit the question."""

import asyncio

from shared import HERE, show

from frameweave.harness.research import Research

request = {
    "id": "logs-1",
    "tenant": "team-a",
    "mode": "expand",
    "question": "How long are logs kept?",
    "vocabulary": ["access", "deletion", "retention"],
    "documents": ["policy.md"],
}

show(asyncio.run(Research(":memory:", folder=HERE).run(request)))
