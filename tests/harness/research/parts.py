"""Sources, models and requests that the tests share."""

import json
import sqlite3
from contextlib import closing

from tests.tools.web.servers import Reply, Server

POLICY = """\
# Policy

## Retention

The office opens at nine. Logs are kept for 30 days. Backups go to tape.

## Access

Only operators may read the audit trail.

## Deletion

Old logs are erased every night.
"""
REQUEST = {
    "id": "a",
    "tenant": "t",
    "mode": "document-search",
    "question": "How long are logs kept?",
    "query": "logs",
    "documents": ["policy.md"],
}
SQL = (
    "SELECT rowid AS id, title, body FROM articles WHERE articles MATCH :match "
    "AND tenant = :tenant ORDER BY rank LIMIT :limit"
)


def asking(**changes):
    return REQUEST | changes


def quotes(report):
    return [finding.quote for finding in report.findings]


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def make_articles(path):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE VIRTUAL TABLE articles USING fts5(tenant UNINDEXED, title, body)")
        rows = [
            ("t", "Retention", "The vendor keeps logs for 90 days."),
            ("u", "Retention", "The rival keeps logs for ever."),
            ("t", "Lunch", "Soup is served at noon."),
        ]
        db.executemany("INSERT INTO articles VALUES (?, ?, ?)", rows)
    return path


def honest(task, choice=0):
    """What a model that follows its instructions might answer. `choice` varies that."""
    if "vocabulary" in task:
        return json.dumps({"queries": task["vocabulary"][choice : choice + 2]})
    picked = [
        {"source_id": e["source_id"], "quote": e["text"][choice:20]} for e in task["evidence"]
    ]
    return json.dumps({"findings": picked})


def task_of(call):
    return json.loads(call.messages[1].content)


class ChatServer(Server):
    """Speaks the chat completions protocol. `decide` gets the task and the HTTP request."""

    def decide(self, task, request):
        return honest(task)

    def answer(self, request):
        content = self.decide(json.loads(request.parameters["messages"][1]["content"]), request)
        chunk = {"choices": [{"index": 0, "delta": {"content": content}, "finish_reason": "stop"}]}
        body = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
        return Reply(body, content_type="text/event-stream")
