"""Loopback servers: a web site, and search services that keep to their wire contracts.

They run in threads, so they serve async tests and subprocesses alike. Use them in `with`.
"""

import json
import threading
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from frameweave.tools.web import PROVIDERS, PageReader

KEY = "loopback-key"


@dataclass
class Request:
    method: str
    target: str
    headers: object
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def parameters(self):
        return json.loads(self.body) if self.body else dict(parse_qsl(urlsplit(self.target).query))


@dataclass
class Reply:
    """`body` is bytes, text, a dict to send as JSON, or an iterator of chunks."""

    body: object = b""
    status: int = 200
    content_type: str | None = "text/html"
    headers: dict = field(default_factory=dict)


HANG_UP = Reply()
"""Closes the connection without a word."""


def redirect(location, status=302):
    return Reply(status=status, headers={"Location": location})


def article(title, *paragraphs, head=""):
    """A page with the usual clutter around its text."""
    body = "".join(f"<p>{escape(paragraph)}</p>" for paragraph in paragraphs)
    return (
        f"<!doctype html><html><head>{head}<title>{escape(title)}</title>"
        "<script>track('visit')</script></head><body>"
        '<nav><a href="/">Home</a> <a href="/pricing">Pricing</a></nav>'
        f"<article>{body}</article><footer>All rights reserved</footer></body></html>"
    )


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.owner.receive(Request(self.command, self.path, self.headers, body))
        if reply is HANG_UP:
            self.close_connection = True
            return
        body, content_type = reply.body, reply.content_type
        if isinstance(body, dict):
            body, content_type = json.dumps(body), "application/json"
        self.send_response(reply.status)
        for name, value in {"Content-Type": content_type, **reply.headers}.items():
            if value is not None:
                self.send_header(name, value)
        self.send_body(body.encode() if isinstance(body, str) else body)

    do_POST = do_GET

    def send_body(self, body):
        if isinstance(body, bytes):
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            return
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in body:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments):
        pass


class _Listener(ThreadingHTTPServer):
    request_queue_size = 128


class Server:
    """Records `requests`. Replies put in `script` are given first; `gate.clear()` holds all."""

    def __init__(self, tls=None):
        self.requests = []
        self.script = deque()
        self.gate = threading.Event()
        self.gate.set()
        self.stopped = threading.Event()
        self._http = _Listener(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        if tls is not None:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.port = self._http.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *details):
        self.stopped.set()
        self.gate.set()
        self._http.shutdown()
        self._http.server_close()

    def receive(self, request):
        self.requests.append(request)
        self.gate.wait()
        try:
            return self.script.popleft()
        except IndexError:
            return self.answer(request)

    def trickle(self):
        """A body that never ends, and never pauses long enough for a read to time out."""
        while not self.stopped.wait(0.01):
            yield b" "


class PageServer(Server):
    """`pages` maps a path to a `Reply`, or to a function from the request to one."""

    def __init__(self, tls=None):
        super().__init__(tls)
        self.pages = {}

    def add(self, path, title, *paragraphs):
        """Serve an article, and return its URL."""
        return self.serve(path, Reply(article(title, *paragraphs)))

    def serve(self, path, reply):
        self.pages[path] = reply
        return self.url + path

    def answer(self, request):
        reply = self.pages.get(request.path, Reply("no such page", 404))
        return reply(request) if callable(reply) else reply

    @property
    def counts(self):
        return Counter(request.path for request in self.requests)

    def reader(self, **options):
        """A reader that can reach this server and nothing else."""
        return PageReader(allow_origins=[self.url], public=False, **options)


class SearchServer(Server):
    """One of the four services. `hits` is a list of `WebHit`, or a function from query to one.

    Wikipedia's API gives titles and no URLs, so there a hit's URL is ignored.
    """

    def __init__(self, name="tavily", hits=(), summary=None):
        super().__init__()
        self.name, self.hits, self.summary = name, hits, summary

    def provider(self, **options):
        if PROVIDERS[self.name].key_variable:
            options.setdefault("api_key", KEY)
        return PROVIDERS[self.name](base_url=self.url, **options)

    @property
    def queries(self):
        name = {"tavily": "query", "wikipedia": "srsearch"}.get(self.name, "q")
        return [request.parameters.get(name) for request in self.requests]

    def answer(self, request):
        method, path = {
            "tavily": ("POST", "/search"),
            "brave": ("GET", "/res/v1/web/search"),
            "searxng": ("GET", "/search"),
            "wikipedia": ("GET", "/w/api.php"),
        }[self.name]
        if (request.method, request.path) != (method, path):
            return Reply("no such endpoint", 404)
        return getattr(self, f"_{self.name}")(request.parameters, request.headers)

    def _find(self, query):
        return list(self.hits(query) if callable(self.hits) else self.hits)

    def _tavily(self, given, headers):
        if headers["Authorization"] != f"Bearer {KEY}":
            return tavily_error(401, "Unauthorized: missing or invalid API key.")
        if not 0 < len(given["query"]) <= 400 or given.get("max_results", 5) > 20:
            return tavily_error(400, "Query is too long, or max_results is out of range.")
        results = [
            {"title": hit.title, "url": hit.url, "content": hit.snippet, "score": 1 / rank}
            | _dated("published_date", hit, "%a, %d %b %Y %H:%M:%S GMT")
            for rank, hit in enumerate(self._find(given["query"])[: given.get("max_results", 5)], 1)
        ]
        answer = self.summary if given.get("include_answer") else None
        return Reply({"query": given["query"], "results": results, "answer": answer})

    def _brave(self, given, headers):
        if headers["X-Subscription-Token"] != KEY:
            return brave_error(422, "SUBSCRIPTION_TOKEN_INVALID")
        query, count = given["q"], int(given.get("count", 20))
        if not 0 < len(query) <= 400 or len(query.split()) > 50 or not 0 < count <= 20:
            return brave_error(422, "VALIDATION")
        results = [
            {"title": escape(hit.title), "url": hit.url, "description": _marked(hit, "strong")}
            | _dated("page_age", hit, "%Y-%m-%dT%H:%M:%S")
            for hit in self._find(query)[:count]
        ]
        web = {"web": {"results": results}} if results else {}
        return Reply({"type": "search", **web}, headers=brave_limits(remaining=19, reset=1))

    def _searxng(self, given, headers):
        if given.get("format") != "json":
            return Reply("<html>results</html>")
        if not given.get("q"):
            return Reply({"error": "No query"}, 400)
        if any(word.startswith("!!") for word in given["q"].split()):
            return redirect(f"{self.url}/elsewhere")
        results = [
            {"url": hit.url, "title": hit.title, "content": hit.snippet, "engine": "duckduckgo"}
            | _dated("publishedDate", hit, "%Y-%m-%dT%H:%M:%S")
            for hit in self._find(given["q"])
        ]
        return Reply({"query": given["q"], "results": results, "unresponsive_engines": []})

    def _wikipedia(self, given, headers):
        if (given["action"], given["list"], given["format"]) != ("query", "search", "json"):
            return wikipedia_error("badvalue")
        if len(given["srsearch"]) > 300:
            return wikipedia_error("cirrussearch-query-too-long")
        results = [
            {"ns": 0, "title": hit.title, "snippet": _marked(hit, 'span class="searchmatch"')}
            | _dated("timestamp", hit, "%Y-%m-%dT%H:%M:%SZ")
            for hit in self._find(given["srsearch"])[: int(given.get("srlimit", 10))]
        ]
        return Reply({"batchcomplete": True, "query": {"search": results}})


def tavily_error(status, text, headers=None):
    return Reply({"detail": {"error": text}}, status, headers=headers or {})


def brave_error(status, code, headers=None):
    error = {"status": status, "code": code, "detail": "See the documentation.", "meta": {}}
    return Reply({"type": "ErrorResponse", "error": error}, status, headers=headers or {})


def brave_limits(remaining, reset):
    """The headers of a plan with no monthly limit, whose monthly remainder is always 0."""
    return {
        "X-RateLimit-Limit": "20, 0",
        "X-RateLimit-Remaining": f"{remaining}, 0",
        "X-RateLimit-Reset": f"{reset}, 1419704",
    }


def wikipedia_error(code, headers=None):
    return Reply({"error": {"code": code, "info": "See the documentation."}}, headers=headers or {})


def _dated(name, hit, form):
    return {name: hit.published_at and hit.published_at.strftime(form)}


def _marked(hit, tag):
    first, space, rest = escape(hit.snippet).partition(" ")
    return f"<{tag}>{first}</{tag.split()[0]}>{space}{rest}"
