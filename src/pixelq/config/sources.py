"""Reads settings from presets, files and KEY=VALUE pairs, and lays them over each other."""

import tomllib
from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from pixelq.errors import PixelqError, unknown
from pixelq.files import StrPath, cannot

Layer = dict[str, Any]
PRESETS = Path(__file__).parent / "presets"
LARGEST_FILE = 1_000_000
TEXTBOOK, FAST = "dqn", "fast"
BUDGETS = ("steps", "seconds", "episodes")


def preset_path(name: str) -> Path:
    if name.lower() not in preset_names():
        raise unknown("preset", name, preset_names())
    return PRESETS / f"{name.lower()}.toml"


def read_preset(name: str) -> tuple[str, Layer]:
    """Which of `dqn` and `fast` it is laid over, and what it changes there."""
    values = read_toml(preset_path(name))
    return (FAST, {}) if name.lower() == FAST else (values.pop("preset", TEXTBOOK), values)


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def read_toml(path: StrPath) -> Layer:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(LARGEST_FILE + 1)
        if len(text) > LARGEST_FILE:
            raise PixelqError(f"{path} is over the limit of {LARGEST_FILE:,} characters")
        return tomllib.loads(text)
    except OSError as error:
        raise cannot("read", path, error) from error
    except UnicodeDecodeError as error:
        raise PixelqError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = '; write values as in true, 0.5 and "word"' if "Invalid value" in str(error) else ""
        raise PixelqError(f"{path} is not valid TOML: {error}{hint}") from error


def read_pairs(pairs: Iterable[str]) -> Layer:
    """KEY=VALUE, where a value that is not TOML is a word."""
    layer = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not (key and equals):
            raise PixelqError(f"expected KEY=VALUE, got {pair!r}")
        try:
            toml = text.lower() if text.lower() in ("true", "false") else text
            layer[key] = tomllib.loads(f"value = {toml}")["value"]
        except tomllib.TOMLDecodeError:
            layer[key] = text
    return layer


def combine(*layers: Mapping[str, Any]) -> Layer:
    """Later layers win. Keys may be dotted. A layer's budget replaces those of other kinds."""
    combined: Layer = {}
    for layer in map(_nested, layers):
        budget = layer.get("budget")
        if isinstance(budget, dict) and any(budget.get(kind) for kind in BUDGETS):
            layer["budget"] = dict.fromkeys(BUDGETS, 0) | budget
        combined = _merged(combined, layer)
    return combined


def dotted(layer: Mapping[str, Any]) -> Layer:
    """The layer with no tables in it."""
    flat: Layer = {}
    for key, value in layer.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{inner}": leaf for inner, leaf in dotted(value).items()}
        else:
            flat[key] = value
    return flat


def _nested(layer: Mapping[str, Any]) -> Layer:
    nested: Layer = {}
    for key, value in layer.items():
        leaf = _nested(value) if isinstance(value, Mapping) else value
        branch = reduce(lambda inner, name: {name: inner}, reversed(str(key).split(".")), leaf)
        nested = _merged(nested, branch)
    return nested


def _merged(under: Layer, over: Layer) -> Layer:
    return under | {
        key: _merged(under[key], value)
        if isinstance(value, dict) and isinstance(under.get(key), dict)
        else value
        for key, value in over.items()
    }
