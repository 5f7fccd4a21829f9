"""A client that loses its stream ends up with the whole message, and nothing twice."""

from uuid import uuid4

import pytest

from .parts import Controls, eventually, host
from .test_clients import LOOKUP, slowly

httpx2 = pytest.importorskip("httpx2")

PROTOCOLS = ["ag-ui", "ai-sdk"]


@pytest.fixture(scope="module")
def other(server, folder):
    with host(folder) as process:
        yield process


@pytest.fixture(params=["server", "other"])
def back(request):
    return f"{request.getfixturevalue(request.param).url}/chat"


@pytest.mark.parametrize("ends_meanwhile", [False, True])
def test_dropping_mid_message(page, controls, back, ends_meanwhile):
    before = page.after("send", "hi").screen
    page.send("lookup slowly")
    page.until("attempt 1")
    page.drop()
    page.moveTo(back)
    if ends_meanwhile:
        controls.open_gate()
        eventually(lambda: page.route("messages")["status"] == "done")
    page.comeBack()
    page.route("messages")
    controls.open_gate()
    view = page.settled()
    assert view.screen == [*before, ["user", "lookup slowly"], LOOKUP, *slowly()]
    assert (view.status, controls.ran) == ("done", ["lookup", "slowly"])


def test_dropping_after_an_approval(page, controls, back):
    page.after("send", "refund slowly")
    page.moveTo(back)
    page.answer(True)
    page.until("attempt 1")
    page.drop()
    page.comeBack()
    controls.open_gate()
    assert page.settled().screen[1:] == [["refund", {}, "refunded"], *slowly()]
    assert controls.ran == ["refund", "slowly"]


def test_a_reloaded_page_gets_the_unfinished_message_and_stops_it_elsewhere(page, visit, other):
    page.send("slowly")
    page.until("attempt 1")
    (reloaded := visit()).load()
    reloaded.comeBack()
    reloaded.until("attempt 1")
    assert visit(f"{other.url}/chat").stop() == {"stopped": True}
    assert (
        reloaded.settled().screen == page.settled().screen == [["user", "slowly"], *slowly(1, "")]
    )


def test_a_client_that_goes_leaves_no_task_behind(page, server, controls):
    def tasks():
        return httpx2.get(f"{server.url}/tasks").json()

    page.send("slowly")
    page.until("attempt 1")
    with_stream = tasks()
    page.drop()
    eventually(lambda: tasks() <= with_stream - 3)
    assert page.route("messages")["status"] == "running"
    controls.open_gate()


@pytest.mark.parametrize("protocol", ["both"])
@pytest.mark.parametrize("death", ["kill", "terminate"])
def test_the_server_dies_mid_turn(visit, folder, other, death):
    """One death serves four conversations, as starting a server takes longer than all of them."""
    survivor, cases = f"{other.url}/chat", {}
    with host(folder, lease=1) as doomed:
        for protocol in PROTOCOLS:
            for case in "in a message", "in a tool":
                page = visit(f"{doomed.url}/chat", chat=(chat := uuid4().hex), protocol=protocol)
                page.send("lookup ship" if case == "in a tool" else "lookup slowly")
                controls = Controls(folder, chat)
                eventually(lambda controls=controls: len(controls.ran) == 2)
                page.until('["ship"' if case == "in a tool" else "attempt 1")
                cases[protocol, case] = page, controls
        getattr(doomed, death)()
        doomed.wait()

    for page, controls in cases.values():
        assert page.settled().status != "done"
        controls.open_gate()
        page.moveTo(survivor)
        page.comeBack()
    for (_, case), (page, controls) in cases.items():
        view = page.settled()
        assert (view.status, view.error) == ("done", None)
        if case == "in a tool":
            assert view.screen[2][2].startswith("Error (outcome_unknown)")
            assert controls.ran == ["lookup", "ship"]
        else:
            assert view.screen[1:] == [LOOKUP, *slowly(attempt=2)]
            assert controls.ran == ["lookup", "slowly", "slowly"]


@pytest.mark.parametrize("protocol", ["both"])
def test_text_is_withdrawn_from_a_client_that_watches_through_another_server(visit, folder, other):
    cases = {}
    with host(folder, lease=3) as doomed:
        for protocol in PROTOCOLS:
            page = visit(f"{doomed.url}/chat", chat=(chat := uuid4().hex), protocol=protocol)
            page.send("endlessly")
            page.until("attempt 1")
            watcher = visit(f"{other.url}/chat", chat=chat, protocol=protocol)
            watcher.load()
            watcher.comeBack()
            watcher.until("attempt 1")
            cases[protocol] = watcher, Controls(folder, chat)

    for protocol, (watcher, controls) in cases.items():
        controls.open_gate()
        view = watcher.settled()
        if protocol == "ai-sdk":
            assert view.error.startswith("restarted")
            view = watcher.after("comeBack")
        assert (view.screen, view.status) == ([["user", "endlessly"], *slowly(attempt=2)], "done")
