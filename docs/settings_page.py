"""The settings reference, from their declarations."""

from typing import Any

from pixelq.config.reference import as_toml, sections
from pixelq.config.sources import preset_path, read_toml

KINDS = ("endless", "outside", "features", "atari")
PAGE_HEAD = """\
# Settings

<!-- Written by `make docs` from the declarations in src/pixelq/config/settings.py. -->

Each layer overrides those before it:

1. The defaults below.
2. What `fast` changes for the kind of environment, in the last column: `endless` for the built-in
   games, `outside` for other pictures, `features`, or `atari`.
3. With `--from`, that agent's `picture` and `network`; rewards `sign` with bins, else `scaled`.
4. `--preset NAME`.
5. `--config FILE.toml`. `pixelq presets NAME > my.toml` writes one to edit.
6. `--set KEY=VALUE`, such as `--set learning.rate=1e-3`.
7. `--seed`, `--steps` and the other options.

A file is UTF-8 TOML of up to a million characters. A count may be written `50_000` or `5e4`, and a
word in any case. `seed` stands outside the groups, and decides the initial weights, the training
episodes and all exploration.
"""


def reference_page() -> str:
    layers = {name: read_toml(preset_path(name)) for name in KINDS}
    lines = [PAGE_HEAD]
    for title, section in sections():
        lines += [
            f"## `{title}`",
            "",
            "| Key | Default | Values | Meaning | By kind |",
            "|---" * 5 + "|",
        ]
        schema = section.model_json_schema()["properties"]
        for key, default in section.model_dump(mode="json").items():
            changes = ", ".join(
                f"{name} `{as_toml(layer[title][key])}`"
                for name, layer in layers.items()
                if key in layer.get(title, {})
            )
            cells = (
                f"`{key}`",
                f"`{as_toml(default)}`",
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
    if "exclusiveMaximum" in schema:
        return f"{lowest} to under {schema['exclusiveMaximum']:g}"
    return f"{lowest} to {schema['maximum']:g}" if "maximum" in schema else f"from {lowest}"
