"""What the live page makes of a series of scans."""

import re
from contextlib import AsyncExitStack

import pytest

import frameweave as fw
from frameweave.cli.live import history as remembered
from frameweave.cli.live.flows import group_flows
from frameweave.cli.live.history import ScanHistory
from frameweave.cli.live.view import Choices, render
from frameweave.combinators.monitoring.scan_socket import ScanSocket
from frameweave.combinators.topology import CallInfo, EdgeInfo, Finding, NodeInfo
from frameweave.frames import InputError

from .scans import desk, turn


def after(*scans):
    history = ScanHistory()
    for second, scan in enumerate(scans):
        history.add(scan, second)
    return history


def parts(*scans, **choices):
    return render(after(*scans).at(), Choices(**choices))


def conversations(html):
    return re.findall(r'<h3><button data-filter="(.*?)"', html)


def test_rates_come_from_counts_and_start_afresh_with_a_new_process():
    history = after(desk(frames=500), desk(frames=510), desk(frames=540))
    assert history.at().rate("agent") == history.at().rate("caller") == 20
    history.miss(InputError("gone"))
    history.add(desk(frames=9000), 4)
    assert (history.at().status, history.at().rate("agent")) == ("live", 0)


def test_ended_calls_share_a_row_and_are_forgotten(monkeypatch):
    scans = [desk(turn("a", "look", 0.2, number=n)) for n in range(40)]
    html = parts(*scans[:3])["calls"]
    assert (html.count('<div class="row">'), html.count("bar ended")) == (2, 4)
    assert len(after(*scans).at().spans) == 2 * remembered.SECONDS_SHOWN
    monkeypatch.setattr(remembered, "MAX_ENDED", 10)
    assert len(after(*scans).at().spans) == 12


def test_only_a_wait_that_lasts_is_called_stuck():
    assert "Nothing is stuck" in parts(desk(turn("a", "look", 4)))["findings"]
    shown = parts(desk(turn("a", "look", 1), turn("b", "look", 6)))
    assert "finding grave" in shown["findings"]
    assert conversations(shown["calls"]) == ["b", "a"]


@pytest.mark.parametrize(("step", "grave"), [(1, False), (0, True)])
def test_a_bottleneck_is_grave_only_if_it_does_not_move(step, grave):
    def scan(frames):
        nodes = NodeInfo("in", "source", "blocked"), NodeInfo("out", "reader", "busy", frames)
        return fw.Topology(nodes, (EdgeInfo("in", "out"),), (Finding("bottleneck", ("out",), ""),))

    assert ("culprit" in parts(*(scan(n * step) for n in range(7)))["graph"]) == grave


@pytest.mark.parametrize(
    ("wanted", "found"),
    [("chat-1", ["chat-1"]), ("CHAT", ["chat-1", "chat-9", "chat-10"]), ("fund", ["chat-9"])],
)
def test_the_filter_prefers_a_whole_name(wanted, found):
    scan = desk(turn("chat-10", "look", 1), turn("chat-9", "refund", 1), turn("chat-1", "look", 1))
    assert conversations(parts(scan, filter=wanted)["calls"]) == found


def test_a_crowd_is_cut_short_and_the_stuck_call_still_shows():
    crowd = [turn(f"chat-{n}", "look", 1) for n in range(499)]
    html = parts(desk(*crowd, turn("z", "refund", 9)))["calls"]
    assert conversations(html)[0] == "z"
    assert "And 350 more conversations" in html
    crowd = [turn(None, "look", 1, number=n) for n in range(499)]
    html = parts(desk(*crowd, turn(None, "refund", 9, number=-1)))["calls"]
    assert "row stuck" in html
    assert "And 492 more calls to agent" in html


def test_a_very_deep_tree_is_drawn():
    calls = tuple(
        CallInfo(str(n), str(n - 1), "n", "t", "a", 1, "waiting", None, "n") for n in range(1000)
    )
    assert parts(fw.Topology((), (), (), calls))["calls"].count('<div class="row">') == 1000


async def test_flows_are_grouped_by_shape_whatever_their_names():
    scans = ScanSocket()
    async with AsyncExitStack() as stack:
        for name, stage in [
            ("a:b", "x"),
            ("a:b", "x"),
            ("job-11", "y"),
            ("job-12", "y"),
            ("c", "z"),
        ]:
            out = await stack.enter_async_context((fw.source([]) | fw.stamp(name=stage)).stream())
            scans.show(out, name=name)
        groups = group_flows(scans.scan())
    assert [(g.name, len(g.flows)) for g in groups] == [("a:b", 2), ("job", 2), ("c", 1)]


def test_the_static_page_has_the_same_timeline():
    html = desk(turn("chat-3", "refund", 9)).to_html()
    assert "stuck in refund for 9.0 s" in html
    assert "<button" not in html
