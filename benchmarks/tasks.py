"""What the racers race to."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Task:
    env: str
    target: float  # a mean over fresh episodes
    episodes: int
    pixelq_steps: int  # the length of its schedules
    paces: dict  # each racer's seconds between evaluations, and seconds until it is given up
    counts_points: bool = False  # the target leaves out penalties
    env_args: dict = field(default_factory=dict)
    max_steps: int = 0  # of an episode in evaluation, where the game sets no limit


TASKS = {
    "flappy": Task(
        "flappy",
        target=62.26,
        episodes=100,
        pixelq_steps=200_000,
        paces={"pixelq": (0.5, 60), "dqn": (4, 300)},
    ),
    "lunar": Task(
        "LunarLander-v3",
        target=200,
        episodes=30,
        pixelq_steps=100_000,
        paces={"pixelq": (0.5, 60), "dqn": (1, 200), "ppo": (1, 200)},
    ),
    "snake": Task(
        "examples.snake:Snake",
        target=10,
        episodes=50,
        pixelq_steps=30_000,
        paces={"pixelq": (0.5, 60), "dqn": (1, 200), "ppo": (1, 200)},
        counts_points=True,
        max_steps=500,
    ),
    "pong": Task(
        "ALE/Pong-v5",
        target=19,
        episodes=10,
        pixelq_steps=400_000,
        paces={"pixelq": (10, 600), "dqn": (30, 900)},
        env_args={"repeat_action_probability": 0},
        max_steps=5000,  # two greedy players can rally for ever
    ),
}
