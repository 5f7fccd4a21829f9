"""Helpers for testing flows, stages and duplexes."""

from .duplex_laws import check_duplex
from .probes import Probe, settle
from .scripted_model import ScriptedModel
from .stage_laws import check_stage

__all__ = [
    "Probe",
    "ScriptedModel",
    "check_duplex",
    "check_stage",
    "settle",
]
