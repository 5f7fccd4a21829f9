"""Servers in processes of their own, and the official clients in a Node.js process."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

HERE = Path(__file__).parent


@contextmanager
def serving(*arguments, **options):
    """Run Python with a listening socket's descriptor as its last argument."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, *map(str, arguments), str(listener.fileno())]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()], **options)
        process.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def host(folder, lease=30):
    return serving(HERE / "host.py", folder, lease)


class Page:
    """A browser's page with one conversation. Its methods are those in clients/driver.js."""

    def __init__(self, node, protocol, url, chat, headers):
        self._node, self._number = node, None
        self._number = self.open(protocol, url, chat, headers)

    def __getattr__(self, method):
        return partial(self._ask, method)

    def _ask(self, method, *arguments):
        print(json.dumps([self._number, method, *arguments]), file=self._node.stdin, flush=True)
        reply = json.loads(self._node.stdout.readline())
        assert "error" not in reply, reply["error"]
        return reply["value"]

    def settled(self):
        """What the page shows once its stream has ended."""
        view = SimpleNamespace(**self.settle())
        assert not view.warnings
        return view

    def after(self, method, *arguments):
        self._ask(method, *arguments)
        return self.settled()


class Controls:
    """The files through which host.py tells of a conversation, and is told to go on with it."""

    def __init__(self, folder, chat):
        self._log, self._gate = folder / f"{chat}.ran", folder / f"{chat}.open"

    @property
    def ran(self):
        return self._log.read_text().split() if self._log.exists() else []

    def open_gate(self):
        self._gate.touch()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
