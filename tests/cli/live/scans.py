"""Scans made by hand, so that a test can say how old each call is."""

from frameweave import Topology
from frameweave.combinators.topology import CallInfo, EdgeInfo, Finding, NodeInfo


def turn(chat, tool, age, *, number=1):
    """An agent's call, and the call to a tool that it waits for."""
    top = f"{chat}/{number}"
    line = "/a/app.py:12"
    return [
        CallInfo(top, None, "agent", "agent", chat, age + 0.1, "waiting", quiet=age),
        CallInfo(f"{top}/tool", top, "router", tool, chat, age, "running", line, "agent", age),
    ]


def desk(*turns, frames=0, agent="agent"):
    """An agent with these turns. Like a real scan, it blames the longest wait, however short."""
    calls = tuple(call for calls in turns for call in calls)
    longest = max(calls[1::2], key=lambda call: call.age, default=None)
    findings = ()
    if longest:
        message = f"{longest.stream_id} has waited in {longest.name}, at /a/app.py:12."
        findings = (Finding("pending_calls", ("router",), message, (longest.call_id,)),)
    nodes = (
        NodeInfo("caller", "caller", "idle", frames),
        NodeInfo(agent, "agent", "blocked", 1, frames),
        NodeInfo("turn", "repeat", "running"),
        NodeInfo("router", "router", "busy"),
    )
    edges = (
        EdgeInfo("caller", agent, 64, len(turns), kind="calls"),
        EdgeInfo(agent, "turn", kind="part"),
        EdgeInfo(agent, "router", 64, len(turns), kind="calls"),
    )
    return Topology(nodes, edges, findings, calls)


BLOCKED = Topology(
    (NodeInfo("event loop", "loop", "blocked"),),
    (),
    (Finding("blocking", ("event loop",), "It is blocked at app.py:7."),),
)
