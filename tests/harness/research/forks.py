"""Runs `frameweave` in real processes that start at once: each is forked from a warm one.

A process may be told to SIGKILL itself just before or after its nth commit. A commit is a write
to memory, or the rename that publishes a file. They are counted from outside the product.
"""

import gc
import json
import os
import signal
import subprocess
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from itertools import count
from pathlib import Path

# What a run would load when it first needs it. Only the speed depends on this list.
WARM = (
    "aiohttp",
    "anyio._backends._asyncio",
    "frameweave.cli.research",
    "httpcore2",
    "httpx2",
    "numpy",
    "openai.resources.chat.chat",
    "openai.resources.chat.completions.completions",
    "redis.asyncio",
)


class Forks:
    def __enter__(self):
        unwanted = ("OPENAI_", "ANTHROPIC_")
        env = {k: v for k, v in os.environ.items() if not k.startswith(unwanted)}
        self._server = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=Path(__file__).parents[3],
            env={k: v for k, v in env.items() if not k.lower().endswith("_proxy")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        return self

    def __exit__(self, *details):
        self._server.communicate()

    def start(self, arguments, *, log, kill_at=None):
        """Start one and return its pid. Its API key is the name of `log`."""
        return self._ask({"arguments": [*map(str, arguments)], "log": str(log), "at": kill_at})

    def wait(self, pid):
        """Its exit status. Until this is called, its pid cannot pass to another process."""
        return self._ask({"wait": pid})

    def _ask(self, message):
        print(json.dumps(message), file=self._server.stdin, flush=True)
        return int(self._server.stdout.readline())


def _watch(log, kill_at):
    from frameweave.harness.research import SqlTarget
    from frameweave.stores import Memory

    numbers = count(1)
    write_once, replace, search = Memory.write_once, os.replace, SqlTarget.search

    def passing(moment, number):
        print(f"#{moment} commit", flush=True)
        if kill_at == [moment, number]:
            os.kill(os.getpid(), signal.SIGKILL)

    async def counted_write(*arguments, **options):
        passing("before", number := next(numbers))
        record = await write_once(*arguments, **options)
        passing("after", number)
        return record

    def counted_replace(*paths):
        passing("before", number := next(numbers))
        replace(*paths)
        passing("after", number)

    async def logged_search(*arguments, **options):
        print("#target search", flush=True)
        return await search(*arguments, **options)

    Memory.write_once, os.replace, SqlTarget.search = counted_write, counted_replace, logged_search
    # A killed process's request may reach a server late, and must not count against the next one.
    os.environ["OPENAI_API_KEY"] = Path(log).name


def _child(job):
    from frameweave.cli import main

    status = 99
    try:
        output = os.open(job["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(output, 1)
        os.dup2(output, 2)
        _watch(job["log"], job["at"])
        status = main(job["arguments"])
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(status)


def _serve():
    from frameweave.cli import main
    from frameweave.stores.ingest.readers import markdown
    from frameweave.tools.web.pages.extraction import HTML, extract
    from tests.tools.web.servers import article

    for name in WARM:
        with suppress(ImportError):
            import_module(name)
    markdown.read(b"# Warm")
    extract(HTML, article("Warm", "A first page loads what the rest will use.").encode(), None)
    main(["research", "--verify", os.devnull])
    gc.freeze()
    for line in sys.stdin:
        job = json.loads(line)
        if "wait" in job:
            answer = os.waitstatus_to_exitcode(os.waitpid(job["wait"], 0)[1])
        elif (answer := os.fork()) == 0:
            _child(job)
        print(answer, flush=True)


if __name__ == "__main__":
    _serve()
