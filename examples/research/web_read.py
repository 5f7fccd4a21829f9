"""Quote pages whose addresses are known. Needs the `web` extra."""

import asyncio

from shared import show, small_web

from frameweave.harness.research import Research

with small_web() as origin:
    request = {
        "id": "logs-1",
        "tenant": "team-a",
        "mode": "web-read",
        "question": "How long are logs kept?",
        "query": "logs",
        "urls": [f"{origin}/terms"],
        "allowed_origins": [origin],
    }
    show(asyncio.run(Research(":memory:").run(request)))
