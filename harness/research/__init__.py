"""Resumable research that reports exact quotes, each verifiable against a saved snapshot.

`Research` runs a `ResearchRequest` and gives a `Report`. `verify_report` checks a published one.
"""

from .grant import Grant
from .knowledge import import_knowledge
from .report import Checkpoint, Evidence, Failure, Finding, Location, Report
from .request import ResearchRequest, read_request
from .targets import Row, SqlTarget, Target, TextTarget
from .verifying import verify_report
from .workflow import Research

__all__ = [
    "Checkpoint",
    "Evidence",
    "Failure",
    "Finding",
    "Grant",
    "Location",
    "Report",
    "Research",
    "ResearchRequest",
    "Row",
    "SqlTarget",
    "Target",
    "TextTarget",
    "import_knowledge",
    "read_request",
    "verify_report",
]
