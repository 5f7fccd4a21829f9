"""Writes a topology for Mermaid and for Graphviz. Nodes are numbered: names are only labels."""

import re

from .formatting import edge_label, heading, highlights, labels, visible
from .records import NodeInfo, Renderable

_RED, _PALE_RED = "#c62828", "#fdecea"
_ARROWS = {"back": "-.->", "part": "---"}
_STYLES = {
    "back": "style=dashed, constraint=false",
    "part": "arrowhead=none",
    "fused": "color=gray",
}


def mermaid(topology: Renderable) -> str:
    """Return a Mermaid flowchart. Names are escaped, so they can never act as markup."""
    ids, marked, shown = _ids(topology), highlights(topology), labels(topology)
    lines = ["flowchart TD"]
    for node in topology.nodes:
        label = "<br/>".join(map(_for_mermaid, _lines(node, shown, marked)))
        lines.append(f'  {ids[node.name]}["{label}"]{":::culprit" if node.name in marked else ""}')
    for edge in topology.edges:
        arrow = "==>" if edge.blocked else _ARROWS.get(edge.kind, "-->")
        label = f'|"{edge_label(edge)}"|' if edge.capacity else ""
        lines.append(f"  {ids[edge.source]} {arrow}{label} {ids[edge.target]}")
    lines.append(f"  classDef culprit fill:{_PALE_RED},stroke:{_RED},stroke-width:2px,color:#000")
    return "\n".join(lines)


def dot(topology: Renderable) -> str:
    """Return a Graphviz digraph. Names are escaped, so they can never act as markup."""
    ids, marked, shown = _ids(topology), highlights(topology), labels(topology)
    lines = [
        "digraph frameweave {",
        '  node [shape=box, style="rounded,filled", fillcolor=white, fontname="sans-serif"];',
        '  edge [fontname="sans-serif", fontsize=10];',
    ]
    for node in topology.nodes:
        label = "\\n".join(map(_for_dot, _lines(node, shown, marked)))
        style = f', color="{_RED}", fillcolor="{_PALE_RED}"' if node.name in marked else ""
        lines.append(f'  {ids[node.name]} [label="{label}"{style}];')
    for edge in topology.edges:
        styles = [
            f'label="{edge_label(edge)}"',
            _STYLES.get(edge.kind, ""),
            f'color="{_RED}", penwidth=2' if edge.blocked else "",
        ]
        style = ", ".join(filter(None, styles))
        lines.append(f"  {ids[edge.source]} -> {ids[edge.target]} [{style}];")
    return "\n".join([*lines, "}"])


def _ids(topology: Renderable) -> dict[str, str]:
    return {node.name: f"n{number}" for number, node in enumerate(topology.nodes)}


def _lines(node: NodeInfo, shown: dict[str, str], marked: dict[str, str]) -> list[str]:
    mark = [heading(marked[node.name])] if node.name in marked else []
    return [shown[node.name], visible(f"{node.kind}, {node.state}"), *mark]


def _for_mermaid(text: str) -> str:
    """Labels are read as Markdown, then as HTML, so all but plain words become entity codes."""
    return re.sub(r"[^\w ,]|(?<![^\W_])_|_(?![^\W_])", lambda match: f"#{ord(match[0])};", text)


def _for_dot(text: str) -> str:
    """Graphviz expands entities, and escapes such as `\\N`, inside quotes."""
    return text.replace("&", "&amp;").replace("\\", "\\\\").replace('"', '\\"')
