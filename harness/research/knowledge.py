"""Internal knowledge: texts that the host has explicitly imported into memory."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import msgspec
from msgspec import Struct

from frameweave.frames import CallError, InputError
from frameweave.stores import Memory
from frameweave.stores.memory.records import MAX_TEXT_LENGTH

from .report import Location
from .request import LIST_LIMITS, knowledge_key
from .texts import MAX_TITLE, SourceText, sanitize


class _KnowledgeEntry(Struct, forbid_unknown_fields=True):
    name: str
    text: str
    title: str = ""
    kind: Literal["knowledge"] = "knowledge"
    tenant: str | None = None


class _Record(Struct):
    kind: Literal["knowledge"]
    tenant: str
    title: str
    text: str


async def import_knowledge(memory: Memory, entries: Iterable[Mapping[str, Any]]) -> list[str]:
    """Store texts for `memory`'s tenant, and return their keys: `knowledge:TENANT:NAME`.

    An entry has `name`, `text` and optionally `title`, and replaces an earlier one of that name.
    Raises `InputError`, before anything is written, if any entry is invalid.
    """
    records: dict[str, _Record] = {}
    for number, given in enumerate(entries, 1):
        try:
            key, record = _record(msgspec.convert(given, _KnowledgeEntry), memory.tenant)
            if records.setdefault(key, record) is not record:
                raise InputError("its name is used twice")
        except ValueError as error:
            raise InputError(f"knowledge entry {number}: {error}") from None
    for key, record in records.items():
        await memory.write(key, record, text=record.text)
    return list(records)


def _record(entry: _KnowledgeEntry, tenant: str) -> tuple[str, _Record]:
    key = knowledge_key(tenant, entry.name.strip())
    if entry.tenant not in (None, tenant):
        raise InputError(f"it belongs to the tenant {entry.tenant!r}, not to {tenant!r}")
    if not (entry.name.strip() and entry.text.strip()):
        raise InputError("its name and its text must not be empty")
    if len(key.encode()) > LIST_LIMITS["internal_knowledge_keys"][1] or "\0" in key:
        raise InputError("its name is too long, or holds a NUL")
    if len(entry.text) > MAX_TEXT_LENGTH:
        raise InputError(f"its text has more than {MAX_TEXT_LENGTH:,} characters")
    title = sanitize(entry.title[:MAX_TITLE])
    return key, _Record("knowledge", tenant, title, sanitize(entry.text))


async def read_knowledge(memory: Memory, key: str) -> SourceText:
    """Return the text imported under `key`. Raises `CallError` if this tenant has none there."""
    stored = await memory.get(key)
    try:
        record = msgspec.convert(stored and stored.value, _Record)
    except msgspec.ValidationError:
        record = None
    if record is None or record.tenant != memory.tenant:
        raise CallError("not_found", "no knowledge has been imported under this key")
    uri = f"memory:{key}"
    return SourceText("knowledge-internal", uri, record.title, record.text, Location(key=key))
