"""A pack of questions, run as a flow."""

from msgspec.structs import replace

from frameweave.combinators import deduplicate, map_async, source
from frameweave.frames import Frame, new_id

from .answering import Answerer, request_key
from .requests import MAX_QUESTIONS, WebOptions, WebPack, WebQuestion, WebRequest
from .results import PackOverview, PackScope, ResolvedFrom, WebPackResult, WebResult, miss
from .templates import look_up


class _PackItem(Frame, frozen=True):
    question: WebQuestion
    request: WebRequest
    key: str = ""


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
    """One execution of a pack. A slow question occupies only one concurrency slot."""

    def __init__(self, answerer: Answerer, pack: WebPack, defaults: WebOptions) -> None:
        self._answerer = answerer
        self._pack = pack
        self._items = [_PackItem(*pair) for pair in requests_of(pack, defaults)]
        self._gatherer = answerer.gatherer(pack.concurrency)
        self._results: dict[str, WebResult] = {}
        self._first_id_by_key: dict[str, str] = {}
        self._duplicates: dict[str, str] = {}

    async def run(self) -> WebPackResult:
        """Return a result for every question. One that fails is a miss, and the rest go on."""
        flow = (
            source(self._items, name="questions")
            | map_async(self._answer_locally, name="snapshot")
            | deduplicate(window=MAX_QUESTIONS, key=lambda item: item.key)
            | map_async(self._answer_from_web, self._pack.concurrency, ordered=False, name="web")
        )
        await flow.collect()
        return self._pack_result()

    async def _answer_locally(self, item: _PackItem) -> _PackItem | None:
        """Answer from the snapshot or refuse, and return None; or return the item to search for.

        This comes before duplicates are dropped, as the same words can map to two properties.
        """
        name, dedupe = item.question.id, self._pack.dedupe
        request = self._from_snapshot(item) or await self._answerer.admit(item.request)
        if isinstance(request, WebResult):
            self._results[name] = request
            return None
        try:
            key = name if dedupe == "off" else request_key(request, exact=dedupe == "exact")
        except RecursionError:
            self._results[name] = miss(request.request_id, "error", "the record nests too deeply")
            return None
        if (first := self._first_id_by_key.setdefault(key, name)) != name:
            self._duplicates[name] = first
        return replace(item, request=request, key=key)

    def _from_snapshot(self, item: _PackItem) -> WebResult | None:
        path, request = item.question.mapped_property, item.request
        if not path or self._pack.force_web:
            return None
        for facts in (self._pack.snapshot, request.record):
            if (value := look_up(facts, path)) is not None:
                found = ResolvedFrom(path, value)
                return WebResult(request.request_id, True, "resolved_from_snapshot", None, found)
        return None

    async def _answer_from_web(self, item: _PackItem) -> None:
        self._results[item.question.id] = await self._answerer.answer(
            item.request, self._gatherer, force_web=self._pack.force_web, dedupe=self._pack.dedupe
        )

    def _pack_result(self) -> WebPackResult:
        results, scopes = {}, {}
        for question in (item.question for item in self._items):
            original = self._duplicates.get(question.id)
            answered = self._duplicates.get(question.id, question.id)
            results[question.id] = result = self._results[answered]
            summary = result.context.summary if result.context else None
            scopes[question.id] = PackScope(
                question.question, question.purpose, result.status, summary, original
            )
        primary = self._pack.primary_question_id or next(iter(results))
        return WebPackResult(
            self._items[0].request.request_id,
            any(result.ok for result in results.values()),
            results,
            PackOverview(
                primary_question_id=primary, primary=results[primary].context, scopes=scopes
            ),
        )
