"""`firstsight console`."""

import os
import signal
import threading
from contextlib import suppress
from typing import Annotated

import typer

from firstsight_worker import terminal
from firstsight_worker.cli import groups

PORT = 9465

Port = Annotated[
    int,
    typer.Option(
        "--port",
        envvar="FIRSTSIGHT_CONSOLE_PORT",
        min=0,
        max=65535,
        metavar="PORT",
        help="The console's port, or 0 for any.",
    ),
]


def console(
    *,
    port: Port = PORT,
    host: Annotated[
        str,
        typer.Option(envvar="FIRSTSIGHT_CONSOLE_HOST", metavar="ADDRESS", help="To listen on."),
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        typer.Option(
            envvar="FIRSTSIGHT_CONSOLE_ALLOW_HOST",
            metavar="NAME",
            help="A name by which browsers reach it, such as a proxy's. Repeatable.",
        ),
    ] = None,
    kafka: groups.Kafka,
    decoding: groups.Decoding,
) -> None:
    """See and name patterns, and answer questions, in a browser.

    On any address but loopback it needs a password, in FIRSTSIGHT_CONSOLE_PASSWORD.
    """
    from firstsight_worker.cli.fleet import fleet_of
    from firstsight_worker.console.guards import PASSWORD_VARIABLE, Access
    from firstsight_worker.console.server import serving

    access = Access(host, os.environ.get(PASSWORD_VARIABLE, ""), allow_host or ())
    with (
        until_interrupted(),
        fleet_of(kafka, decoding) as fleet,
        serving(fleet, access, port) as address,
    ):
        terminal.console().print(f"The console is at {address}. Ctrl-C stops it.", soft_wrap=True)
        threading.Event().wait()


def until_interrupted() -> suppress:
    """A block that Ctrl-C or SIGTERM ends without a fuss."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return suppress(KeyboardInterrupt)
