"""Settings as text for people: commented TOML, and the reference page, from their declarations."""

from collections.abc import Iterator
from itertools import takewhile
from textwrap import wrap
from typing import Any

import tomlkit

from pixelq.config.section import Section
from pixelq.config.settings import Settings
from pixelq.config.sources import preset_names, preset_path, read_toml

KINDS = ("endless", "outside", "features", "atari")
PAGE_HEAD = """\
# Settings

<!-- Written by `make docs` from the declarations in src/pixelq/config/settings.py. -->

Each layer overrides those before it:

1. The defaults below.
2. What `fast` changes for the kind of environment, in the last column: `endless` for the built-in
   games, `outside` for other pictures, `features`, or `atari`.
3. With `--from`, that agent's `picture` and `network`.
4. `--preset NAME`.
5. `--config FILE.toml`. `pixelq presets NAME > my.toml` writes one to edit.
6. `--set KEY=VALUE`, such as `--set learning.rate=1e-3`.
7. `--seed`, `--steps` and the other options.

A file is UTF-8 TOML of up to a million characters. A count may be written `50_000` or `5e4`, and a
word in any case. `seed` stands outside the groups, and decides the initial weights, the training
episodes and all exploration.
"""


def _sections() -> Iterator[tuple[str, Section]]:
    return ((name, part) for name, part in Settings() if isinstance(part, Section))


def _toml(value: Any) -> str:
    return "{}" if value == {} else tomlkit.item(value).as_string()


def _heading(name: str) -> list[str]:
    lines = preset_path(name).read_text(encoding="utf-8").splitlines()
    return list(takewhile(lambda line: line.startswith("#"), lines))


def preset_summaries() -> dict[str, str]:
    return {name: _heading(name)[0].removeprefix("# ") for name in preset_names()}


def preset_as_toml(name: str) -> str:
    """What the preset leaves open is commented out, so that the file means the same as its name."""
    chosen = read_toml(preset_path(name))
    lines = [*_heading(name), "#", "# Use this file with: pixelq train ENV --config FILE.toml"]
    for title, section in _sections():
        lines += ["", f"[{title}]"]
        for key, default in section.model_dump(mode="json", exclude={"id"}).items():
            about = str(type(section).model_fields[key].description)
            lines += wrap(about, 98, initial_indent="## ", subsequent_indent="## ")
            value = chosen.get(title, {}).get(key)
            lines.append(
                f"# {key} = {_toml(default)}" if value is None else f"{key} = {_toml(value)}"
            )
    return "\n".join(lines) + "\n"


def reference_page() -> str:
    layers = {name: read_toml(preset_path(name)) for name in KINDS}
    lines = [PAGE_HEAD]
    for title, section in _sections():
        lines += [
            f"## `{title}`",
            "",
            "| Key | Default | Values | Meaning | By kind |",
            "|---" * 5 + "|",
        ]
        schema = section.model_json_schema()["properties"]
        for key, default in section.model_dump(mode="json").items():
            changes = ", ".join(
                f"{name} `{_toml(layer[title][key])}`"
                for name, layer in layers.items()
                if key in layer.get(title, {})
            )
            cells = (
                f"`{key}`",
                f"`{_toml(default)}`",
                _allowed(schema[key]),
                schema[key]["description"],
            )
            lines.append(f"| {' | '.join(cells)} | {changes} |")
        lines.append("")
    return "\n".join(lines)


def _allowed(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return ", ".join(f"`{word}`" for word in schema["enum"])
    if "minimum" not in schema and "exclusiveMinimum" not in schema:
        return ""
    lowest = (
        f"{schema['minimum']:g}" if "minimum" in schema else f"over {schema['exclusiveMinimum']:g}"
    )
    return f"{lowest} to {schema['maximum']:g}" if "maximum" in schema else f"from {lowest}"
