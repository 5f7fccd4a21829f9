"""Limits what a caller of the research tool, which may be a model, can access."""

from collections.abc import Mapping
from typing import Any, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import force_setattr

from frameweave.frames import InputError
from frameweave.tools.web.common.urls import check_texts

from .report import Stage
from .request import LIST_LIMITS, ResearchRequest, as_origin

_LISTS = ("allowed_origins", "internal_knowledge_keys")
_DESCRIPTIONS = {
    "id": "Names the run. Repeat a request to resume it; a different request needs a new id.",
    "query": "Keywords to search for; for source-location, the exact phrase.",
    "documents": "File names, relative to the folder of documents.",
    "vocabulary": "Queries to choose from: one for rewrite, two or three for expand.",
    "urls": "Pages to read. Their origins must be in allowed_origins.",
    "allow_partial": "Report what was found even if some sources fail.",
}


class Grant(Struct, frozen=True, kw_only=True):
    """What tool calls may access: they run as `tenant`, and may name only these origins and keys.

    Raises `InputError` for an invalid origin, `WrongTypeError` for a list that is not of strings,
    and `UsageError` for one that is too long.
    """

    tenant: str = "default"
    allowed_origins: tuple[str, ...] = ()
    internal_knowledge_keys: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in _LISTS:
            force_setattr(self, name, check_texts(name, getattr(self, name), LIST_LIMITS[name][0]))
        force_setattr(self, "allowed_origins", tuple(map(as_origin, self.allowed_origins)))


def admit(fields: Mapping[str, Any], grant: Grant | None) -> ResearchRequest:
    """Parse a call's request. Raises `InputError` if it is invalid or exceeds `grant`."""
    if grant is None:
        return ResearchRequest.parse(fields)
    if fields.get("tenant") not in (None, grant.tenant):
        raise InputError("the host sets the tenant: leave it out")
    request = ResearchRequest.parse({**fields, "tenant": grant.tenant})
    for name in _LISTS:
        for entry in getattr(request, name):
            if entry not in getattr(grant, name):
                raise InputError(f"the host has not granted {entry!r} in {name}")
    return request


def call_schema(grant: Grant | None, engines: list[str]) -> dict[str, Any]:
    """Return the JSON Schema of a call's arguments, offering only what the caller may request."""
    schema = msgspec.json.schema(ResearchRequest)["$defs"]["ResearchRequest"]
    fields = schema["properties"] | {"stop_after": {"enum": list(get_args(Stage))}}
    for name, description in _DESCRIPTIONS.items():
        fields[name]["description"] = description
    choices = {"search_engine": {"enum": engines} if engines else None}
    if grant is not None:
        choices["tenant"] = None
        for name in _LISTS:
            granted = list(getattr(grant, name))
            choices[name] = (fields[name] | {"items": {"enum": granted}}) if granted else None
    offered = {name: field for name, field in (fields | choices).items() if field is not None}
    return {
        "type": "object",
        "properties": offered,
        "required": [name for name in schema["required"] if name in offered],
        "additionalProperties": False,
    }
