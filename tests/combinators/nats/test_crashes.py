"""Work that outlives the processes doing it."""

import asyncio
import threading

import pytest

pytest.importorskip("nats")

from frameweave import Text, ToolCall, source
from frameweave.combinators.nats import DurableEdge, remote
from frameweave.combinators.nats.edges import WINDOW
from frameweave.harness.research import verify_report
from tests.harness.research.parts import POLICY, REQUEST, ChatServer, honest
from tests.stores.backends.postgres.server import postgres_server, postgres_url  # noqa: F401

from .servers import until

FRAMES = 100_000


@pytest.mark.timeout(300)
async def test_100_000_frames_survive_five_killed_readers_and_a_killed_server(
    server, subject, processes, tmp_path, record_property
):
    log = tmp_path / "dealt"
    log.touch()

    async def write():
        frames = (Text(f"{n:06}", stream_id=str(n % 7)) for n in range(FRAMES))
        edge = DurableEdge(server.url, subject, capacity=10_000)
        async with (source(frames) | edge.sink()).stream() as out:
            async for _ in out:
                pass

    async def reach(lines):
        await until(lambda: log.stat().st_size >= 7 * lines)

    def start_reader():
        return processes.python("-m", "tests.combinators.nats.reader", server.url, subject, log)

    def reached_the_end():
        with log.open("rb") as file:
            file.seek(-7, 2)
            return int(file.read(7)) == FRAMES - 1

    writer = asyncio.create_task(write())
    for kill in range(1, 6):
        reader = await start_reader()
        if kill == 3:
            await reach(38_000)
            await asyncio.to_thread(server.stop)
            await asyncio.to_thread(server.start)
        await reach(15_000 * kill)
        reader.kill()
        await reader.wait()
    await start_reader()
    await writer
    await until(reached_the_end)

    dealt = [int(line) for line in log.read_text().split()]
    assert list(dict.fromkeys(dealt)) == list(range(FRAMES))
    duplicates = len(dealt) - FRAMES
    record_property("duplicates", duplicates)
    print(f"{FRAMES:,} frames: none lost, {duplicates:,} duplicates")
    assert duplicates <= 6 * WINDOW


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
async def test_a_research_run_killed_on_one_worker_finishes_on_another(
    url, subject, processes, tmp_path, request, database
):
    pytest.importorskip("openai")
    db = request.getfixturevalue("postgres_url") if database == "postgres" else tmp_path / "db"
    for name in "first", "second":
        (tmp_path / name).mkdir()
    # Only the first worker has the document, so the second cannot start over.
    (tmp_path / "first/policy.md").write_text(POLICY)
    asked, picking, killed = [], threading.Event(), threading.Event()

    class Model(ChatServer):
        def decide(self, task, request):
            asked.append(task)
            if "evidence" in task and not picking.is_set():
                picking.set()
                killed.wait(60)
            return honest(task)

    def start(name):
        env = {"DB": str(db), "MODEL": model.url, "IN": str(tmp_path / name), "OUT": str(tmp_path)}
        return processes.worker("tests.combinators.nats.served:research", url, subject, env=env)

    fields = {key: REQUEST[key] for key in ("id", "tenant", "mode", "question", "documents")}
    with Model() as model:
        first = await start("first")
        async with remote(url, subject).open() as conn:
            calling = asyncio.create_task(conn.call(ToolCall("research", fields)))
            await until(lambda: picking.is_set() or calling.done())
            await start("second")
            first.kill()
            await first.wait()
            killed.set()
            report = (await calling).unwrap()
    assert len(asked) == 2
    assert asked[0] == asked[1]
    assert report["findings"]
    assert verify_report(tmp_path / "t/a") == []
