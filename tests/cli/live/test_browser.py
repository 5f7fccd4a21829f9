"""The live page in Chromium."""

import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import pytest

from frameweave.cli.live.history import ScanHistory
from frameweave.cli.live.server import serving
from frameweave.combinators.monitoring.scan_socket import HostBusyError

from .scans import BLOCKED, desk, turn

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=60_000)

EXAMPLE = Path(__file__).parents[3] / "examples" / "stuck_host.py"
MAIN = "import sys; from frameweave.cli import main; sys.exit(main())"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page that must raise no error, break no policy, and ask nothing of another server."""
    with browser.new_context(viewport={"width": 1440, "height": 860}) as context:
        page, errors, asked = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Policy" in line.text and errors.append(line.text))
        page.on("request", lambda request: asked.append(request.url))
        yield page
    assert not errors
    assert all(url.startswith(asked[0]) for url in asked)


@pytest.fixture
def history():
    return ScanHistory()


@pytest.fixture
def show(page, history):
    """Gives an open page its next scan."""
    seconds = count()
    with serving(history, "host.sock", 0, 0.1) as address:
        page.goto(address)
        yield lambda scan: history.add(scan, next(seconds))


@contextmanager
def python(*arguments):
    with subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def test_the_example_from_its_stall_to_its_end(page):
    with ExitStack() as stack:
        socket = f"{stack.enter_context(tempfile.TemporaryDirectory())}/s"  # It must be short.
        host, _ = stack.enter_context(python(EXAMPLE, socket))
        command, address = stack.enter_context(
            python("-c", MAIN, "scan", "--attach", socket, "--web")
        )
        page.goto(address)

        lines = EXAMPLE.read_text().splitlines()
        planted = next(n for n, line in enumerate(lines, 1) if "The planted stall" in line)
        stuck = page.locator(".conversation.stuck", has_text="chat-3")
        expect(stuck.locator(".row.stuck", has_text="load_order")).to_contain_text(
            f"stuck_host.py:{planted}"
        )
        page.locator(".grave", has_text="chat-3").get_by_text("Show its graph").click()
        expect(page.locator(".culprit .name")).to_have_text(["router"])

        expect(page.locator(".flow")).to_have_count(2)
        page.get_by_role("button", name="▸ 1,000").click()
        expect(page.locator(".flow.member").first).to_contain_text("feed-417")
        page.get_by_role("button", name="feed-417").click()
        expect(page.locator(".culprit .name")).to_have_text(["translate"])

        host.kill()
        expect(page.locator("#banner")).to_contain_text("The host has gone")
        expect(stuck).to_be_visible()
        command.send_signal(signal.SIGINT)
        assert command.wait() == 0
        expect(page.get_by_text("no longer served")).to_be_visible()


def test_choices_outlast_updates_and_a_reload(page, show):
    turns = turn("chat-1", "look", 1), turn("chat-2", "refund", 1)
    show(desk(*turns))
    expect(page.locator(".node .name")).to_have_text(["caller", "agent", "router"])
    page.get_by_text("1 inside").click()
    page.keyboard.press("/")
    page.keyboard.type("refu")
    show(desk(*turns, frames=7))
    expect(page.locator(".flow")).to_contain_text("7.0/s")
    expect(page.locator("#filter")).to_be_focused()
    page.reload()
    expect(page.locator(".conversation h3")).to_have_text(["chat-2"])
    expect(page.locator(".node .name")).to_have_text(["caller", "agent", "turn", "router"])
    page.keyboard.press("Escape")
    expect(page.locator(".conversation h3")).to_have_text(["chat-1", "chat-2"])


def test_a_paused_page_keeps_its_scan_while_it_is_explored(page, show):
    show(desk(turn("chat-1", "look", 1), turn("chat-2", "refund", 1)))
    expect(page.locator(".conversation")).to_have_count(2)
    with page.expect_response(lambda reply: "at=" in reply.url):
        page.get_by_role("button", name="Pause").click()
    for _ in range(40):
        show(desk(turn("later", "look", 1)))
    page.locator(".chip", has_text="look").click()
    expect(page.locator(".conversation h3")).to_have_text(["chat-1"])
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".conversation h3")).to_have_text(["later"])


def test_a_host_in_trouble_keeps_its_last_scan_and_may_come_back(page, show, history):
    show(desk(turn("chat-1", "look", 1)))
    show(BLOCKED)
    expect(page.locator("#banner")).to_contain_text("blocked at app.py:7")
    expect(page.locator(".conversation h3")).to_have_text(["chat-1"])
    history.miss(HostBusyError("late"))
    expect(page.locator("#banner")).to_contain_text("does not answer")
    show(desk())
    expect(page.locator("#banner")).to_be_hidden()


def test_names_stay_text(page, show):
    odd = "\"'><img src=x>&amp;</svg>"
    show(desk(turn(odd, odd, 9), turn("new\nline\ud800", "look", 1), agent=odd))
    expect(page.locator(".conversation h3 button")).to_have_text([odd, r"new\nline\ud800"])
    expect(page.locator(".finding p")).to_contain_text(odd)
    expect(page.locator("#graph h2")).to_have_text(odd)
    assert page.locator("img").count() == 0
    page.locator(".conversation h3 button").first.click()
    expect(page.locator("#filter")).to_have_value(odd)
    expect(page.locator(".conversation")).to_have_count(1)
