"""A real redis-server on a free loopback port. Import the `redis_server` fixture to use it."""

import shutil
import socket
import subprocess
import time
from contextlib import ExitStack

import pytest


class RedisServer:
    """Keeps nothing on disk. `stop` and `start` make an outage, and keep the port."""

    def __init__(self, folder, *, clustered=False):
        self._clustered = clustered
        self._folder = folder
        self._process = None

    def __enter__(self):
        # Another test may take the port between our finding it free and the server's binding it.
        for _ in range(5):
            self.port, self.bus_port = _free_port(), _free_port()
            self.url = f"redis://127.0.0.1:{self.port}/0"
            if self.start():
                return self
        raise RuntimeError("redis-server does not start")

    def __exit__(self, *details):
        self.stop()

    def start(self):
        """Say whether it came up. Its own log tells, so no other server is taken for it."""
        log = self._folder / f"redis-{time.monotonic_ns()}.log"
        log.touch()
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--logfile", log]
        if self._clustered:
            options += ["--cluster-enabled", "yes", "--cluster-port", str(self.bus_port)]
        self._process = subprocess.Popen(["redis-server", *options], cwd=self._folder)
        while self._process.poll() is None:
            if "Ready to accept connections" in log.read_text():
                return True
            time.sleep(0.01)
        return False

    def stop(self):
        self._process.kill()
        self._process.wait()

    def client(self):
        import redis

        return redis.Redis("127.0.0.1", self.port)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def _require_redis():
    pytest.importorskip("redis", reason="needs the redis extra")
    if shutil.which("redis-server") is None:
        pytest.skip("redis-server is not installed")


@pytest.fixture
def redis_server(tmp_path_factory):
    _require_redis()
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def redis_cluster(tmp_path_factory):
    """Three primaries that share the slots."""
    _require_redis()
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(RedisServer(tmp_path_factory.mktemp("redis"), clustered=True))
            for _ in range(3)
        ]
        clients = [stack.enter_context(node.client()) for node in nodes]
        for index, client in enumerate(clients):
            slots = range(16384 * index // 3, 16384 * (index + 1) // 3)
            client.execute_command("CLUSTER", "ADDSLOTS", *slots)
            for other in nodes[:index]:
                client.execute_command("CLUSTER", "MEET", "127.0.0.1", other.port, other.bus_port)
        while any(client.cluster("info")["cluster_state"] != "ok" for client in clients):
            time.sleep(0.05)
        yield nodes
