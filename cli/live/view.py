"""Draws the parts of the live page for one moment, as one browser has chosen to see it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from frameweave.combinators.topology import Finding
from frameweave.combinators.topology.render.formatting import count
from frameweave.combinators.topology.render.html import Overlay, drawing, finding_item, per_second
from frameweave.combinators.topology.render.markup import text
from frameweave.combinators.topology.render.timeline import STUCK_AFTER, Span, timeline

from .flows import FlowGroup, ShownFlow, combine, inner_nodes, key_of, without
from .history import READER_KINDS, SAMPLES, SECONDS_SHOWN, Moment

MAX_ITEMS_SHOWN = 25
"""Findings of each gravity, groups of flows, and flows of an open group that are listed."""

_TOOLS_LISTED = 10
_STATUS = {
    "live": "Live",
    "blocked": "The host's event loop is blocked",
    "silent": "The host does not answer",
    "gone": "The host has gone",
}


@dataclass(frozen=True)
class Choices:
    """What a browser has asked for. `flow` and `opened` are keys that an earlier view gave it."""

    filter: str = ""
    flow: str = ""
    opened: frozenset[str] = frozenset()


def render(moment: Moment, choices: Choices) -> dict[str, str]:
    """The HTML for each part of the page, by the id of its element."""
    view = _View(moment, choices)
    return {
        "totals": view.totals(),
        "banner": view.banner(),
        "findings": view.findings(),
        "flows": view.flows(),
        "tools": view.tools(),
        "calls": timeline(moment.spans, moment.now, SECONDS_SHOWN, choices.filter, _filter_button),
        "graph": view.graph(),
    }


class _View:
    def __init__(self, moment: Moment, choices: Choices) -> None:
        self._moment = moment
        self._choices = choices
        self._live = {span.key: span for span in moment.spans if not span.ended}
        self._flows = [flow for group in moment.groups for flow in group.flows]
        self._flow_of = {node.name: flow for flow in self._flows for node in flow.nodes}
        self._nodes = {node.name: node for node in moment.topology.nodes}
        self._grave: list[Finding] = []
        self._notes: list[Finding] = []
        for finding in moment.topology.findings:
            if not self._is_grave(finding):
                self._notes.append(finding)
            elif finding.kind == "pending_calls":
                self._grave.append(replace(finding, kind="stall"))
            else:
                self._grave.append(finding)
        self._marks = {
            name: finding.kind
            for finding in reversed(self._grave)
            for name in (finding.nodes if finding.kind == "deadlock" else finding.nodes[:1])
        }
        self._marks.update({n.name: "failed" for n in self._nodes.values() if n.state == "failed"})
        self._troubled = {self._flow_of[name] for name in self._marks if name in self._flow_of}
        self._groups = sorted(moment.groups, key=lambda g: self._troubled.isdisjoint(g.flows))
        self._chosen = self._choose()

    def _is_grave(self, finding: Finding) -> bool:
        """A healthy host has pending calls and a slowest stage. Only a wait that lasts is grave."""
        if finding.kind not in ("pending_calls", "bottleneck") or not finding.nodes:
            return finding.kind in ("failed", "deadlock", "stall")
        if (span := self._blamed_call(finding)) is not None:
            return span.call.quiet >= STUCK_AFTER
        if finding.kind == "pending_calls" or (node := self._nodes.get(finding.nodes[0])) is None:
            return False
        still = self._moment.now - self._moment.moved_at[node.name]
        return max(still, node.age or 0) >= STUCK_AFTER

    def _blamed_call(self, finding: Finding) -> Span | None:
        if not finding.calls or not finding.nodes:
            return None
        return self._live.get((finding.nodes[-1], finding.calls[0]))

    def _choose(self) -> FlowGroup | None:
        """The flow or group whose graph is drawn. Until one is chosen, it is one in trouble."""
        for group in self._groups:
            if group.key == self._choices.flow:
                return group
        if self._choices.flow:
            for flow in self._flows:
                if flow.key == self._choices.flow:
                    return FlowGroup(flow.key, [flow])
        return next(iter(self._groups), None)

    def totals(self) -> str:
        moment, calls = self._moment, [span.call for span in self._live.values()]
        conversations = {call.stream_id for call in calls} - {None}
        callees = {edge.target for edge in moment.topology.edges if edge.kind == "calls"}
        pending = sum(self._nodes[name].pending for name in callees)
        listed = count(len(calls), "call")
        if pending > len(calls):
            listed = f"the oldest {len(calls):,} of {pending:,} calls"
        facts = count(len(self._flows), "flow"), count(len(conversations), "conversation"), listed
        stuck = sum(span.stuck for span in self._live.values())
        return (
            f'<span class="status {moment.status}">{_STATUS[moment.status]}</span>'
            + "".join(f"<span>{fact}</span>" for fact in facts)
            + (f'<strong class="alarm">{count(stuck, "stuck call")}</strong>' if stuck else "")
        )

    def banner(self) -> str:
        if (status := self._moment.status) == "live":
            return ""
        return (
            f"<p><strong>{_STATUS[status]}.</strong> Below is the last scan that it gave.</p>"
            f"<p>{text(self._moment.trouble)}</p>"
        )

    def findings(self) -> str:
        html = self._finding_list(self._grave, grave=True)
        if not self._grave:
            html = '<p class="calm">Nothing is stuck.</p>'
        if self._notes:
            opened = "notes" in self._choices.opened
            html += _switch("notes", count(len(self._notes), "other finding"), opened=opened)
            html += self._finding_list(self._notes, grave=False) if opened else ""
        return html

    def _finding_list(self, findings: Sequence[Finding], *, grave: bool) -> str:
        items = (
            finding_item(finding, grave=grave, footer=f"<footer>{self._links(finding)}</footer>")
            for finding in findings[:MAX_ITEMS_SHOWN]
        )
        return f"<ul>{''.join(items)}</ul>{_more(findings, 'finding')}"

    def _links(self, finding: Finding) -> str:
        links = ""
        if (span := self._blamed_call(finding)) is not None:
            links += _filter_button(span.call.stream_id or span.call.name, "Show its calls")
        if finding.nodes and (flow := self._flow_of.get(finding.nodes[0])):
            links += f'<button data-flow="{flow.key}">Show its graph</button>'
        return links

    def flows(self) -> str:
        rows = (row for group in self._groups[:MAX_ITEMS_SHOWN] for row in self._group_rows(group))
        return f"<ul>{''.join(rows)}</ul>{_more(self._groups, 'kind')}"

    def _group_rows(self, group: FlowGroup) -> Iterator[str]:
        if len(group.flows) == 1:
            yield self._flow_row(group, "flow")
            return
        opened = group.key in self._choices.opened
        yield self._flow_row(group, "flow", _switch(group.key, f"{len(group.flows):,}", opened))
        if opened:
            for flow in sorted(group.flows, key=lambda f: f not in self._troubled)[
                :MAX_ITEMS_SHOWN
            ]:
                yield self._flow_row(FlowGroup(flow.key, [flow]), "flow member")
            yield f'<li class="member">{_more(group.flows, "flow")}</li>'

    def _flow_row(self, group: FlowGroup, look: str, switch: str = "") -> str:
        troubled = len(self._troubled.intersection(group.flows))
        alarm = f"{troubled:,} stuck" if switch else "stuck"
        readers = [n.name for flow in group.flows for n in flow.nodes if n.kind in READER_KINDS]
        history = [sum(rates.get(name, 0) for name in readers) for rates in self._moment.rates]
        chosen = self._chosen is not None and self._chosen.flows == group.flows
        return (
            f'<li class="{look}{" chosen" if chosen else ""}">'
            f'<button data-flow="{group.key}">{text(group.name)}</button>{switch}'
            f'<strong class="alarm">{alarm if troubled else ""}</strong><span>{_sparkline(history)}'
            f"<span>{per_second(sum(map(self._moment.rate, readers)))}</span></span></li>"
        )

    def tools(self) -> str:
        """How many calls each tool has now. Tools that had one lately stay, to keep their place."""
        running = Counter({span.call.name: 0 for span in self._moment.spans})
        running.update(span.call.name for span in self._live.values())
        stuck = {span.call.name for span in self._live.values() if span.stuck}
        listed = sorted(running, key=lambda name: (name not in stuck, -running[name]))
        return "".join(
            f'<button class="chip{" alarm" if name in stuck else ""}" data-filter="{text(name)}">'
            f"{text(name, 24)} <b>{running[name]:,}</b></button>"
            for name in sorted(listed[:_TOOLS_LISTED])
        )

    def graph(self) -> str:
        if (group := self._chosen) is None:
            return '<p class="note">The host shows no flow.</p>'
        topology, hidden, folds = combine(group.flows), set[str](), {}
        for agent, inner in inner_nodes(topology).items():
            key = key_of("inside", agent)
            opened = key in self._choices.opened
            folds[agent] = key, f"{_arrow(opened)} {len(inner)} inside"
            hidden.update(() if opened else inner)
        title = text(group.name)
        if len(group.flows) > 1:
            title += (
                f" <small>{len(group.flows):,} flows added up, with the fullest buffers</small>"
            )
        overlay = Overlay(*self._marks_and_rates(group.flows), folds)
        return f"<h2>{title}</h2>{drawing(without(topology, hidden), overlay)}"

    def _marks_and_rates(
        self, flows: Iterable[ShownFlow]
    ) -> tuple[dict[str, str], dict[str, float]]:
        marks, rates = {}, defaultdict[str, float](float)
        for flow in flows:
            for node in flow.nodes:
                name = node.name.removeprefix(flow.prefix)
                rates[name] += self._moment.rate(node.name)
                if node.name in self._marks:
                    marks[name] = self._marks[node.name]
        return marks, rates


def _filter_button(name: str, label: str | None = None) -> str:
    return f'<button data-filter="{text(name)}">{text(label or name)}</button>'


def _switch(key: str, label: str, opened: bool) -> str:
    return (
        f'<button class="switch" data-open="{key}" aria-expanded="{str(opened).lower()}">'
        f"{_arrow(opened)} {label}</button>"
    )


def _arrow(opened: bool) -> str:
    return "▾" if opened else "▸"


def _more(items: Sequence[object], noun: str) -> str:
    left_out = len(items) - MAX_ITEMS_SHOWN
    return f'<p class="note">And {count(left_out, f"more {noun}")}.</p>' if left_out > 0 else ""


def _sparkline(rates: Sequence[float]) -> str:
    top, first = max(rates, default=0) or 1, SAMPLES - len(rates)
    points = " ".join(
        f"{1.5 * n},{15 - 14 * rate / top:.1f}" for n, rate in enumerate(rates, first)
    )
    return f'<svg width="{1.5 * SAMPLES}" height="16"><polyline points="{points}"/></svg>'
