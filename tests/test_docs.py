"""Every Python block in the README and docs runs, and so does every example."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These run until they are stopped, and have tests of their own that talk to them.
SERVERS = {"stuck_host.py", "support_assistant.py"}
EXAMPLES = sorted(path for path in (ROOT / "examples").glob("*.py") if path.name not in SERVERS)

BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)")
MISSING = re.compile(r"(No module named '(?!frameweave)\w+'|install frameweave with its .*)")

# A page's blocks share one namespace and one event loop, and may await at the top level.
RUN_BLOCKS = """
import ast, asyncio, inspect, sys

with asyncio.Runner() as runner:
    for path in sys.argv[1:]:
        with open(path, encoding="utf-8") as block:
            code = compile(block.read(), path, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        outcome = eval(code, globals())
        if inspect.iscoroutine(outcome):
            runner.run(outcome)
"""


def run_python(arguments, folder):
    keyless = {key: value for key, value in os.environ.items() if not key.endswith("_API_KEY")}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=keyless, capture_output=True, text=True
    )
    if done.returncode and (missing := MISSING.search(done.stderr)):
        pytest.skip(missing.group())
    assert done.returncode == 0, done.stderr


def blocks_of(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", list(filter(blocks_of, PAGES)), ids=lambda page: page.name)
def test_the_python_on_a_page_runs(page, tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    files = []
    for number, block in enumerate(blocks_of(page), 1):
        files.append(tmp_path / f"block{number}.py")
        files[-1].write_text(block, encoding="utf-8")
    run_python(["-c", RUN_BLOCKS, *files], tmp_path)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_runs(example, tmp_path):
    run_python([example], tmp_path)


def prose_of(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_on_a_page_lead_somewhere(page):
    for name, anchor in LINK.findall(re.sub(r"`[^`]*`", "", prose_of(page))):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)$", prose_of(target), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{name}#{anchor}"
