"""examples/support_assistant.py, served by uvicorn and used through the official clients."""

import subprocess

import pytest

from .parts import HERE, Page, serving

EXAMPLE = HERE.parents[2] / "examples/support_assistant.py"

# The example's model pauses for a fixed time. Here it waits for the test, so a kill cannot be late.
SERVE = f"""
import asyncio, os, socket, sys, types, uvicorn

sys.path.insert(0, {str(EXAMPLE.parent)!r})
import support_assistant

async def pause(seconds):
    await asyncio.sleep(3600 if os.path.exists("hold") else 0)

support_assistant.anyio = types.SimpleNamespace(sleep=pause)
config = uvicorn.Config(support_assistant.app, log_level="warning")
uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
"""


def assistant(folder):
    return serving("-c", SERVE, cwd=folder, stdout=subprocess.PIPE)


def test_it_is_short():
    assert len(EXAMPLE.read_text().splitlines()) < 80


def test_a_turn_carries_on_after_the_server_is_killed(node, tmp_path):
    for module in "ag_ui", "uvicorn":
        pytest.importorskip(module)
    found = {"acme": "Broken kettles are refunded.", "zenith": "Broken lamps are replaced."}
    with assistant(tmp_path) as first:
        # Two tenants, who happen to use the same id.
        pages = {
            shop: Page(
                node, protocol, f"{first.url}/chat", "c1", {"authorization": f"Bearer {shop}-key"}
            )
            for shop, protocol in zip(found, ["ag-ui", "ai-sdk"], strict=True)
        }
        for page in pages.values():
            page.send("It came broken")
        for page in pages.values():
            assert page.settled().asked == [["refund", {"cents": 2500}]]
        (tmp_path / "hold").touch()
        pages["acme"].answer(True)
        pages["acme"].until("Refunded.")
    assert pages["acme"].settled().status != "done"
    (tmp_path / "hold").unlink()

    with assistant(tmp_path) as second:
        for page in pages.values():
            page.moveTo(f"{second.url}/chat")
        pages["acme"].comeBack()
        pages["zenith"].answer(False)
        views = {shop: page.settled() for shop, page in pages.items()}

    for shop, view in views.items():
        assert [row[0] for row in view.screen] == [
            "user",
            "search",
            "policy",
            "refund",
            "assistant",
        ]
        assert view.screen[1][2] == f'["{found[shop]}"]'
        assert view.output == {"solved": shop == "acme", "reply": "Thanks for asking."}
    with first.stdout, second.stdout:
        assert (first.stdout.read().count(b"refund 2500"), second.stdout.read()) == (1, b"")
