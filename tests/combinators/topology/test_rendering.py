import json
import os
import re
import shutil
import subprocess
from html import unescape

import pytest

import frameweave as fw
from frameweave.combinators import Detail
from tests.clocks import rest, run_virtually

from .parts import Hanging, stuck, texts

ODD = 'a"] --> <script>x</script> \\N &amp; `b` $c\n\x1b[2J\udc80 日本'
SHOWN = 'a"] --> <script>x</script> \\N &amp; `b` $c\\n\\x1b[2J\\udc80 日本'


def jammed(name):
    async def main():
        a, b, c = fw.tee(texts(20), 3, capacity=2)
        async with fw.join([a | stuck(name) | fw.stamp(), b | fw.stamp(), c]).stream() as out:
            await rest()
            return out.scan()

    return run_virtually("asyncio", main)


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def test_text_draws_branches_as_lanes():
    assert str(jammed("embed")).split("\n\n")[0].splitlines() == [
        "node           kind       state    in  out  queue",
        "●     texts    source     blocked        4",
        "●     tee      tee        blocked   4    4",
        "├─┬─╮",
        "● │ │ embed    map_async  busy      1    0  ████████ 2/2"
        "              1 pending for 1.0 ms  ◀ bottleneck",
        "● │ │ stamp    stamp      idle      0    0",
        "│ ● │ stamp#2  stamp      idle      3    3  ░░░░░░░░ 0/2",
        "├─┴─╯",
        "●     join     join       idle      6    6  ░░░░░░░░ 0/256 0/256 0/2",
        "●     reader   reader     busy      0       █░░░░░░░ 6/256",
    ]


@pytest.mark.parametrize(
    ("max_bytes", "frames", "bar", "load"),
    [
        (16_000, 2, "███░░░░░", "6.4/16 kB"),
        (15_000, 9, "████████", "12.8/15 kB"),
        (2_500_000, 1, "█░░░░░░░", "0/2.5 MB"),
        (999, 1, "████████", "3,200/999 B"),
    ],
)
async def test_bytes_and_the_bound_are_drawn(max_bytes, frames, bar, load):
    flow = fw.source([fw.Text("x" * 3200)] * frames) | fw.buffer(max_bytes=max_bytes)
    async with flow.stream() as out:
        await rest()
        topology = out.scan()
    depth = topology.edges[-1].depth
    assert f"{bar} {depth}/256 ({load})" in str(topology)
    assert "holds at most 257 frames" in str(topology).splitlines()
    assert all(f"{depth}/256, {load}" in page for page in (topology.to_dot(), topology.to_html()))


async def test_text_draws_what_a_duplex_holds_as_a_tree():
    class Tree(fw.Duplex):
        async def handle(self, request, call):
            root, leaf = (
                Detail("root", "sequence", "success"),
                Detail("root/a", "action", "idle", 0),
            )
            call.show(lambda: [root, leaf])

    async with Tree(name="tree", uses=[Hanging(name="store")]).open() as conn:
        await conn.call(fw.ToolCall("a"))
        lines = [line[:10].rstrip() for line in conn.scan().to_text(ascii_only=True).splitlines()]
    assert lines[1:] == ["caller", "`- tree", "   +- root", "   |  `- a", "   `- stor"]


def test_too_many_branches_for_lanes_are_listed():
    assert "from tee" in str(fw.scan(*fw.tee(texts(1), 13)))
    assert "from tee" not in str(fw.scan(*fw.tee(texts(1), 12)))


@pytest.mark.parametrize("form", ["text", "json", "mermaid", "dot", "html"])
def test_no_format_has_frame_contents_or_control_characters(form):
    text = getattr(jammed(ODD), f"to_{form}")()
    assert "secret" not in text
    assert text.replace("\n", "").isprintable()


def test_json_keeps_names_exactly():
    assert json.loads(jammed(ODD).to_json())["findings"][0]["nodes"] == [ODD]


def test_mermaid_labels_hold_only_words_and_entity_codes():
    (label,) = re.findall(r'\["(.*?)<br/>.*:::culprit', jammed(ODD).to_mermaid())
    assert re.fullmatch(r"([\w ]|#\d+;)+", label)
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) == SHOWN


def test_graphviz_draws_names_as_they_are():
    source = jammed(ODD).to_dot().encode()
    svg = subprocess.run([program("dot"), "-Tsvg"], input=source, capture_output=True, check=True)
    assert SHOWN in map(unescape, re.findall(r"<text[^>]*>(.*?)</text>", svg.stdout.decode()))


# The page allows no script, so it is measured from one that frames it.
MEASURE = """<pre></pre><iframe src="scan.html" width="1200" height="900" onload="
const page = this.contentDocument, all = query => [...page.querySelectorAll(query)];
document.querySelector('pre').textContent = JSON.stringify({
  boxes: all('.node rect').map(rect => rect.getBoundingClientRect()),
  culprits: all('.culprit title').map(title => title.textContent),
  fills: all('.gauge .fill').map(fill => fill.getBBox().width),
  foreign: all('script, [src], [href]').length,
})"></iframe>"""


def test_the_page_in_a_browser(tmp_path):
    (tmp_path / "scan.html").write_text(jammed(ODD).to_html())
    (tmp_path / "measure.html").write_text(MEASURE)
    flags = [
        "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
        "--disable-background-networking", "--disable-component-update",
        "--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]  # fmt: skip
    command = [program("chromium"), *flags, "--dump-dom", (tmp_path / "measure.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True).stdout.decode()
    page = json.loads(unescape(re.search("<pre>(.*?)</pre>", dom)[1]))
    assert [title.splitlines()[0] for title in page["culprits"]] == [SHOWN]
    assert page["foreign"] == 0
    assert sorted(page["fills"]) == [0, 0, 0, 0, 3, 56]
    assert len(page["boxes"]) == 7
    for at, a in enumerate(page["boxes"]):
        for b in page["boxes"][:at]:
            assert abs(a["x"] - b["x"]) > a["width"] or abs(a["y"] - b["y"]) > a["height"]
