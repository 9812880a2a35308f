"""Games as a pygame tutorial has them: a whole window, and a few pixels' movement in each frame."""

import math
import random

import pygame

WINDOW = pygame.Rect(0, 0, 640, 480)
NIGHT, BLUE, RED, GOLD = (25, 25, 35), (60, 140, 255), (230, 40, 40), (250, 210, 0)
MOVES = {"stay": (0, 0), "up": (0, -1), "right": (1, 0), "down": (0, 1), "left": (-1, 0)}


def anywhere(side):
    return pygame.FRect(
        random.randrange(WINDOW.w - side), random.randrange(WINDOW.h - side), side, side
    )


class Arcade:
    """A prize pays 1. Touching a foe costs 1 and ends the game."""

    fps = 60

    def __init__(self):
        self.screen = pygame.Surface(WINDOW.size)

    def reset(self):
        self.frame = self.score = 0
        self.player, self.foes, self.prizes = pygame.FRect(self.start), [], []
        self.set_up()

    def set_up(self):
        pass

    def step(self, action):
        across, down = MOVES.get(self.actions[action], (0, 0))
        self.player.move_ip(across * self.speed, down * self.speed)
        self.player.clamp_ip(WINDOW)
        self.frame += 1
        won = self.advance(self.actions[action])
        self.score += won
        return (won - 1, True) if self.is_lost() else (won, False)

    def is_lost(self):
        return self.player.collidelist(self.foes) >= 0

    def draw(self):
        self.screen.fill(NIGHT)
        for prize in self.prizes:
            pygame.draw.ellipse(self.screen, GOLD, prize)
        for foe in self.foes:
            pygame.draw.rect(self.screen, RED, foe)
        pygame.draw.rect(self.screen, BLUE, self.player)
        return self.screen


class Coins(Arcade):
    """Walk to one coin after another, while a foe bounces about."""

    actions, speed, start = ("up", "right", "down", "left"), 4, (300, 220, 36, 36)

    def set_up(self):
        self.foes, self.prizes = [pygame.FRect(20, 20, 40, 40)], [anywhere(26)]
        self.velocity = pygame.Vector2(2.3, 1.7)

    def advance(self, action):
        foe = self.foes[0]
        foe.move_ip(self.velocity)
        self.velocity.x *= 1 if foe.left > 0 and foe.right < WINDOW.w else -1
        self.velocity.y *= 1 if foe.top > 0 and foe.bottom < WINDOW.h else -1
        if won := self.player.colliderect(self.prizes[0]):
            self.prizes = [anywhere(26)]
        return int(won)


class Shooter(Arcade):
    """Shoot each foe before it lands."""

    actions, speed, start = ("stay", "left", "right", "fire"), 5, (300, 430, 44, 34)

    def set_up(self):
        self.loaded_at = 0

    def advance(self, action):
        if action == "fire" and self.frame >= self.loaded_at:
            self.prizes.append(pygame.FRect(self.player.centerx - 4, 415, 8, 18))
            self.loaded_at = self.frame + 20
        if self.frame % 75 == 1:
            self.foes.append(pygame.FRect(random.randrange(600), -30, 40, 30))
        won = 0
        for shot in [*self.prizes]:
            shot.y -= 9
            if (hit := shot.collidelist(self.foes)) >= 0:
                won += 1
                del self.foes[hit]
            if hit >= 0 or shot.bottom < 0:
                self.prizes.remove(shot)
        for foe in self.foes:
            foe.y += 2
        return won

    def is_lost(self):
        return super().is_lost() or any(foe.bottom > WINDOW.h for foe in self.foes)


class Crossing(Arcade):
    """Reach the top, over four lanes of traffic."""

    actions, speed, start = ("stay", "up", "down"), 3, (305, 445, 30, 30)

    def set_up(self):
        self.foes = [
            pygame.FRect(random.randrange(720), y, 80, 40)
            for y in range(60, 360, 80)
            for _ in range(2)
        ]
        self.speeds = {foe.y: random.choice((-1, 1)) * random.uniform(2, 4) for foe in self.foes}

    def advance(self, action):
        for car in self.foes:
            car.right = (car.right + self.speeds[car.y]) % 720
        if won := self.player.top == 0:
            self.player.update(self.start)
        return int(won)


class Meteors(Arcade):
    """Keep away from rocks that fly at the player. The score is the seconds survived."""

    actions, speed, start = tuple(MOVES), 4, (305, 225, 30, 30)

    def set_up(self):
        self.velocities = []

    def advance(self, action):
        if self.frame % 40 == 1:
            angle, rock = random.uniform(0, math.tau), pygame.FRect(0, 0, 40, 40)
            rock.center = WINDOW.center + 420 * pygame.Vector2(math.cos(angle), math.sin(angle))
            aim = pygame.Vector2(self.player.center) - rock.center
            self.foes = [*self.foes[-6:], rock]
            self.velocities = [*self.velocities[-6:], 3 * aim.normalize()]
        for rock, velocity in zip(self.foes, self.velocities, strict=True):
            rock.move_ip(velocity)
        self.score = self.frame / self.fps
        return 0


class Bricks(Arcade):
    """Keep the ball in play until it has broken the wall."""

    actions, speed, start = ("stay", "left", "right"), 7, (270, 455, 100, 15)

    def set_up(self):
        self.foes = [
            pygame.FRect(x + 2, y, 76, 22) for x in range(0, 640, 80) for y in range(50, 150, 26)
        ]
        self.prizes = [pygame.FRect(random.uniform(100, 520), 170, 18, 18)]
        self.velocity = pygame.Vector2(random.uniform(-3, 3), 3)

    def advance(self, action):
        ball, velocity = self.prizes[0], self.velocity
        ball.move_ip(velocity)
        if ball.left < 0 or ball.right > WINDOW.w:
            velocity.x = math.copysign(velocity.x, WINDOW.centerx - ball.x)
        if ball.top < 0:
            velocity.y = 3
        if ball.colliderect(self.player):
            velocity.update((ball.centerx - self.player.centerx) / 14, -3)
        if (hit := ball.collidelist(self.foes)) >= 0:
            del self.foes[hit]
            velocity.y *= -1
        return int(hit >= 0)

    def is_lost(self):
        return self.prizes[0].top > WINDOW.h
