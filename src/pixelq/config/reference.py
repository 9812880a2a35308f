"""Presets as commented TOML, from the settings' declarations."""

from collections.abc import Iterator
from itertools import takewhile
from textwrap import wrap
from typing import Any

import tomlkit

from pixelq.config.section import Section
from pixelq.config.settings import Settings
from pixelq.config.sources import (
    combine,
    preset_names,
    preset_path,
    read_preset,
    read_toml,
)


def sections(base: str) -> Iterator[tuple[str, Section]]:
    """The groups that a user may set, as `dqn` or `fast` has them."""
    settings = Settings.checked(combine(read_toml(preset_path(base))))
    return ((name, part) for name, part in settings if isinstance(part, Section) and name != "code")


def as_toml(value: Any) -> str:
    return "{}" if value == {} else tomlkit.item(value).as_string()


def _heading(name: str) -> list[str]:
    lines = preset_path(name).read_text(encoding="utf-8").splitlines()
    return list(takewhile(lambda line: line.startswith("#"), lines))


def preset_summaries() -> dict[str, str]:
    return {name: _heading(name)[0].removeprefix("# ") for name in preset_names()}


def preset_as_toml(name: str) -> str:
    """What the preset leaves open is commented out, so that the file means the same as its name."""
    base, chosen = read_preset(name)
    lines = [*_heading(name), "#", "# Use this file with: pixelq train ENV --config FILE.toml"]
    lines += ["", "## The preset that this file changes.", f'preset = "{base}"']
    for title, section in sections(base):
        lines += ["", f"[{title}]"]
        for key, default in section.model_dump(mode="json", exclude={"id"}).items():
            about = str(type(section).model_fields[key].description)
            lines += wrap(about, 98, initial_indent="## ", subsequent_indent="## ")
            value = chosen.get(title, {}).get(key)
            lines.append(
                f"# {key} = {as_toml(default)}" if value is None else f"{key} = {as_toml(value)}"
            )
    return "\n".join(lines) + "\n"
