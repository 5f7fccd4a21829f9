import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the soak reads /proc")
def test_a_short_soak_of_a_whole_host():
    for module in ("ag_ui", "httpx2", "uvicorn"):
        pytest.importorskip(module)
    command = [sys.executable, "-m", "benchmarks.soak", "--seconds", "8", "--seed", "7"]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "no lost frame" in done.stdout
