"""What the examples have in common: a small web on loopback, a vendor's database, and printing."""

import json
import sqlite3
import sys
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from frameweave.frames import MissingExtraError
from frameweave.harness.research import SqlTarget

HERE = Path(__file__).parent
PAGE = """<html><title>Hosting terms</title><body><article>
<p>These terms apply to every plan. Access logs are kept for 14 days. Invoices come monthly.</p>
</article></body></html>"""


class Handler(BaseHTTPRequestHandler):
    """Serves one page, and a SearXNG endpoint that always finds it."""

    def do_GET(self):
        body, kind = PAGE, "text/html"
        if urlsplit(self.path).path == "/search":
            hit = {"url": f"http://{self.headers['Host']}/terms", "content": "A lead, not a quote"}
            body, kind = json.dumps({"results": [hit]}), "application/json"
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format, *args):
        pass


@contextmanager
def small_web():
    """Gives its origin. Without the extra that reads it, the example ends with one line."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        except MissingExtraError as error:
            sys.exit(str(error))
        finally:
            server.shutdown()


def vendor_target(folder):
    """External knowledge, in a database that holds another tenant's rows too."""
    path = Path(folder, "vendor.db")
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE VIRTUAL TABLE contracts USING fts5(tenant UNINDEXED, text)")
        rows = [("team-a", "The vendor keeps logs for 90 days."), ("team-b", "No logs are kept.")]
        db.executemany("INSERT INTO contracts VALUES (?, ?)", rows)
    sql = """SELECT rowid AS id, text FROM contracts
             WHERE contracts MATCH :match AND tenant = :tenant ORDER BY rank LIMIT :limit"""
    return SqlTarget(path, sql, table="contracts")


def show(report):
    print(f"{report.status}, having searched for {', '.join(report.queries)}")
    evidence = {item.id: item for item in report.evidence}
    for finding in report.findings:
        cited = evidence[finding.source_id]
        line = f":{cited.location.start_line}" if cited.location.start_line else ""
        print(f"\n{finding.quote}\n    {cited.source}, {cited.uri}{line}")
