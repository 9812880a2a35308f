"""The one place that tells the kinds of game apart."""

from pixelq.config.settings import EnvSettings
from pixelq.envs.atari import AtariSource
from pixelq.envs.builtin import BuiltinSource
from pixelq.envs.naming import EnvMaker, Maker, find, short_name
from pixelq.envs.source import Source
from pixelq.errors import PixelqError
from pixelq.games import GAME_IDS

GameOrMaker = str | EnvMaker


def id_of(env: GameOrMaker) -> str:
    """Empty for a class or a function."""
    if isinstance(env, str):
        return short_name(env)
    if not callable(env):
        raise PixelqError(
            f"env must be a name, or a class or a function that makes an environment, not a "
            f"{type(env).__name__} that is made already"
        )
    return ""


def is_same_game(one: str, other: str) -> bool:
    """With or without the module that registers it."""
    return one == other or (one.rpartition(":")[2] == other.rpartition(":")[2] and "-v" in one)


def maker_of(env: GameOrMaker) -> Maker:
    return find(id_of(env)) if isinstance(env, str) else Maker(env)


def source_of(env: GameOrMaker, settings: EnvSettings, remove_background: bool = False) -> Source:
    settings, maker = settings.model_copy(update={"id": id_of(env)}), maker_of(env)
    if settings.id in GAME_IDS:
        return BuiltinSource(maker, settings, remove_background)
    if str(getattr(maker.spec, "entry_point", "")).startswith("ale_py"):
        return AtariSource(maker, settings, remove_background)
    return Source(maker, settings, remove_background)


def stored_game(stored_id: str, named: GameOrMaker | None) -> GameOrMaker:
    """The game for a stored run or agent, which may not have code imported by itself."""
    if named is not None:
        return named
    if not stored_id:
        raise PixelqError(
            "this was trained on an environment made by a function: pass that as env= in Python, "
            "or name it as --env MODULE:NAME"
        )
    if ":" in stored_id:
        raise PixelqError(
            f"this was trained on {stored_id!r}, which imports code; if you trust that, "
            "name it yourself with --env (env= in Python)"
        )
    return stored_id
