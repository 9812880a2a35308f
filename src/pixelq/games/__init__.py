"""Flappy Bird and Pixelcopter: rules, artwork and Gymnasium environments."""

import gymnasium

EPISODE_LIMIT = 10_000
GAME_IDS = {"flappy": "pixelq/FlappyBird-v0", "pixelcopter": "pixelq/Pixelcopter-v0"}
# The best mean returns of Chuchro and Gupta.
PUBLISHED_RETURNS = {"flappy": 62.26, "pixelcopter": 16.89}


def register_games() -> None:
    for game, env_id in GAME_IDS.items():
        gymnasium.register(
            env_id,
            entry_point="pixelq.games.gym:GameEnv",
            vector_entry_point="pixelq.games.gym:GameVectorEnv",
            max_episode_steps=EPISODE_LIMIT,
            kwargs={"game": game},
        )
