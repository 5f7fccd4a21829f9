"""The `frameweave` command. Each subcommand is a module here with a function `command`.

Modules whose names start with an underscore hold what the subcommands share.
"""

import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter

from frameweave.frames import FrameweaveError, InputError, MissingExtraError, UsageError

__all__ = ["main"]

COMMANDS = {
    "ask": "Find the passage that answers a question.",
    "index": "Read files into an index.",
    "search": "Search an index by text, meaning and filters.",
    "scan": "Show a flow's topology, and why it is stuck.",
    "serve": "Offer an index to MCP clients.",
    "web": "Gather sourced web context for a question.",
    "research": "Write a report whose every quote can be checked.",
    "worker": "Serve a duplex over NATS.",
}

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def _shown_default(value: object) -> str | None:
    """Help leaves out a default that only means "not given"."""
    return None if value is False or value in (None, (), "") else str(value)


def _app() -> App:
    app = App(
        name="frameweave",
        help="Stream processing for AI agent hosts.",
        version=lambda: version("frameweave"),
        default_parameter=Parameter(negative=(), show_default=_shown_default),
        result_action="return_value",
    )
    # Named by path, so that a command imports only the layers it needs.
    for name, summary in COMMANDS.items():
        app.command(f"frameweave.cli.{name}:command", name=name, help=summary)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. `arguments` defaults to `sys.argv[1:]`.

    The status is 0 for success, 1 for a failure, 2 for bad usage or input, and 130 after Ctrl-C. A
    `FrameweaveError` or `OSError` is printed to stderr, not raised.
    """
    try:
        status = _app()(arguments, exit_on_error=False)
        sys.stdout.flush()
    except CycloptsError:
        return BAD_INPUT
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. This keeps the flush at exit from failing.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (FrameweaveError, OSError) as error:
        print(f"frameweave: {error}", file=sys.stderr)
        bad_input = isinstance(error, InputError | UsageError | MissingExtraError)
        return BAD_INPUT if bad_input else FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    return int(status or 0)
