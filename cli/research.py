"""`frameweave research`: write a report whose every quote can be checked."""

from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from frameweave.frames import CallError, InputError, UsageError
from frameweave.harness.research import (
    Checkpoint,
    Report,
    Research,
    import_knowledge,
    read_request,
    verify_report,
)
from frameweave.harness.research.files import read_json
from frameweave.harness.research.report import place_of
from frameweave.harness.research.targets import read_targets
from frameweave.stores import open_store
from frameweave.stores.memory.redis_cache import RedisCache
from frameweave.tools.web import PROVIDERS
from frameweave.tools.web.common.bodies import default_user_agent

from ._terminal import print_json, safe, warn

KNOWLEDGE_FILE_LIMIT = 16 << 20


async def command(
    request: str | None = None,
    /,
    *,
    db: str | None = None,
    out: str | None = None,
    stop_after: Literal["queries", "evidence"] | None = None,
    json: bool = False,
    verify: str | None = None,
    model: str | None = None,
    base_url: str | None = None,
    redis: str | None = None,
    targets: str | None = None,
    knowledge: Annotated[str | None, Parameter(name="--import-knowledge")] = None,
    search_base_url: str | None = None,
    contact: Annotated[str | None, Parameter(env_var="FRAMEWEAVE_CONTACT")] = None,
) -> int:
    """Write a report whose every quote can be checked. Run it again to go on where it stopped.

    Args:
        request: A JSON file. Its documents are relative to its folder.
        db: The store that keeps checkpoints and internal knowledge. It is made if need be.
        out: The folder for report.json, report.md and the snapshots.
        stop_after: Stop once this stage is committed.
        json: Print the result as JSON.
        verify: Run nothing, and check the report in this folder against its snapshots.
        model: A chat model to plan queries and pick quotes: openai:ID, anthropic:ID, or an ID at
            --base-url. Without it, no model is used.
        base_url: The address of the chat model's server, such as http://localhost:11434/v1.
        redis: Cache the run's records in the Redis at this URL, and not in this process. For a
            cluster, give any one node.
        targets: A JSON file that names the databases of external knowledge. Its paths are relative
            to its folder.
        knowledge: A JSON list of name, title and text, to import for the request's tenant first.
        search_base_url: The address of the request's search engine, if not its usual one.
        contact: Your email address or URL, to send in the User-Agent. Wikipedia asks for one.
    """
    if verify is not None:
        if any((request, db, out, stop_after)):
            raise UsageError("--verify takes only a folder: leave out the request, --db and --out")
        return _verify(verify, json)
    if not (request and db and (out or stop_after)):
        raise UsageError("run it as: frameweave research REQUEST.json --db FILE --out DIR")
    asked = read_request(request)
    entries = [] if knowledge is None else _read_knowledge(knowledge)
    async with AsyncExitStack() as stack:
        options = await _open_services(stack, asked.sources.engine, search_base_url, redis, contact)
        options["model"] = _load_model(model, base_url)
        options["targets"] = None if targets is None else read_targets(targets)
        store = await stack.enter_async_context(open_store(db))
        await import_knowledge(store.memory.for_tenant(asked.tenant), entries)
        research = Research(store, folder=Path(request).parent, **options)
        try:
            result = await research.run(asked, out=out, stop_after=stop_after)
        except CallError as error:
            warn(error.message)  # It may repeat what a page or a model said.
            return 1
    _show(result, json)
    return 0


async def _open_services(
    stack: AsyncExitStack, engine: str, base_url: str | None, redis: str | None, contact: str | None
) -> dict[str, Any]:
    options: dict[str, Any] = {"user_agent": default_user_agent(contact)}
    if engine:
        if engine not in PROVIDERS:
            raise InputError(f"search_engine must be one of {', '.join(PROVIDERS)}, not {engine!r}")
        provider = PROVIDERS[engine](base_url=base_url, user_agent=options["user_agent"])
        options["providers"] = [await stack.enter_async_context(provider)]
    if redis is not None:
        options["cache"] = await stack.enter_async_context(RedisCache(redis))
    return options


def _load_model(name: str | None, base_url: str | None) -> Any:
    if name is None:
        if base_url is not None:
            raise UsageError("--base-url needs --model; a search engine's is --search-base-url")
        return None
    from frameweave.harness.models import load_model

    return load_model(name, base_url)


def _read_knowledge(path: str) -> list[Any]:
    entries = read_json(path, KNOWLEDGE_FILE_LIMIT)
    return entries if isinstance(entries, list) else [entries]


def _verify(folder: str, json: bool) -> int:
    problems = verify_report(folder)
    if json:
        print_json({"status": "failed" if problems else "verified", "problems": problems})
    elif not problems:
        print("Verified: every quote stands in its snapshot.")
    for problem in problems:
        warn(problem)
    return int(bool(problems))


def _show(result: Report | Checkpoint, json: bool) -> None:
    for failure in result.failures if isinstance(result, Report) else ():
        warn(f"left out {failure.uri}: {failure.message}")
    if json:
        print_json(result)
    elif isinstance(result, Checkpoint):
        print(f"Stopped at the checkpoint after {result.stage}. Run it again to go on.")
    else:
        places = {item.id: place_of(item) for item in result.evidence}
        for finding in result.findings:
            print(safe(f"{finding.quote}\n    {places[finding.source_id]}\n"))
        print(f"Status: {result.status}")
