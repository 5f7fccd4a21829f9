"""Report every place where an exact phrase stands."""

import asyncio

from shared import HERE, show

from frameweave.harness.research import Research

request = {
    "id": "logs-1",
    "tenant": "team-a",
    "mode": "source-location",
    "query": "are kept for",
    "documents": ["policy.md"],
}

show(asyncio.run(Research(":memory:", folder=HERE).run(request)))
