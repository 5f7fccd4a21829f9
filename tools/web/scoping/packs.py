"""A pack of questions, run as a flow."""

from msgspec.structs import replace

from frameweave.combinators import deduplicate, map_async, source
from frameweave.frames import Frame, new_id

from .answering import Steps, identity
from .requests import MAX_QUESTIONS, WebOptions, WebPack, WebQuestion, WebRequest
from .results import PackOverview, PackScope, ResolvedFrom, WebPackResult, WebResult, miss
from .templates import look_up


class _Asked(Frame, frozen=True):
    question: WebQuestion
    request: WebRequest
    identity: str = ""


def requests_of(pack: WebPack, defaults: WebOptions) -> list[tuple[WebQuestion, WebRequest]]:
    """Each id's first question, with the facts and options that it inherits."""
    request_id, shared = pack.request_id or new_id(), defaults.overlay(pack.options)
    found: dict[str, tuple[WebQuestion, WebRequest]] = {}
    for question in pack.questions:
        options = shared.overlay(question.options)
        if options.fetch_pages is None:
            options = replace(options, fetch_pages=True)
        if question.query_templates is not None:
            options = replace(options, query_templates=question.query_templates)
        record = {**(pack.record or {}), **(question.record or {})}
        request = WebRequest(request_id, question.question, record, options)
        found.setdefault(question.id, (question, request))
    return list(found.values())


class PackRun:
    """One run of a pack. A question that is slow or fails holds up only its own place."""

    def __init__(self, steps: Steps, pack: WebPack, defaults: WebOptions) -> None:
        self._steps = steps
        self._pack = pack
        self._asked = [_Asked(*pair) for pair in requests_of(pack, defaults)]
        self._gatherer = steps.gatherer(pack.concurrency)
        self._results: dict[str, WebResult] = {}
        self._first_with: dict[str, str] = {}
        self._duplicates: dict[str, str] = {}

    async def run(self) -> WebPackResult:
        flow = (
            source(self._asked, name="questions")
            | map_async(self._settle_here, name="snapshot")
            | deduplicate(window=MAX_QUESTIONS, key=lambda asked: asked.identity)
            | map_async(self._ask_the_web, self._pack.concurrency, ordered=False, name="web")
        )
        await flow.collect()
        return self._outcome()

    async def _settle_here(self, asked: _Asked) -> _Asked | None:
        """Answer or refuse what needs no search.

        This comes before duplicates are dropped, as the same words can map to two properties.
        """
        name, dedupe = asked.question.id, self._pack.dedupe
        request = self._from_snapshot(asked) or await self._steps.admit(asked.request)
        if isinstance(request, WebResult):
            self._results[name] = request
            return None
        try:
            key = name if dedupe == "off" else identity(request, exact=dedupe == "exact")
        except RecursionError:
            self._results[name] = miss(request.request_id, "error", "the record nests too deeply")
            return None
        if (first := self._first_with.setdefault(key, name)) != name:
            self._duplicates[name] = first
        return replace(asked, request=request, identity=key)

    def _from_snapshot(self, asked: _Asked) -> WebResult | None:
        path, request = asked.question.mapped_property, asked.request
        if not path or self._pack.force_web:
            return None
        for facts in (self._pack.snapshot, request.record):
            if (value := look_up(facts, path)) is not None:
                found = ResolvedFrom(path, value)
                return WebResult(request.request_id, True, "resolved_from_snapshot", None, found)
        return None

    async def _ask_the_web(self, asked: _Asked) -> None:
        self._results[asked.question.id] = await self._steps.answer(
            asked.request, self._gatherer, force_web=self._pack.force_web, dedupe=self._pack.dedupe
        )

    def _outcome(self) -> WebPackResult:
        results, scopes = {}, {}
        for question in (asked.question for asked in self._asked):
            original = self._duplicates.get(question.id)
            results[question.id] = result = self._results[
                question.id if original is None else original
            ]
            summary = result.context.summary if result.context else None
            scopes[question.id] = PackScope(
                question.question, question.purpose, result.status, summary, original
            )
        primary = self._pack.primary_question_id or next(iter(results))
        return WebPackResult(
            self._asked[0].request.request_id,
            any(result.ok for result in results.values()),
            results,
            PackOverview(
                primary_question_id=primary, primary=results[primary].context, scopes=scopes
            ),
        )
