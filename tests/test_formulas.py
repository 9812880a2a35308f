import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from pixelq.config.settings import ExplorationSettings, LearningSettings, Settings, TargetSettings
from pixelq.config.sources import preset_path, read_toml
from pixelq.learning import objective
from pixelq.learning.actor import Explorer
from pixelq.learning.exploration import EpsilonGreedy, epsilon_at, minima_passed
from pixelq.learning.head import Head
from pixelq.learning.optimiser import Optimiser
from pixelq.replay.rewards import learning_rewards
from pixelq.training.clock import Clock, Counters, target_interval
from pixelq.training.episodes import Episode, RecentEpisodes
from pixelq.training.scores import summarise

PAPER = Settings.checked(read_toml(preset_path("chuchro-gupta"))).exploration
LIN = Settings.checked(read_toml(preset_path("yenchenlin")))


# Worked out with bc: e(x * l(0.9998)) * (1 + c(2 * pi * x * 7 / 20000)) / 2
@pytest.mark.parametrize(
    ("episode", "epsilon"),
    [(0, 1), (1000, 0.168743), (5000, 0.183921), (10_000, 0), (20_000, 0.0183083)],
)
def test_the_papers_sinusoid(episode, epsilon):
    assert epsilon_at(PAPER, episode) == approx(epsilon, abs=1e-6)


def test_the_papers_sinusoid_has_seven_minima():
    passed = [minima_passed(PAPER, episode) for episode in range(20_001)]
    saves = np.flatnonzero(np.diff(passed)) + 1
    assert saves.tolist() == [1429, 4286, 7143, 10_000, 12_858, 15_715, 18_572]


def test_exponential_decay_stops_at_its_floor():
    settings = ExplorationSettings(schedule="exponential", start=0.8, decay=0.5, end=0.06)
    assert [epsilon_at(settings, x) for x in range(5)] == approx([0.8, 0.4, 0.2, 0.1, 0.06])


@pytest.mark.parametrize(
    ("steps", "epsilon"), [(9999, 1), (10_000, 0.1), (1_510_000, 0.05005), (3_010_000, 0.0001)]
)
def test_lins_epsilon_falls_after_the_warm_up(steps, epsilon):
    assert Clock(LIN, Counters(steps=steps)).epsilon == approx(epsilon)


@pytest.mark.parametrize(("unit", "length"), [("percent", 100), ("steps", 500), ("episodes", 50)])
def test_each_epoch_starts_the_schedules_again(unit, length):
    settings = Settings.checked(
        {
            "budget": {"steps": 1000, "epochs": 2},
            "replay": {"warmup": 0},
            "learning": {"rate": 0.01, "final_rate": 0},
            "exploration": {"unit": unit, "length": length, "start": 1, "end": 0},
        }
    )
    clock, seen = Clock(settings, Counters()), []
    for _ in range(3):
        clock.advance(steps=250, episodes=25)
        seen += [clock.epsilon, clock.rate]
    assert seen == approx([0.5, 0.005, 1, 0.01, 0.5, 0.005])


@pytest.mark.parametrize(
    ("mean_return", "steps"), [(-5, 6000), (0, 9750), (62.26, 56_445), (-50, 1)]
)
def test_the_dynamic_target_interval(mean_return, steps):
    settings = TargetSettings(update="dynamic", interval=9000)
    assert target_interval(settings, mean_return) == approx(steps)
    assert target_interval(TargetSettings(interval=9000), mean_return) == 9000


def masked(q_values, masks):
    return objective.masked(q_values[:, None, None], masks).flatten(1)


def test_plain_double_and_masked_targets():
    target = torch.tensor([[1.0, 5.0, 3.0]] * 2)
    online = torch.tensor([[9.0, 0.0, 4.0]] * 2)
    returns, discounts = torch.tensor([2.0, 2.0]), torch.tensor([0.5, 0.0])
    masks = torch.tensor([[False, False, True]] * 2)

    def batch(masks):
        def find(network, later):
            return masked(online if network == "online" else target, masks)

        return objective.Values(None, returns, discounts, find)

    assert objective.dqn_targets(batch(None)).tolist() == [4.5, 2]
    assert objective.double_targets(batch(None)).tolist() == [2.5, 2]
    assert objective.double_targets(batch(masks)).tolist() == [3.5, 2]


@pytest.mark.parametrize(("kind", "expected"), [("l2", [0.25, 9]), ("huber", [0.125, 2.5])])
def test_losses(kind, expected):
    assert (
        getattr(objective, f"{kind}_loss")(torch.tensor([1.5, -2.0]), torch.ones(2)).tolist()
        == expected
    )


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("raw", [0, 2, -5, -4]), ("sign", [0, 1, -1, -1]), ("lin", [0.1, 1, -1, -1])],
)
def test_learning_rewards(kind, expected):
    rewards, dead = np.array([0.0, 2, -5, -4]), np.array([False, False, True, True])
    assert learning_rewards(kind, rewards, dead).tolist() == expected


def test_random_actions_are_uniform_over_those_allowed_and_held_by_the_stated_law():
    explorer = Explorer(EpsilonGreedy(), np.full(20_000, 3), seed=0)
    q_values, first = np.tile(np.float32([0, -np.inf, 0, 1]), (20_000, 1)), np.zeros(20_000, bool)
    explorer.follow(0, epsilon=1.0, warming_up=False)
    actions = explorer.choose(q_values, first)
    assert np.bincount(actions) / 20_000 == approx([1 / 3, 0, 1 / 3, 1 / 3], abs=0.01)
    explorer.follow(0, epsilon=0.0, warming_up=False)
    held = [(explorer.choose(q_values, first) != 3).mean() * 1.5 for _ in range(3)]
    assert explorer.take_random_share() == approx((1 + 1 / 2 + 1 / 3) / 4, abs=0.01)
    assert held == approx([1 / 2, 1 / 3, 0], abs=0.02)


def descend(optimiser, gradient_of, steps, weight_decay=0.0):
    weights = torch.linspace(-1, 1, 24)
    settings = LearningSettings(optimiser=optimiser, weight_decay=weight_decay)
    ours = Optimiser(weights, [weights.view(4, 6)], settings, torch.float32)
    for count in range(1, steps + 1):
        ours.prepare(0.02 * (1 - count / steps))
        ours.step([gradient_of(weights.view(4, 6))])
        ours.adapt()
    return weights.view(4, 6)


def test_settling_and_the_narrow_boost_scale_the_step_as_stated():
    weights = torch.ones(48 + 6)
    parameters = [weights[:48].view(1, 4, 4, 3), weights[48:].view(2, 3)]
    settings = LearningSettings(optimiser="adam", weight_decay=0.5, settle=4, narrow_boost=True)
    ours = Optimiser(weights, parameters, settings, torch.float32)
    for _ in range(16):
        before = weights.clone()
        ours.prepare(0.01)
        ours.step([*map(torch.ones_like, parameters)])  # a steady gradient gives steps of 1
    halved = before * (1 - 0.005 * 0.25) - 0.005 * torch.tensor([4.0] * 48 + [1.0] * 6)
    torch.testing.assert_close(weights, halved)


def test_adam_matches_torchs():
    weights = torch.linspace(-1, 1, 24).view(4, 6)
    theirs = torch.optim.AdamW([weights], weight_decay=0.3)
    for count in range(1, 51):
        weights.grad = (3 * weights).cos()
        theirs.param_groups[0]["lr"] = 0.02 * (1 - count / 50)
        theirs.step()
    torch.testing.assert_close(descend("adam", lambda w: (3 * w).cos(), 50, 0.3), weights)


def test_soap_solves_a_tilted_valley_that_stalls_adam():
    tilt = torch.linalg.qr(torch.randn(6, 6, generator=torch.Generator().manual_seed(0)))[0]
    curvature = tilt * torch.logspace(0, -3, 6) @ tilt.T
    adam, soap = (descend(kind, lambda w: w @ curvature, 400).norm() for kind in ("adam", "soap"))
    assert soap < adam / 10


@given(st.integers(0, 1000))
def test_no_step_of_soap_is_huge_however_sparse_the_gradients(seed):
    random, weights = torch.Generator().manual_seed(seed), torch.zeros(24)
    ours = Optimiser(
        weights, [weights.view(4, 6)], LearningSettings(optimiser="soap"), torch.float32
    )
    for _ in range(12):
        before, gradient = weights.clone(), torch.randn(4, 6, generator=random)
        ours.prepare(1)
        ours.step([gradient * (gradient > 0.5)])
        ours.adapt()
        assert (weights - before).abs().max() < 3


def test_best_mean_return_is_over_100_consecutive_episodes():
    recent, returns = RecentEpisodes(), [500] + [0] * 99 + [10] * 100 + [0] * 50
    for count, total in enumerate(returns, 1):
        recent.add(Episode(0, total, total, False))
        assert (recent.best_mean_return is None) == (count < 100)
    assert (recent.best_mean_return, recent.mean_return) == (10, 5)


def test_evaluation_statistics():
    scores = [(2, False), (4, False), (4, False), (10, True)]
    result = summarise([Episode(0, s - 5 * (not capped), s, capped) for s, capped in scores])
    assert (result.mean_score, result.median_score, result.mean_return) == (5, 4, 1.25)
    assert (result.episodes, result.capped, result.score_per_death) == (4, 1, approx(20 / 3))
    assert result.score_interval == approx((5 - 5.512, 5 + 5.512), abs=1e-3)  # 3.182 * sqrt(3)


@given(st.integers(21, 1024), st.floats(-1000, 1000))
def test_a_targets_chances_have_the_target_as_their_mean(bins, target):
    head = Head(1, 2, dueling=False, bins=bins)
    chances = head.chances(torch.tensor([target]))
    assert chances.min() >= -1e-7
    assert chances.sum().item() == approx(1, abs=1e-4)
    mean = head.values(chances.clamp(min=0).log()).item()
    assert mean == approx(np.clip(target, -100, 100), rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("actions", [1, 3, 40])
def test_a_dueling_head_adds_each_parts_value_to_its_centred_advantages(actions):
    head, features = Head(4, actions, dueling=True, bins=0, rows=2), torch.randn(5, 4)
    value, advantages = (features @ head.weight.T + head.bias).view(10, -1).split([1, actions], 1)
    torch.testing.assert_close(head(features), value + advantages - advantages.mean(1, True))


def test_gaps_are_to_the_best_allowed_action_and_at_most_one():
    q_values, taken = torch.tensor([[0.5, 0.25, 3]] * 3), torch.tensor([1, 1, 2])
    masks = torch.tensor([[True, True, False], [True] * 3, [True] * 3])
    batch = objective.Values(taken, None, None, lambda *_: masked(q_values, masks))
    assert objective.action_gaps(batch).tolist() == [0.25, 1, 0]


@given(st.lists(st.floats(-3, 3), min_size=1, max_size=5), st.floats(0, 0.8))
def test_values_that_were_learned_with_a_gap_are_given_without_it(values, share):
    true = learned = torch.tensor(values).expand(len(values), -1)
    for _ in range(100):
        batch = objective.Values(torch.arange(len(values)), None, None, lambda *_, q=learned: q)
        learned = true - share * objective.action_gaps(batch)
    torch.testing.assert_close(objective.without_gap(learned, share), true)
