"""Helpers for testing flows, stages, duplexes and store backends.

These test doubles and conformance checks need no particular test runner.
"""

from .duplex_laws import check_duplex
from .memory_checks import check_memory
from .probes import Probe, settle
from .scripted_model import ScriptedModel
from .stage_laws import check_stage
from .store_checks import STORE_CHECKS, check_store

__all__ = [
    "STORE_CHECKS",
    "Probe",
    "ScriptedModel",
    "check_duplex",
    "check_memory",
    "check_stage",
    "check_store",
    "settle",
]
