"""The `pixelq` command: parses, calls the API, prints."""

import sys
import traceback
import warnings

import typer

from pixelq.cli.commands import app
from pixelq.errors import EnvironmentFailure, PixelqError


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: typer.echo(f"warning: {message}", err=True)
    try:
        app()
    except PixelqError as error:
        if isinstance(error, EnvironmentFailure) and error.its_own_error:
            traceback.print_exception(error.its_own_error)
        typer.echo(f"error: {error}", err=True)
        sys.exit(1)
