"""A user's program runs, passes strict mypy, and stops passing when it is wrong."""

import subprocess
import sys
from pathlib import Path

PROGRAM = Path(__file__).with_name("user_program.py")

MISTAKES = {
    "Cost('3')": "arg-type",
    "Cost(3).cents = 4": "misc",
    "source([]) | stamp": "operator",
    "weather(3)": "arg-type",
    "ToolRouter([], timeout='3')": "arg-type",
    "Agent(ScriptedModel([]), sytem='')": "call-overload",
}


def python(folder, *arguments):
    return subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)


def test_it_runs(tmp_path):
    done = python(tmp_path, PROGRAM)
    assert (done.returncode, done.stderr) == (0, "")


def test_mypy_finds_each_mistake_and_nothing_else(tmp_path):
    # Outside the checkout, mypy sees the package as it is installed and none of our settings.
    lines = [f"{line}  # type: ignore[{code}]\n" for line, code in MISTAKES.items()]
    (tmp_path / "program.py").write_text(PROGRAM.read_text() + "".join(lines))
    done = python(tmp_path, "-m", "mypy", "--strict", "program.py")  # An unused ignore fails.
    assert done.returncode == 0, done.stdout + done.stderr
