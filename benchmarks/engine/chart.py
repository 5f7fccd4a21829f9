"""Draws a run's figures as the chart in the docs.

python -m benchmarks.engine.chart FIGURES.json docs/images/speed.svg
"""

import json
import sys
from html import escape
from pathlib import Path

PANELS = ("chain", "diamond")
ROW, LABELS, BARS, WIDTH = 24, 120, 400, 620
OURS, LIMIT, PEERS = "#2563eb", "#d4d4d8", "#71717a"


def panel(title, figures, top):
    rates = {name: 1e6 / figure["microseconds"] for name, figure in figures.items()}
    yield f'<text x="12" y="{top + 16}" font-weight="bold">{title}: frames a second</text>'
    for row, (name, rate) in enumerate(sorted(rates.items(), key=lambda item: -item[1]), 1):
        y, length = top + row * ROW, max(1, BARS * rate / max(rates.values()))
        colour = {"frameweave": OURS, "plain loop": LIMIT}.get(name, PEERS)
        yield f'<text x="{LABELS - 8}" y="{y + 15}" text-anchor="end">{escape(name)}</text>'
        yield f'<rect x="{LABELS}" y="{y + 2}" width="{length:.0f}" height="18" fill="{colour}"/>'
        yield f'<text x="{LABELS + length + 6:.0f}" y="{y + 15}">{rate / 1000:,.0f}k</text>'


def draw(results):
    shapes, top = [], 8
    for title in PANELS:
        shapes += panel(title, results[title], top)
        top += (len(results[title]) + 1) * ROW + 16
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top}"',
            ' font-family="sans-serif" font-size="13" fill="#18181b">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(draw(json.loads(Path(sys.argv[1]).read_text())))
