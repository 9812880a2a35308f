"""A game that a user named, as the rest of pixelq uses it: tried out, and opened in batches."""

import sys
import timeit
from functools import cached_property, partial
from math import inf
from typing import Any

from pixelq.config.settings import EnvSettings, PictureSettings
from pixelq.envs.actions import Actions
from pixelq.envs.copies import Recipe
from pixelq.envs.game import Game, blaming_the_environment, takes
from pixelq.envs.interface import Envs, Interface
from pixelq.envs.naming import Maker
from pixelq.envs.observation import refitted, streams_of
from pixelq.envs.outside import OutsideEnvs
from pixelq.envs.trial import Make, Trial, copies_get_along, try_out
from pixelq.envs.workers import why_it_cannot_move
from pixelq.errors import PixelqError
from pixelq.games import EPISODE_LIMIT
from pixelq.users_code import name_of

SLOW_STEP_SECONDS = 300e-6  # from here other processes repay their messages
MANY_COPIES = 16  # of a quicker game repay one process, by stepping while the network learns
USUAL_STEP_SECONDS, HANDLING_SECONDS = 100e-6, 100e-6  # the game's, and ours for each of its steps
ACTING_SECONDS, MOST_ASIDE = 200e-6, 4


class Source:
    """Any game. The built-in games and Atari override what they do in their own way."""

    evaluation_copies = 10
    works_alongside = True  # it may be stepping on other cores while the network learns
    has_lives = False
    has_its_own_pace = False  # its published scores are of a set number of frames for each action

    def __init__(self, maker: Maker, settings: EnvSettings, remove_background: bool) -> None:
        self.maker, self.settings = maker, settings
        self.named_arguments = maker.typed(settings.args)
        self.arguments: dict[str, Any] = dict(self.named_arguments)
        self._limit_argument = self.arguments.get("max_episode_steps")
        if not takes(maker.function, "max_episode_steps") or maker.spec:
            self.arguments.pop("max_episode_steps", None)
        if remove_background:
            self._remove_background()

    @property
    def name(self) -> str:
        return self.settings.id or name_of(self.maker.function)

    def _remove_background(self) -> None:
        raise PixelqError(
            "picture.remove_background works only on the built-in games; set it to false, "
            "and pass the environment's own option, if it has one, in env.args"
        )

    def making(self, interface: Interface | None = None, shown: bool = False) -> Make:
        """A function that makes one copy, and can be sent to another process."""
        arguments, pixels = self.arguments, self.settings.pixels
        if (shown or pixels) and self.maker.takes_render_mode:
            arguments = arguments | {"render_mode": "rgb_array"}
        return partial(_make, self.maker, arguments, pixels)

    @cached_property
    def trial(self) -> Trial:
        return try_out(self.making())

    def watch_for(self, steps: int, seconds: float = inf) -> None:
        """Make the trial a long one, for a new run."""
        self.trial = try_out(self.making(), steps, seconds)

    def interface(self, picture: PictureSettings) -> Interface:
        trial = self.trial
        streams = streams_of(
            trial.observation_space, trial.observations, picture, self.settings.codes
        )
        interface = Interface(streams=streams, actions=trial.actions, masked=trial.masked)
        with blaming_the_environment():  # before a run's folder is made
            interface.frames(trial.observations[0])
        return self.paced(interface)

    @property
    def action_repeat(self) -> int:
        return 1 if self.has_its_own_pace else self.settings.action_repeat

    def paced(self, interface: Interface) -> Interface:
        if self.action_repeat > 1 and interface.masked:
            raise PixelqError(
                "env.action_repeat must be 1 on a game with masks, which may forbid a held action"
            )
        return interface.model_copy(update={"action_repeat": self.action_repeat})

    def serving(self, agents: Interface) -> Interface:
        """An agent's interface, once it is seen to fit this game."""
        trial = self.trial
        if agents.actions.counts != trial.actions.counts:
            raise PixelqError(
                f"the agent has {agents.actions.summary}, "
                f"and this environment {trial.actions.summary}"
            )
        served = Interface(
            streams=tuple(
                refitted(stream, trial.observation_space, trial.observations)
                for stream in agents.streams
            ),
            actions=Actions(controls=trial.actions.controls, joint=agents.actions.joint),
            masked=trial.masked,
        )
        return self.paced(served)

    @property
    def frames_per_second(self) -> float:
        return self.trial.frames_per_second

    @property
    def episode_limit(self) -> int:
        """As set, or the game's own, or one that keeps an endless episode from hanging."""
        registered = getattr(self.maker.spec, "max_episode_steps", None)
        limits = (self.settings.episode_limit, self._limit_argument, registered)
        limit = next((one for one in limits if one and one > 0), 0) or self._own_limit()
        # One that a function wrapped around the game can only be shortened.
        return limit if self.maker.spec else min(limit, self.trial.own_limit or limit)

    def _own_limit(self) -> int:
        return self.trial.own_limit or EPISODE_LIMIT

    @property
    def may_exist_only_once(self) -> bool:
        """A game that is trained as one copy may not allow a second."""
        return self.settings.count == 1

    def steps_per_second(self, cores: int, count: int, timed: bool, repeat: int) -> float:
        """That its copies could make if nothing was learned: by the trial, or as is usual."""
        shared = self._held_seconds(repeat) / (count if self.trial.waits else min(cores, count))
        return 1 / ((shared if timed else repeat * USUAL_STEP_SECONDS) + HANDLING_SECONDS)

    def _held_seconds(self, repeat: int) -> float:
        """With `pixels`, most of a step is its rendering, which a held action needs only once."""
        return self.trial.step_seconds * (1 if self.settings.pixels else repeat)

    def open(
        self, interface: Interface, count: int, cores: int, limit: int = 0, shown: bool = False
    ) -> Envs:
        """`limit` cuts episodes sooner. Copies that are `shown` can `render`, and leave it to their
        caller to repeat an action, so that no frame is missed.
        """
        limit = min(limit or self.episode_limit, self.episode_limit)
        return self._open(interface, count, cores, limit, shown)

    @property
    def shares_nothing(self) -> bool:
        """Known only of Gymnasium's own. A user's copies may count or draw from the same thing."""
        layers = self.maker.spec, *getattr(self.maker.spec, "additional_wrappers", ())
        return all(str(getattr(one, "entry_point", "")).startswith("gymnasium.") for one in layers)

    @property
    def copies_aside(self) -> int:
        """As many as cost about what one call of the network does; 0 if there can be none."""
        if not self.shares_nothing:
            if self.may_exist_only_once or why_it_cannot_move(self.making()):
                return 0
            if not self._copies_get_along:
                return 1
        return min(
            max(round(ACTING_SECONDS / self._held_seconds(self.action_repeat)), 1), MOST_ASIDE
        )

    def open_aside(self, interface: Interface, count: int) -> Envs:
        """Copies that cannot affect any others."""
        if self.shares_nothing:
            return self.open(interface, count, cores=1)
        return OutsideEnvs(self._recipe(interface, self.episode_limit, False), count, processes=1)

    def _recipe(self, interface: Interface, limit: int, shown: bool) -> Recipe:
        repeat = 1 if shown else self.action_repeat
        return Recipe(self.making(interface, shown), interface, limit, self.trial.masked, repeat)

    def _open(self, interface: Interface, count: int, cores: int, limit: int, shown: bool) -> Envs:
        recipe = self._recipe(interface, limit, shown)
        if count > 1 and not self._copies_get_along:
            envs = OutsideEnvs(recipe, count, processes=count)
            envs.try_all_copies()
            return envs
        return OutsideEnvs(recipe, count, self._processes(recipe, count, cores, shown))

    @cached_property
    def _copies_get_along(self) -> bool:
        return copies_get_along(self.making(), self.trial)

    def _seconds_with_handling(self, recipe: Recipe) -> float:
        """Shrinking a window-sized picture can take as long as the game's own step."""
        handling = partial(recipe.interface.frames, self.trial.observations[0])
        with blaming_the_environment():
            ours = min(timeit.repeat(handling, number=1, repeat=3))
        return self._held_seconds(recipe.action_repeat) + ours

    def _processes(self, recipe: Recipe, count: int, cores: int, shown: bool) -> int:
        trial, stepping = self.trial, self.settings.stepping
        if shown:  # a pygame game would draw on the one display that the window needs
            apart = "pygame" in sys.modules or stepping == "parallel"
            return int(apart and not why_it_cannot_move(recipe))
        if stepping == "auto" and self._seconds_with_handling(recipe) <= SLOW_STEP_SECONDS:
            # A user's quick game stays here, where it can be debugged and share what it likes.
            pays = self.shares_nothing and count >= MANY_COPIES and cores > 1
            return int(pays and not why_it_cannot_move(recipe))
        if stepping == "auto":
            pays = cores > 1 or trial.waits
            stepping = "parallel" if pays and not why_it_cannot_move(recipe) else "serial"
        if stepping == "serial":
            return 0
        return count if trial.waits else min(count, cores)


def _make(maker: Maker, arguments: dict[str, Any], pixels: bool) -> Game:
    return Game(maker(arguments), pixels)
