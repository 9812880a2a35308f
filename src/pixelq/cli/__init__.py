"""The `pixelq` command: parses, calls the API, prints."""

import logging
import sys
import traceback
import warnings

import typer

from pixelq.cli.commands import app
from pixelq.errors import PixelqError, UsersFailure


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: typer.echo(f"warning: {message}", err=True)
    log = logging.getLogger("pixelq")
    log.addHandler(handler := logging.StreamHandler())
    log.propagate = False
    log.setLevel(logging.INFO)
    try:
        app()
    except PixelqError as error:
        if isinstance(error, UsersFailure) and error.its_own_error:
            traceback.print_exception(error.its_own_error)
        typer.echo(f"error: {error}", err=True)
        sys.exit(1)
    finally:
        log.removeHandler(handler)
