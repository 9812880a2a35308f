"""What a notebook's cell can show. IPython is touched only where it is already running."""

import base64
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import jinja2


def in_a_notebook() -> bool:
    """Jupyter, Colab and editors' notebooks have a kernel; IPython in a terminal has none."""
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("pixelq.display")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)


def rendered(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


def table(
    rows: Iterable[Sequence[str]], headings: Sequence[str] = (), notes: Sequence[str] = ()
) -> str:
    return rendered("table.html", rows=rows, headings=headings, notes=notes)


def data_address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


class Output:
    """A place in the cell's output, which appears when it is first filled."""

    def __init__(self) -> None:
        self._handle: Any = None

    def fill(self, html: str, text: str) -> None:
        """`text` is for where HTML is not shown, as in a notebook that was turned into a PDF."""
        bundle = {"text/html": html, "text/plain": text}
        if self._handle:
            self._handle.update(bundle, raw=True)
        else:
            self._handle = sys.modules["IPython.display"].display(bundle, raw=True, display_id=True)

    def clear(self) -> None:
        if self._handle:
            self.fill("", "")
