"""mypy and pyright infer the right types for flows, and accept the README and the examples."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.test_docs import FILE, ROOT

FLOWS = Path(__file__).with_name("flows.py")
# These take mypy a minute to read. pyright checks the calls to them.
LARGE_PACKAGES = (
    "agents.*,anthropic.*,fastapi.*,langchain_core.*,langgraph.*,mcp.*,numpy.*,openai.*,"
    "pydantic.*,pydantic_ai.*,rich.*,uvicorn.*"
)


@pytest.fixture
def programs(tmp_path):
    """Outside the checkout, a checker sees the package as it is installed, and no settings."""
    pytest.importorskip("basedpyright")  # Its group also has the hosts that the examples import.
    shutil.copy(FLOWS, tmp_path)
    for example in (ROOT / "examples").rglob("*.py"):
        shutil.copy(example, tmp_path)
    files = FILE.findall((ROOT / "README.md").read_text(encoding="utf-8"))
    assert files, "the README has no programs to check"
    for name, code in files:
        (tmp_path / f"readme_{name}").write_text(code, encoding="utf-8")
    return tmp_path


def check(folder, *arguments):
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def wrong_lines(*endings):
    lines = enumerate(FLOWS.read_text().splitlines(), 1)
    return {(FLOWS.name, number) for number, line in lines if line.endswith(endings)}


@pytest.mark.timeout(600)
def test_mypy(programs):
    (programs / "mypy.ini").write_text(f"[mypy]\n[mypy-{LARGE_PACKAGES}]\nfollow_imports = skip\n")
    report = check(programs, "mypy", "--check-untyped-defs", ".")
    errors = {(name, int(n)) for name, n in re.findall(r"^(\S+):(\d+): error", report, re.M)}
    assert errors == wrong_lines("# wrong", "# wrong for mypy"), report


@pytest.mark.timeout(600)
def test_pyright(programs):
    (programs / "pyrightconfig.json").write_text('{"typeCheckingMode": "standard"}')
    report = check(programs, "basedpyright", "--outputjson", "--pythonpath", sys.executable)
    errors = {
        (Path(note["file"]).name, note["range"]["start"]["line"] + 1): note["message"]
        for note in json.loads(report)["generalDiagnostics"]
        if note["severity"] == "error"
    }
    assert set(errors) == wrong_lines("# wrong"), errors
