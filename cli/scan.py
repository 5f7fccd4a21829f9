"""`frameweave scan`: a topology from a module, or from a running process."""

import shutil
import sys
import textwrap
import time
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Literal

from frameweave.combinators import Topology
from frameweave.combinators.monitoring.scan_socket import HostBusyError, fetch
from frameweave.frames import InputError, UsageError
from frameweave.frames.checks import check_seconds

from ._references import scan_reference
from ._terminal import ascii_only, safe, warn
from .live.history import ScanHistory
from .live.server import serving

Format = Literal["text", "json", "mermaid", "dot", "html"]

_CLEAR_SCREEN = "\x1b[H\x1b[2J"
_LONGEST_INTERVAL = 86_400


def command(
    target: str | None = None,
    /,
    *,
    attach: Path | None = None,
    format: Format = "text",
    json: bool = False,
    check: bool = False,
    watch: bool = False,
    interval: float = 1.0,
    web: bool = False,
    port: int = 0,
) -> int:
    """Show a flow's topology, and why it is stuck.

    Args:
        target: MODULE:NAME of a flow, a list of flows, a duplex, or a function that returns one.
            The current folder comes first on the import path.
        attach: Scan the running process that has scan_socket() open at this path.
        format: How to print it.
        json: Short for --format json.
        check: Exit with status 1 if there is a finding.
        watch: With --attach, scan again and again until the process ends.
        interval: Seconds between scans, with --watch or --web.
        web: With --attach, serve a page that updates by itself, and print its address.
        port: The loopback port for --web. 0 takes any that is free.
    """
    if (target is None) == (attach is None):
        raise UsageError("give either MODULE:NAME or --attach SOCKET")
    if json and format not in ("text", "json"):
        raise UsageError(f"--json and --format {format} cannot be used together")
    form = "json" if json else format
    if port and not web:
        raise UsageError("--port needs --web")
    if web:
        if attach is None or check or watch or form != "text":
            raise UsageError("--web needs --attach, and takes no --check, --watch or format")
        with suppress(KeyboardInterrupt):
            _serve_page(attach, port, _check_interval(interval))
        return 0
    if watch:
        if attach is None or check or form not in ("text", "json"):
            raise UsageError("--watch needs --attach, shows text or JSON, and takes no --check")
        with suppress(KeyboardInterrupt):
            _watch(attach, form, _check_interval(interval))
        return 0
    with redirect_stdout(sys.stderr):  # A module may print while it is imported.
        topology = scan_reference(target or "") if attach is None else fetch(attach)
    print(_render(topology, form))
    if check and form in ("mermaid", "dot", "html"):
        for finding in topology.findings:
            warn(finding.message)
    return int(check and bool(topology.findings))


def _check_interval(interval: float) -> float:
    if check_seconds("--interval", interval) > _LONGEST_INTERVAL:
        raise UsageError(f"--interval must be at most {_LONGEST_INTERVAL} seconds")
    return interval


def _serve_page(socket: Path, port: int, interval: float) -> None:
    history = ScanHistory()
    history.add(fetch(socket), time.monotonic())
    with serving(history, str(socket), port, interval) as address:
        print(address, flush=True)
        warn("open that address in a browser. Ctrl-C stops the page, and leaves the host running")
        while True:
            time.sleep(interval)
            try:
                history.add(fetch(socket), time.monotonic())
            except (HostBusyError, InputError) as error:
                history.miss(error)


def _watch(socket: Path, form: Format, interval: float) -> None:
    refresh = _CLEAR_SCREEN if form == "text" and sys.stdout.isatty() else ""
    topology = fetch(socket)
    while True:
        header = f"{safe(str(socket))} at {time.strftime('%X')}\n\n" if form == "text" else ""
        gap = "\n" if header else ""
        print(f"{refresh}{header}{_render(topology, form)}{gap}", flush=True)
        time.sleep(interval)
        while True:
            try:
                topology = fetch(socket)
                break
            except HostBusyError as error:
                warn(str(error))
                time.sleep(interval)
            except InputError:
                warn(f"the process has closed {socket}")
                return


def _render(topology: Topology, form: Format) -> str:
    if form == "text":
        text = safe(topology.to_text(ascii_only=ascii_only()))
        if not sys.stdout.isatty():
            return text
        return "\n".join(_wrap_lines(text, shutil.get_terminal_size().columns))
    return safe(getattr(topology, f"to_{form}")())


def _wrap_lines(text: str, width: int) -> Iterator[str]:
    """Wrap between columns or words, since a terminal would wrap in the middle of one."""
    tables, _, findings = text.rpartition("\n\n") if "\n\n" in text else (text, "", "")
    for row in tables.splitlines():
        cut = row.rfind("  ", 0, width + 2)
        if len(row) <= width or cut <= 0:
            yield row
        else:
            yield row[:cut].rstrip()
            yield row[cut:].strip().rjust(width)
    if findings:
        yield ""
    for finding in findings.splitlines():
        yield from textwrap.wrap(
            finding, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
