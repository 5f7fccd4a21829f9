"""The functions on the docs page need a server, so they are called here."""

import re

import pytest

from frameweave import End, Start, Text, source

from .servers import ROOT

pytest.importorskip("nats")


async def test_the_examples_on_the_page_work(url, subject, capsys):
    page, names = (ROOT / "docs/machines.md").read_text(encoding="utf-8"), {}
    for block in re.findall(r"^```python\n(.*?)^```$", page, re.MULTILINE | re.DOTALL):
        exec(block, names)
    assert await names["call_a_worker"](url) == 3

    edge = names["DurableEdge"](url, subject)
    await names["write"](edge)
    await names["read"](edge)
    assert capsys.readouterr().out.split() == [
        "stored",
        "0",
        "stored",
        "1",
        "stored",
        "2",
        "read",
        "0",
        "read",
        "1",
        "read",
        "2",
    ]

    turns = [Start(), Text("whole"), End(), Text("outside any turn")]
    await (source(turns) | edge.sink()).collect()
    await names["read_turns"](edge)
    assert await edge.source(until_empty=True).collect() == turns[3:]
