"""Models, checkpoints, cancelling, and research as a tool."""

import asyncio
import json

import pytest

from frameweave import ToolCall, decode, encode
from frameweave.frames import CallError, InputError, UsageError
from frameweave.harness.research import Checkpoint, Grant, Research, verify_report
from frameweave.testing import ScriptedModel, check_duplex
from frameweave.tools import ToolRouter

from .parts import REQUEST, asking, honest, quotes, task_of

EXPAND = asking(mode="expand", vocabulary=["logs", "access", "tape", "payroll"])


def honest_model():
    return ScriptedModel(lambda call: honest(task_of(call)))


def picking(quote, source_id="e1"):
    return json.dumps({"findings": [{"source_id": source_id, "quote": quote}]})


@pytest.mark.parametrize(
    "bad",
    [
        picking("Logs are kept for 31 days."),
        picking("logs are kept"),
        picking(" "),
        picking("Logs", "e99"),
        picking("Logs are kept\nfor 31 days."),
        json.dumps({"findings": [{"source_id": "e1", "quote": "Logs"}] * 21}),
    ],
)
async def test_a_bad_quote_is_retried_and_then_fails_the_run(store, folder, tmp_path, bad):
    model = ScriptedModel([bad] * 4 + [picking("kept for 30 days")])
    research = Research(store, folder=folder, model=model)
    with pytest.raises(CallError, match="no usable reply in 3 attempts"):
        await research.run(REQUEST, out=tmp_path / "out")
    assert len(model.calls) == 3
    assert not (tmp_path / "out").exists()
    assert quotes(await research.run(REQUEST)) == ["kept for 30 days"]


@pytest.mark.parametrize(
    ("mode", "bad", "good"),
    [
        ("rewrite", [["logs", "tape"], ["passwords"]], ["tape"]),
        ("expand", [["logs"], ["logs", "logs"]], ["tape", "logs"]),
        ("expand", [EXPAND["vocabulary"], []], ["tape", "logs", "access"]),
    ],
)
async def test_a_plan_must_keep_to_the_vocabulary(store, folder, mode, bad, good):
    plans = [json.dumps({"queries": queries, "documents": ["x.md"]}) for queries in (*bad, good)]
    model = ScriptedModel([*plans, picking("tape")])
    report = await Research(store, folder=folder, model=model).run(EXPAND | {"mode": mode})
    assert (list(report.queries), report.failures) == (good, ())
    assert not any(call.tools for call in model.calls)


@pytest.mark.parametrize("changes", [{"query": "zebra"}, {"mode": "source-location"}])
async def test_the_model_is_not_asked_when_there_is_nothing_to_pick(store, folder, changes):
    model = honest_model()
    await Research(store, folder=folder, model=model).run(REQUEST | changes)
    assert not model.calls


async def test_committed_evidence_needs_no_documents(store, folder, tmp_path):
    model = honest_model()
    first = Research(store, folder=folder, model=model)
    for stage in "queries", "evidence", "queries":
        assert await first.run(EXPAND, stop_after=stage) == Checkpoint(stage=stage)
    assert len(model.calls) == 1
    report = await Research(store, model=model).run(EXPAND, out=tmp_path / "out")
    assert (len(model.calls), verify_report(tmp_path / "out")) == (2, [])
    assert await Research(store).run(EXPAND) == report
    with pytest.raises(UsageError, match="stop_after"):
        await first.run(EXPAND, stop_after="report")


async def test_an_edited_request_is_refused(research):
    report = await research.run(REQUEST)
    with pytest.raises(InputError, match=r"changed: query.*new id"):
        await research.run(asking(query="tape"))
    assert await research.run(REQUEST) == report


@pytest.mark.parametrize("name", ["a:fetch", "%3A", "\U0001f600" * 128], ids=range(3))
async def test_any_id_and_tenant_will_do(store, folder, tmp_path, name):
    await Research(store, folder=folder, out=tmp_path / "out").run(asking(id=name, tenant=".."))
    (published,) = tmp_path.glob("out/*/*")
    assert verify_report(published) == []


async def test_cancelling_stops_the_model_and_keeps_the_commits(store, folder):
    asked, stopped = asyncio.Event(), asyncio.Event()

    async def stall(call):
        asked.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    model = ScriptedModel([lambda call: honest(task_of(call)), stall, picking("Logs")])
    research = Research(store, folder=folder, model=model)
    running = asyncio.create_task(research.run(EXPAND))
    await asked.wait()
    running.cancel()
    await asyncio.wait([running])
    assert running.cancelled()
    assert stopped.is_set()
    assert (quotes(await research.run(EXPAND)), len(model.calls)) == (["Logs"], 3)


async def test_it_obeys_the_laws_of_a_duplex(store, folder):
    research = Research(store, folder=folder, grant=None)
    await check_duplex(research, ToolCall("research", REQUEST), timeout=100)


async def test_another_worker_finishes_a_call_from_the_address_alone(tmp_path, folder):
    options = {"out": tmp_path / "out", "grant": Grant(tenant="t")}
    address, seen = str(tmp_path / "runs.db"), []
    async with Research(address, folder=folder, **options).open() as conn:
        reply = await conn.call(ToolCall("research", asking(stop_after="evidence")))
    assert decode(encode(reply)).value == {"status": "checkpoint", "stage": "evidence"}
    router = ToolRouter([Research(address, **options)])
    assert router.describe().idempotent
    async with router.open() as conn:
        reply = await conn.call(ToolCall("research", REQUEST), on_progress=seen.append)
    assert decode(encode(reply)).value == json.loads((tmp_path / "out/t/a/report.json").read_text())
    assert [frame.message.split()[0] for frame in seen] == ["queries", "evidence", "report"]


async def test_a_caller_reaches_only_what_was_granted(store, folder, site):
    research = Research(store, folder=folder, grant=Grant(tenant="t"))
    offered = research.describe().tools[0].parameters["properties"]
    assert not {"tenant", "allowed_origins", "internal_knowledge_keys"} & set(offered)
    reading = {"mode": "web-read", "urls": [site.add("/a", "A", "Logs stay here.")]}
    reading["allowedOrigins"] = [site.url]
    keys = {"mode": "knowledge-base", "internalKnowledgeKeys": ["knowledge:t:x"]}
    async with research.open() as conn:
        for changes in {"tenant": "u"}, reading, keys, {"out": "/x"}, {"stop_after": [1]}:
            reply = await conn.call(ToolCall("research", REQUEST | changes))
            assert reply.error.code == "invalid_arguments"
        assert (await conn.call(ToolCall("other"))).error.code == "unknown_tool"
    assert site.requests == []
    async with Research(store, grant=Grant(allowed_origins=[f"{site.url}/"])).open() as conn:
        reply = await conn.call(ToolCall("research", asking(tenant=None) | reading))
    assert quotes(reply.unwrap()) == ["Logs stay here."]


@pytest.mark.parametrize(
    ("written", "copied"),
    [
        ("Logs are kept\nfor a month.", "Logs are kept for a month."),
        ("Logs are kept for a month.", "Logs are kept\nfor a month.\n"),
        ("Logs are kept  \n   for 30\u00a0days.", "Logs are kept for 30 days."),
        ("Logs are kept\n> for a month.", "Logs are kept for a month."),
        ("Logs go to long-\nterm storage.", "Logs go to long-term storage."),
        ("Logs 保留\n三十天。", "Logs 保留三十天。"),
    ],
)
async def test_a_rewrapped_quote_is_reported_as_written(store, folder, tmp_path, written, copied):
    (folder / "policy.md").write_text(f"> It is so. {written} That is all.\n")
    model = ScriptedModel([picking(copied)])
    report = await Research(store, folder=folder, model=model).run(REQUEST, out=tmp_path / "out")
    assert quotes(report) == [written]
    assert verify_report(tmp_path / "out") == []


@pytest.mark.parametrize(("more", "status"), [([], "no-evidence"), (["gone.md"], "partial")])
async def test_a_model_may_find_nothing_to_quote(store, folder, tmp_path, more, status):
    model = ScriptedModel([json.dumps({"findings": []})])
    request = asking(documents=["policy.md", *more], allow_partial=True)
    report = await Research(store, folder=folder, model=model).run(request, out=tmp_path / "out")
    assert (report.status, report.findings, len(model.calls)) == (status, (), 1)
    assert "found nothing in the evidence" in (tmp_path / "out/report.md").read_text()
    assert verify_report(tmp_path / "out") == []
