"""`frameweave worker`: serve a duplex over NATS."""

import asyncio
import signal
import ssl
import sys
from typing import Annotated, Any

from cyclopts import Parameter

from frameweave.frames import Frame, InputError, UsageError


def command(
    target: str,
    /,
    *,
    nats: Annotated[str, Parameter(env_var="NATS_URL")],
    subject: str,
    types: tuple[str, ...] = (),
    drain: float = 30,
    creds: str | None = None,
    tls_ca: str | None = None,
    tls_cert: str | None = None,
    tls_key: str | None = None,
) -> None:
    """Serve a duplex over NATS, sharing calls with the other workers on its subject.

    Args:
        target: MODULE:NAME of a duplex, or of a function or async context manager that gives one.
        nats: The server, as nats://HOST:PORT. It may hold USER:PASSWORD@ or TOKEN@: use the
            environment variable to keep those out of the process list.
        subject: The name by which callers reach these workers.
        types: MODULE:NAME of a request class that the duplex's `accepts` does not list.
        drain: Seconds that running calls get after SIGTERM or Ctrl-C. A second signal ends them.
        creds: A NATS credentials file.
        tls_ca: The certificate of the authority that signed the server's.
        tls_cert: This worker's own certificate, if the server asks for one.
        tls_key: The key for --tls-cert.
    """
    from frameweave.cli._references import load, open_duplex
    from frameweave.combinators.nats import serve

    options: dict[str, Any] = {"user_credentials": creds} if creds else {}
    if tls_ca or tls_cert or tls_key:
        options["tls"] = _tls_context(tls_ca, tls_cert, tls_key)
    classes = [load(reference) for reference in types]
    if not all(isinstance(kind, type) and issubclass(kind, Frame) for kind in classes):
        raise UsageError("--types takes MODULE:NAME of a subclass of Frame")

    async def run() -> None:
        async with (
            open_duplex(target) as duplex,
            serve(duplex, nats, subject, types=classes, drain=drain, **options) as worker,
        ):
            serving = asyncio.create_task(worker.wait())
            _cancel_on_signal(serving)
            _log(f"serving {duplex.name} on {subject}, {duplex.max_concurrency} calls at a time")
            await asyncio.wait([serving])
            if not serving.cancelled():
                serving.result()
            _log(f"draining for up to {drain:g} s")

    asyncio.run(run())


def _cancel_on_signal(serving: "asyncio.Task[None]") -> None:
    """Cancel `serving` on the first SIGTERM or SIGINT. A second one kills the process."""
    loop, signals = asyncio.get_running_loop(), (signal.SIGTERM, signal.SIGINT)

    def stop(*_: object) -> None:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(serving.cancel)

    for number in signals:
        signal.signal(number, stop)


def _tls_context(ca: str | None, cert: str | None, key: str | None) -> ssl.SSLContext:
    if key and not cert:
        raise UsageError("--tls-key needs --tls-cert")
    reading = ca
    try:
        context = ssl.create_default_context(cafile=ca)
        if reading := cert:
            context.load_cert_chain(reading, key)
    except OSError as error:
        raise InputError(f"cannot use the certificate {reading}: {error}") from None
    return context


def _log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
