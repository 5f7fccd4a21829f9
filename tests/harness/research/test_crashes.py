"""The real command, with every kind of source and a model over HTTP, killed and raced."""

import asyncio
import json
import os
import random
import shutil
import signal
import threading
import time
from itertools import count

import pytest

from frameweave.harness.research import verify_report
from frameweave.stores import open_store
from frameweave.tools.web import WebHit
from frameweave.tools.web.common.bodies import default_user_agent

from .forks import Forks
from .parts import SQL, ChatServer, asking, files_in, honest, make_articles

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.timeout(600),
]

FETCHES = 6  # Two queries to the target, two to the engine, and two pages.
RECORDS = 4 + FETCHES + 5  # Stages, fetches and snapshots.
COMMITS = RECORDS + 7  # And the published files.
RANDOM_KILLS = 50 if os.environ.get("FRAMEWEAVE_FULL_PROOFS") else 12


@pytest.fixture(scope="module")
def forks():
    for module in "openai", "trafilatura":
        pytest.importorskip(module, reason="needs the openai and web extras")
    with Forks() as started:
        yield started


@pytest.fixture
def world(forks, tmp_path, folder, site, engine):
    with ChatServer() as chat:
        yield World(forks, tmp_path, folder, site, engine, chat)


class World:
    def __init__(self, forks, root, folder, site, engine, chat):
        self.forks, self.root, self.site, self.engine, self.chat = forks, root, site, engine, chat
        self.db, self.out, self._names = root / "state/runs.db", root / "state/out", count()
        engine.hits = [
            WebHit(site.add("/law", "Law", "The law wants logs held for a year.")),
            WebHit(site.add("/faq", "FAQ", "Retention of logs costs money.")),
        ]
        make_articles(folder / "kb.db")
        target = {"type": "sql", "database": "kb.db", "sql": SQL, "table": "articles"}
        files = {
            "request": asking(
                mode="expand",
                vocabulary=["logs", "retention", "backups"],
                knowledge="both",
                internal_knowledge_keys=["knowledge:t:logs"],
                search_engine="searxng",
                allowed_origins=[site.url],
            ),
            "targets": {"vendor": target | {"column": "body"}},
            "knowledge": [{"name": "logs", "text": "We agreed to keep logs for a month."}],
        }
        for name, content in files.items():
            (folder / f"{name}.json").write_text(json.dumps(content))
        self.arguments = [
            *("research", folder / "request.json", "--db", self.db, "--out", self.out, "--json"),
            *("--targets", folder / "targets.json", "--search-base-url", engine.url),
            *("--import-knowledge", folder / "knowledge.json"),
            *("--model", "openai:m", "--base-url", f"{chat.url}/v1"),
        ]
        self.reset()
        self.whole = self.finish()
        self.published = files_in(self.out)
        self.reset()

    def reset(self):
        shutil.rmtree(self.db.parent, ignore_errors=True)
        self.db.parent.mkdir()

    def start(self, *more, kill_at=None):
        log = self.root / f"run{next(self._names)}"
        arguments = [*self.arguments, "--contact", log.name, *more]
        return self.forks.start(arguments, log=log, kill_at=kill_at), log

    def finish(self, *more, status=0):
        pid, log = self.start(*more)
        assert self.forks.wait(pid) == status, log.read_text()
        assert "Traceback" not in log.read_text()
        return log

    def sent(self, log):
        """The model calls, the pages and the number of all fetches that one process made."""

        def own(server, header, value):
            return [request for request in server.requests if request.headers[header] == value]

        agent = default_user_agent(log.name)
        calls = own(self.chat, "Authorization", f"Bearer {log.name}")
        asked = ["queries" if b"vocabulary" in call.body else "report" for call in calls]
        pages = [self.site.url + page.path for page in own(self.site, "User-Agent", agent)]
        searches = len(own(self.engine, "User-Agent", agent))
        return asked, pages, len(pages) + searches + log.read_text().count("#target search")

    async def committed(self):
        # From a copy, so that the next run meets the files just as the kill left them.
        copy = self.root / "copy"
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(self.db.parent, copy)
        async with open_store(copy / self.db.name) as store:
            memory = store.memory.for_tenant("t")
            keys = [key async for key in memory.list_keys(prefix="research:a:")]
            return {key.removeprefix("research:a:"): (await memory.get(key)).value for key in keys}

    def check_resumes(self, *more):
        """It does just what was not committed, and publishes what an unbroken run does."""
        if (self.out / "report.json").exists():
            assert verify_report(self.out) == []
        done = asyncio.run(self.committed())
        fetched = [value for name, value in done.items() if name.startswith("fetch:")]
        asked, pages, fetches = self.sent(self.finish(*more))
        assert asked == [stage for stage in ("queries", "report") if stage not in done]
        assert fetches == FETCHES - len(fetched)
        assert not {page["urls"][0] for page in fetched if page["text"]} & set(pages)
        assert files_in(self.out) == self.published
        self.reset()
        return len(done)


def result_of(log):
    return json.loads(log.read_text().splitlines()[-1])


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_at_every_commit(world, moment):
    sources = {item["source"] for item in result_of(world.whole)["evidence"]}
    assert sources == {"document", "knowledge-internal", "knowledge-external", "web"}
    assert world.whole.read_text().count("#after commit") == COMMITS
    for number in range(1, COMMITS + 1):
        pid, _ = world.start(kill_at=[moment, number])
        assert world.forks.wait(pid) == -signal.SIGKILL
        world.check_resumes()


def test_kills_at_random_moments(world):
    """A moment is a random delay after a random commit, so a slow start cannot use them all up."""
    rng, reached = random.Random(7), []
    while len(reached) < RANDOM_KILLS:
        pid, log = world.start()
        begun, deadline = rng.randrange(COMMITS), time.monotonic() + 60
        while not log.exists() or log.read_text().count("#before commit") < begun:
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.001)
        time.sleep(rng.expovariate(1 / 0.01))
        os.kill(pid, signal.SIGKILL)
        if world.forks.wait(pid) == -signal.SIGKILL:
            reached.append(world.check_resumes())
        world.reset()
    print("records committed at each kill:", sorted(reached))
    assert len(set(reached)) >= 3


def test_redis_is_flushed_between_stages(world, redis_server):
    redis, client = ("--redis", redis_server.url), redis_server.client()
    for stage, work in ("queries", (["queries"], 0)), ("evidence", ([], FETCHES)):
        log = world.finish(*redis, "--stop-after", stage)
        assert result_of(log) == {"status": "checkpoint", "stage": stage}
        assert world.sent(log)[::2] == work
        assert client.keys(f"*:{stage}")
        assert not world.out.exists()
        client.flushall()
    world.check_resumes(*redis)
    assert all(client.keys(f"*:{stage}") for stage in ("queries", "evidence", "report"))


def test_a_redis_outage_fails_the_run_until_redis_is_back(world, redis_server):
    redis = ("--redis", redis_server.url)
    world.finish(*redis, "--stop-after", "queries")
    redis_server.stop()
    log = world.finish(*redis, status=1)
    assert "Redis cannot be used" in log.read_text()
    assert world.sent(log) == ([], [], 0)
    assert redis_server.start()
    world.check_resumes(*redis)


@pytest.mark.parametrize("obstacle", ["", "snapshots", "report.md/x", "report.json/x"])
def test_an_unusable_output_folder_is_mended(world, obstacle):
    (world.out / obstacle).parent.mkdir(parents=True, exist_ok=True)
    (world.out / obstacle).write_text("in the way")
    assert "cannot publish" in world.finish(status=1).read_text()
    assert (world.out / obstacle).read_text() == "in the way"
    assert not (world.out / "report.json").is_file()
    shutil.rmtree(world.out) if obstacle else world.out.unlink()
    assert world.check_resumes() == RECORDS


def test_runners_that_race_with_different_answers_agree(world):
    together = threading.Barrier(2, timeout=60)

    def decide(task, request):
        # Both are answered at the same moment, and differently.
        return honest(task, choice=together.wait())

    world.chat.decide = decide
    for _ in range(5):
        runners = [world.start(), world.start()]
        assert [world.forks.wait(pid) for pid, _ in runners] == [0, 0]
        published = json.loads((world.out / "report.json").read_text())
        for _, log in runners:
            assert world.sent(log)[0] == ["queries", "report"]
            assert result_of(log) == published
        assert verify_report(world.out) == []
        world.reset()
