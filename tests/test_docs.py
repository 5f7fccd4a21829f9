"""The code in the README and the docs runs, and so does every example.

| A block fenced as    | Is                                                                     |
| python               | Run, in one namespace with the page's others                           |
| python title="x.py"  | Saved under that name, for the page's other blocks to run or import    |
| console              | Run, each `$` line in turn. The output must match, and `...` is a gap  |
| sh                   | For commands that need a server. Flags of `frameweave` must exist      |
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from frameweave.cli import _app
from frameweave.frames import MissingExtraError

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
# These run until they are stopped, and have tests of their own that talk to them.
SERVERS = {"stuck_host.py", "support_assistant.py"}
EXAMPLES = sorted(path for path in (ROOT / "examples").glob("*.py") if path.name not in SERVERS)

BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE = re.compile(r'^```python title="(.+?)"\n(.*?)^```$', re.MULTILINE | re.DOTALL)
CONSOLE = re.compile(r"^```console\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SHELL = re.compile(r"^```sh\n(.*?)^```$", re.MULTILINE | re.DOTALL)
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


def run(command, folder):
    """The exit status and all the output, with this Python first on the path and no API keys."""
    env = {key: value for key, value in os.environ.items() if not key.endswith("_API_KEY")}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    done = subprocess.run(
        command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode and (missing := MISSING.search(done.stdout)):
        pytest.skip(missing.group())
    return done.returncode, done.stdout


def run_python(arguments, folder):
    status, output = run([sys.executable, *arguments], folder)
    assert status == 0, output


def run_transcript(transcript, folder):
    assert transcript.startswith("$ "), "a console block is a transcript: fence commands as sh"
    for step in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]:
        command, _, expected = step.partition("\n")
        status, output = run(["bash", "-c", command], folder)
        if status == -signal.SIGKILL:
            output += "Killed"  # As a terminal's shell says.
        else:
            assert status == 0, output
        pattern = ".*".join(map(re.escape, " ".join(expected.split()).split("...")))
        assert not expected or re.fullmatch(pattern, " ".join(output.split())), output


def found(pattern, page):
    return pattern.findall(page.read_text(encoding="utf-8"))


def pages_with(*patterns):
    pages = [page for page in PAGES if any(found(pattern, page) for pattern in patterns)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with(BLOCK, FILE, CONSOLE)
def test_the_code_on_a_page_runs(page, tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    for name, text in found(FILE, page):
        (tmp_path / name).write_text(text, encoding="utf-8")
    for transcript in found(CONSOLE, page):
        run_transcript(transcript, tmp_path)
    files = []
    for number, block in enumerate(found(BLOCK, page), 1):
        files.append(tmp_path / f"block{number}.py")
        files[-1].write_text(block, encoding="utf-8")
    run_python(["-c", RUN_BLOCKS, *files], tmp_path)


def test_a_transcript_that_differs_is_caught(tmp_path):
    run_transcript("$ echo one two three\none ... three\n", tmp_path)
    with pytest.raises(AssertionError):
        run_transcript("$ echo one two three\none ... two\n", tmp_path)


@pages_with(SHELL)
def test_the_commands_on_a_page_have_real_flags(page):
    for line in re.findall(r"\bframeweave (\w+ .*)", "".join(found(SHELL, page))):
        command, *words = shlex.split(line, comments=True)
        try:
            arguments = _app()[command].assemble_argument_collection()
        except MissingExtraError as error:
            pytest.skip(str(error))
        flags = {name for argument in arguments for name in argument.names}
        assert {word for word in words if word.startswith("--")} <= flags, line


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
