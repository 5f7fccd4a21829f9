"""With only the required dependencies, whatever needs more says so in one line."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"

# A None in sys.modules makes an import fail as if the package were not installed.
BARE = """
import runpy, sys

sys.modules.update(dict.fromkeys('''
    agents anthropic fastapi httpx2 langchain_core langgraph lxml mcp nats onnxruntime openai
    opentelemetry psycopg pydantic_ai pypdfium2 redis trafilatura uvicorn
    ag_ui aiohttp starlette genai_prices mammoth pptx python_calamine
'''.split()))
"""


def bare(code, folder):
    command = [sys.executable, "-c", BARE + code]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("example", "advice"),
    [
        ("fastapi_host.py", "pip install fastapi"),
        ("langgraph_host.py", "pip install langgraph"),
        ("openai_agents_host.py", "pip install openai-agents"),
        ("pydantic_ai_host.py", "pip install pydantic-ai-slim"),
        ("web_scoping.py", "'web' extra"),
        ("research/multi_source.py", "'web' extra"),
        ("research/web_read.py", "'web' extra"),
        ("research/web_search.py", "'web' extra"),
    ],
)
def test_an_example_says_what_to_install(example, advice, tmp_path):
    path = EXAMPLES / example
    run = f"runpy.run_path({str(path)!r}, run_name='__main__')"
    done = bare(f"sys.path.insert(0, {str(path.parent)!r}); {run}", tmp_path)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert advice in line


def test_every_layer_imports_and_every_command_has_help(tmp_path):
    code = """
import frameweave.harness.research, frameweave.stores.embeddings, frameweave.stores.ingest
import frameweave.testing, frameweave.tools.web
from frameweave.cli import COMMANDS, main

sys.exit(any(main([name, "--help"]) for name in COMMANDS))
"""
    done = bare(code, tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_cost_budget_names_its_extra_unless_the_agent_has_prices(tmp_path):
    code = """
from frameweave.harness import Agent, Budget, FunctionModel

Agent(FunctionModel(str), budget=Budget(cost=1), price=lambda completion: 0)
print("made")
Agent(FunctionModel(str), budget=Budget(cost=1))
"""
    done = bare(code, tmp_path)
    assert done.stdout == "made\n"
    assert "'prices' extra" in done.stderr.splitlines()[-1]


def test_the_chat_app_names_its_extra(tmp_path):
    done = bare("import frameweave.harness.asgi", tmp_path)
    assert "'asgi' extra" in done.stderr.splitlines()[-1]
