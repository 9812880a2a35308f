"""A user's own functions and classes: importing them by name, and naming them in a run."""

import dis
import hashlib
import inspect
from annotationlib import Format
from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any

from pixelq.errors import PixelqError, describe


def imported(given: Any, what: str) -> Any:
    """The thing itself, whether it was passed as that or as MODULE:NAME."""
    try:
        found = resolve_name(given) if isinstance(given, str) else given
    except Exception as error:
        raise PixelqError(f"cannot import the {what} {given!r}: {describe(error)}") from error
    if not callable(found):
        raise PixelqError(f"{what} must be a function or MODULE:NAME, not {given!r:.60}")
    return found


def signature(function: Callable[..., Any]) -> inspect.Signature:
    """An annotation may name what is imported only for a type checker."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def name_of(given: Any) -> str:
    if isinstance(given, str):
        return given
    if isinstance(given, partial):
        return name_of(given.func)
    return str(getattr(given, "__name__", type(given).__name__))


def fingerprint(code: Any) -> str:
    """Changes when the code is edited, as far as Python knows its text, or its numbers do."""
    return hashlib.sha256(_text(code).encode()).hexdigest()[:6]


def _text(code: Any) -> str:
    if isinstance(code, partial):
        return _text(code.func) + _plain([*code.args, *sorted(code.keywords.items())])
    if not (inspect.isclass(code) or inspect.isroutine(code)):
        return _text(type(code)) + _plain(list(getattr(code, "__dict__", {}).values()))
    # Of a class in a notebook, Python knows only the text of each method.
    methods = filter(inspect.isfunction, vars(code).values() if inspect.isclass(code) else ())
    text = _source(code) or name_of(code) + "".join(map(_source, methods))
    if inspect.isfunction(code):
        used = inspect.getclosurevars(code)
        # What it assigns, such as a count of its calls, is no part of the idea.
        assigned = {one.argval for one in dis.get_instructions(code) if "STORE" in one.opname}
        read = {**used.nonlocals, **used.globals}
        text += _plain(
            [code.__defaults__, *(read[name] for name in sorted(read.keys() - assigned))]
        )
    return text


def _source(code: Any) -> str:
    try:
        return inspect.getsource(code)
    except OSError, TypeError:
        return ""


def _plain(values: Any) -> str:
    """Only numbers and words: other things print their address, or change as they are used."""
    if isinstance(values, list | tuple):
        return ",".join(_plain(one) for one in values if not isinstance(one, list))
    return repr(values) if isinstance(values, int | float | str) else ""
