"""Search a document. The run stops halfway, goes on, and is published and verified."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from shared import HERE, show

from frameweave.harness.research import Research, verify_report

request = {
    "id": "logs-1",
    "tenant": "team-a",
    "mode": "document-search",
    "question": "How long are logs kept?",
    "query": "logs",
    "documents": ["policy.md"],
}


async def main(scratch):
    research = Research(scratch / "runs.db", folder=HERE)
    await research.run(request, stop_after="evidence")
    show(await research.run(request, out=scratch / "report"))
    assert verify_report(scratch / "report") == []


with TemporaryDirectory() as folder:
    asyncio.run(main(Path(folder)))
