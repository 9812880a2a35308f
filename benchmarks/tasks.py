"""What the racers race to."""

from dataclasses import dataclass, field

from pixelq.config.settings import EnvSettings
from pixelq.envs.sources import source_of


@dataclass(frozen=True)
class Task:
    env: str
    target: float  # a mean return over fresh episodes
    episodes: int
    seeds: int
    pixelq_steps: int  # the length of its schedules
    paces: dict  # each racer's seconds between evaluations, and seconds until it is given up
    env_args: dict = field(default_factory=dict)
    max_steps: int = 0

    def open(self, picture, count, limit):
        settings = EnvSettings(args=self.env_args, episode_limit=limit)
        source = source_of(self.env, settings)
        interface = source.interface(picture)
        return source.open(interface, count, cores=2), interface.actions.choices[0]


TASKS = {
    "flappy": Task(
        "flappy",
        target=62.26,
        episodes=100,
        seeds=5,
        pixelq_steps=200_000,
        paces={"pixelq": (0.5, 60), "sb3-tuned": (2.5, 400), "sb3-zoo": (30, 120)},
    ),
    "pong": Task(
        "ALE/Pong-v5",
        target=19,
        episodes=10,
        seeds=3,
        pixelq_steps=320_000,
        paces={"pixelq": (10, 300), "sb3-tuned": (30, 300)},
        env_args={"repeat_action_probability": 0},
        max_steps=5000,  # two greedy players can rally for ever
    ),
}
