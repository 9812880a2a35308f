"""Snake, with no Gymnasium in it. In this folder:

pixelq train snake:Snake --seconds 60
pixelq watch runs/Snake-1 --env snake:Snake
pixelq play snake:Snake --ghost runs/Snake-1
"""

import random

import pygame

SIZE, CELL = 8, 12
MOVES = [(0, -1), (1, 0), (0, 1), (-1, 0)]
BACKGROUND, BODY, HEAD, APPLE = (20, 20, 30), (40, 160, 70), (150, 240, 120), (230, 50, 50)


class Snake:
    """An apple pays 1. Running into a wall or into itself costs 1 and ends the game."""

    actions = ("up", "right", "down", "left")
    fps = 6

    def __init__(self):
        self.screen = pygame.Surface((SIZE * CELL, SIZE * CELL))

    def reset(self):
        self.body = [(3, 4), (2, 4), (1, 4)]  # the head first
        self.direction, self.score = 1, 0
        self.place_apple()

    def place_apple(self):
        free = [(x, y) for x in range(SIZE) for y in range(SIZE) if (x, y) not in self.body]
        self.apple = random.choice(free) if free else None

    def step(self, action):
        if action != (self.direction + 2) % 4:  # it cannot turn back
            self.direction = action
        (x, y), (dx, dy) = self.body[0], MOVES[self.direction]
        head = x + dx, y + dy
        if not (0 <= head[0] < SIZE and 0 <= head[1] < SIZE) or head in self.body[:-1]:
            return -1, True
        self.body.insert(0, head)
        if head != self.apple:
            self.body.pop()
            return 0, False
        self.score += 1
        self.place_apple()
        return 1, self.apple is None

    def draw(self):
        self.screen.fill(BACKGROUND)
        for cell in self.body[1:]:
            self.fill(cell, BODY)
        self.fill(self.body[0], HEAD)
        if self.apple:
            self.fill(self.apple, APPLE)
        return self.screen

    def fill(self, cell, colour):
        pygame.draw.rect(self.screen, colour, (cell[0] * CELL, cell[1] * CELL, CELL, CELL))
