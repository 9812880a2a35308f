"""A game of your own, trained through the Python API: python examples/catch.py"""

import gymnasium
import numpy as np

import pixelq


class Catch(gymnasium.Env):
    """A ball falls down a 40x40 screen. Catching it with the paddle pays 1, missing it -1."""

    observation_space = gymnasium.spaces.Box(0, 255, (40, 40, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(3, start=-1)  # left, stay, right

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.ball_x, self.ball_y, self.paddle_x = int(self.np_random.integers(10)), 0, 4
        return self.picture(), {}

    def step(self, action):
        self.paddle_x = min(max(self.paddle_x + action, 0), 9)
        self.ball_y += 1
        landed = self.ball_y == 9
        reward = (1 if self.ball_x == self.paddle_x else -1) if landed else 0
        return self.picture(), reward, landed, False, {}

    def picture(self):
        cells = np.zeros((10, 10, 3), np.uint8)
        cells[9, self.paddle_x] = (80, 160, 255)
        cells[self.ball_y, self.ball_x] = (255, 220, 60)
        return cells.repeat(4, axis=0).repeat(4, axis=1)


def main(out=None):
    agent = pixelq.train(Catch, steps=40_000, out=out)
    evaluation = pixelq.evaluate(agent)
    print(evaluation)
    return evaluation


if __name__ == "__main__":
    main()
