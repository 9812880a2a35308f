"""Checks, the random baseline, symptoms, values against returns, and saliency."""

import io
import json
import os
import re
import sys
import time
import warnings
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from pages import Page

import pixelq
from pixelq import PixelqError
from pixelq.config.settings import LearningSettings
from pixelq.errors import NoBetterThanChance
from pixelq.learning import hardware
from pixelq.steps import Choice, Step
from pixelq.training import checks
from pixelq.training.chance import is_higher
from pixelq.training.seeds import Use, derived
from pixelq.training.symptoms import PAGE
from pixelq.training.trace import MOST_GUESSED, Trace
from pixelq.viewing.reporting import labels

ROOT = Path(__file__).parents[1]
MANY_CHECKS = {"saving__check_share": 5}


class Counted(toys.Cue):
    """Its class counts every copy's episodes, and that changes its rewards."""

    tally = SimpleNamespace(episodes=0)

    def reset(self, **options):
        self.tally.episodes += 1
        return super().reset(**options)

    def outcome(self, action):
        return float(action == self.cue) + Counted.tally.episodes % 3, True


@pytest.mark.parametrize("env", ["pixelcopter", "CartPole-v1", toys.Dice, Counted])
def test_checks_change_nothing_that_a_seed_trains(train, env):
    for share in (0, 5):
        Counted.tally.episodes = 0
        agent = train(env, 5000, saving__check_share=share, out=f"{share}")
        assert bool(pixelq.metrics(agent, checks=True)["steps"]) == bool(share)
    assert Path("0/latest.safetensors").read_bytes() == Path("5/latest.safetensors").read_bytes()


def test_checks_are_greedy_and_have_seeds_of_their_own(train):
    class Noting(toys.Cue):
        def reset(self, *, seed=None, options=None):
            if seed is not None:
                Path(f"seed-{seed}").touch()
            return super().reset(seed=seed)

    agent = train(Noting, 6000, exploration__start=1, exploration__end=1, **MANY_CHECKS)
    checks, training = (pd.DataFrame(pixelq.metrics(agent, checks=one)) for one in (True, False))
    last, seeds = checks.iloc[-1], [int(path.name[5:]) for path in Path().glob("seed-*")]
    assert (last.mean_return, last.discounted_return) == (1, 1)
    assert last.predicted_value == pytest.approx(1, abs=0.1)
    assert 0.3 < last.random_return < 0.7 > training.mean_return.iloc[-1]
    assert set(checks.steps) <= set(training.steps)
    assert {derived(0, Use.CHECKS, steps) for steps in checks.steps} <= set(seeds)
    assert derived(0, Use.EVALUATION) not in seeds


def test_resume_drops_the_checks_after_its_checkpoint(train):
    agent = train("toys:Cue-v0", 4000, out="run", **MANY_CHECKS)
    before = pixelq.metrics("run", checks=True)["steps"]
    with Path("run/checks.jsonl").open("a") as file:
        file.write('{"steps": 99999}\n{"steps": 9')
    pixelq.resume(agent, steps=4000)
    after = pixelq.metrics("run", checks=True)["steps"]
    assert after[: len(before)] == before
    assert 4000 < after[-1] < 9000


@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: time.sleep(99)], ids=["raises", "hangs"])
def test_a_game_that_fails_only_in_a_check_is_still_trained(train, monkeypatch, fault):
    class Fussy(toys.Cue):
        home = os.getpid()

        def observe(self):
            return self.cue if os.getpid() == self.home else fault()

    monkeypatch.setattr(checks, "HUNG_SECONDS", 0)
    with pytest.warns(UserWarning, match="without its checks"):
        agent = train(Fussy, env__stepping="serial", saving__check_share=0.04)
    assert pixelq.evaluate(agent).mean_return == 1


@pytest.mark.parametrize(("env", "checked"), [(toys.Cue, False), ("CartPole-v1", True)])
def test_a_game_that_may_exist_only_once_gets_no_checks(train, env, checked):
    agent = train(env, 2500, env__count=1, **MANY_CHECKS)
    assert bool(pixelq.metrics(agent, checks=True)["mean_return"]) == checked


def test_a_stuck_episode_does_not_take_the_place_of_all_checks(train):
    class Trap(toys.Toy):
        """Action 1 wins at once. Action 0 leads to where nothing ends."""

        observation_space = gymnasium.spaces.Discrete(2)

        def observe(self):
            return int(self.time > 0)

        def outcome(self, action):
            return (won := action == 1 and self.time == 1), won

    limits = {"env__episode_limit": 10**6, "env__training_limit": 3}
    found = pixelq.metrics(train(Trap, 8000, saving__check_share=0.5, **limits), checks=True)
    assert (found["mean_return"][-1], found["random_return"][-1]) == (1, None)


def test_metrics_are_the_files_columns_and_a_stranger_is_refused(train):
    agent = train(toys.Cue, out="run")
    rows = [*map(json.loads, Path("run/metrics.jsonl").read_text().splitlines())]
    assert pd.DataFrame(pixelq.metrics("run")).equals(pd.DataFrame(rows))
    assert pixelq.metrics(agent) == pixelq.metrics("run")
    for stranger, message in ((".", "not a run folder"), (pixelq.load("flappy"), "no run folder")):
        with pytest.raises(PixelqError, match=message):
            pixelq.metrics(stranger)


def test_random_play_is_uniform_over_the_allowed_actions(train, cli):
    agent = train(lambda: toys.Bandit([0, 3, 0]))
    result = pixelq.evaluate(agent)
    assert (result.mean_return, result.beats_random, result.symptoms) == (3, True, [])
    assert result.random_return == pytest.approx(1, abs=0.4)
    assert pixelq.evaluate(agent, baseline=False).random_return is None
    assert pixelq.evaluate(train(toys.Masked)).random_return > 0  # it asserts the masks itself
    assert re.search(r"random play +mean return -[45]", cli("eval", "flappy", "--max-steps", 99)[1])


def test_chance_is_seldom_taken_for_skill_or_skill_for_chance():
    random = np.random.default_rng(0)
    for ours, theirs in ((100, 100), (5, 100), (20, 5), (1, 1), (5, 1), (3, 3)):
        draws = random.normal(size=(400, 2, 100))
        assert np.mean([is_higher(a[:ours], b[:theirs]) is True for a, b in draws]) < 0.07
    for ours, theirs in ((100, 3), (8, 4), (5, 20)):
        wins = random.random((400, theirs)) < 0.3
        assert False not in [is_higher(np.ones(ours), one * 1.0) for one in wins]
    assert is_higher(np.array([5, 200, 30]), np.full(9, -5))
    assert is_higher(np.full(9, 0.1 + 0.2), np.full(9, 0.3)) is False


@pytest.mark.filterwarnings("ignore:the picture has not changed")
def test_a_game_that_never_pays_or_ends_is_told_even_with_no_time_to_compare(train):
    with pytest.warns(NoBetterThanChance, match="(?s)No reward ever came.*Episodes never end"):
        agent = train(Hopeless, 800, saving__check_share=0.04, env__episode_limit=10**6)
    result = pixelq.evaluate(agent, seconds=0.05)
    assert {"no-reward-ever-came", "episodes-never-end"} <= sections_of(result.symptoms)


class Hopeless(toys.Toy):
    """Nothing to see, to win or to end."""

    observation_space = gymnasium.spaces.Box(0, 255, (40, 40), np.uint8)

    def observe(self):
        return np.zeros((40, 40), np.uint8)

    def outcome(self, action):
        return 0, False


def sections_of(symptoms):
    return {symptom.rpartition("#")[2] for symptom in symptoms}


@pytest.mark.filterwarnings("ignore:the picture has not changed")
def test_a_run_no_better_than_chance_says_so_with_what_was_seen(train, cli):
    limits = {"env__episode_limit": 5, "network__past_actions": 0} | MANY_CHECKS
    with pytest.warns(NoBetterThanChance, match="No reward ever came"):
        result = pixelq.evaluate(agent := train(Hopeless, 1500, **limits))
    page = (ROOT / PAGE).read_text(encoding="utf-8")
    headings = {one.lower().replace(" ", "-") for one in re.findall(r"^## (.*)", page, re.M)}
    assert sections_of(result.symptoms) == headings - {"none-of-these", "how-it-is-judged"}
    assert "Episodes never end" in Page(pixelq.report(agent)).text

    words = "toys:Dice", "--steps", 1500, "--json"
    _, output, errors = cli("train", *words)
    assert json.loads(output)["beats_random"] is False
    assert errors.count("no better than random play") == 1
    assert sections_of(json.loads(output)["symptoms"]) <= {
        "too-few-steps",
        "one-action-is-always-chosen",
        "the-picture-hardly-changes",
    }


def test_a_run_that_learned_gets_no_warning(train):
    with warnings.catch_warnings(action="error", category=NoBetterThanChance):
        assert pixelq.evaluate(train(toys.Cue, saving__check_share=0.04)).beats_random


@given(
    st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1, max_size=5),
    st.sampled_from([0.5, 0.9]),
    st.integers(0, 99),
)
def test_returns_that_followed_match_a_naive_sum(episodes, discount, seed):
    random, expected = np.random.default_rng(seed), []
    actor = SimpleNamespace(choice=Choice(np.zeros((1, 1), int), None, None))
    trace = Trace(actor)

    def add(value, first, reward, terminated, truncated):
        actor.q_values = np.array([[[value - 1, value]]])
        outcome = (np.array([one]) for one in (first, reward, terminated, truncated))
        trace.add(np.array([0]), Step((np.zeros((1, 1)),), *outcome))

    for length, dies in episodes:
        values, rewards = random.normal(size=(2, length))
        for step in range(length):
            is_last = step == length - 1
            add(values[step], False, rewards[step], is_last and dies, is_last and not dies)
            later = [*rewards[step:-1], rewards[-1] if dies else 3 * values[-1]]
            if dies or discount ** (len(later) - 1) <= MOST_GUESSED:
                expected.append(
                    (3 * values[step], np.dot(later, discount ** np.arange(len(later))))
                )
        add(0, True, 0, False, False)
    found = trace.foresight(LearningSettings(rewards="raw"), discount, unit=3)
    assert np.transpose(found) == pytest.approx(np.reshape(expected, (-1, 2)))


class Patch(toys.Toy):
    """One patch tells the right action. Another, and the noise, tell nothing."""

    observation_space = gymnasium.spaces.Box(0, 255, (48, 64), np.uint8)
    TELLING = np.s_[8:16, 40:48]

    def observe(self):
        picture = self.np_random.integers(0, 90, (48, 64)).astype(np.uint8)
        picture[30:38, 8:16] = 255 * self.np_random.integers(2)
        picture[self.TELLING] = 255 * self.cue
        return picture

    def outcome(self, action):
        return float(action == self.cue), True


@pytest.mark.parametrize("kind", ["centred", "small"])
def test_saliency_finds_the_one_telling_patch(train, kind):
    agent, game = train(Patch, 4000, network__kind=kind, picture__size=[48, 64]), Patch()
    with pytest.raises(PixelqError, match="call act first"):
        agent.saliency()
    for seed in range(8):
        agent.reset()
        assert agent.act(game.reset(seed=seed)[0]) == game.cue
        heat = agent.saliency()
        assert (heat.shape, heat[Patch.TELLING].max()) == ((48, 64), 1)
        assert heat[Patch.TELLING].mean() > 4 * max(heat.mean(), heat[30:38, 8:16].mean())


def test_saliency_of_features_and_of_several_streams(train):
    class Row(Patch):
        observation_space = gymnasium.spaces.Box(-9, 9, (4,))

        def observe(self):
            return np.insert(self.np_random.random(3), 2, self.cue).astype(np.float32)

    agent = train(Row)
    agent.act(Row().reset(seed=0)[0])
    assert agent.saliency().argmax() == 2

    agent, observation = train(toys.Cockpit, 600, network__memory=True), toys.Cockpit().reset()[0]
    agent.act(observation)
    values, seen = agent.q_values, agent.preprocess(observation)
    shapes = {name: one.shape[-2:] for name, one in seen.items()}
    assert {name: one.shape for name, one in agent.saliency().items()} == shapes
    assert np.array_equal(agent.q_values, values)


@pytest.mark.parametrize(
    ("env", "settings"),
    [("flappy", {}), ("pixelcopter", {"network__dueling": False}), (toys.Cockpit, {})],
)
def test_a_frozen_network_gives_the_networks_values(train, env, settings):
    agent = train(env, 700, **settings)
    history = agent.actor(19).history
    for frames in history.frames:
        frames[:] = np.random.default_rng(0).integers(0, 2, frames.shape)
    inputs = history.inputs(history.slots())
    expected = hardware.predict(agent.network, inputs)[0]
    assert hardware.frozen(agent.network)(inputs)[0] == pytest.approx(expected, abs=1e-5)


@given(st.sets(st.lists(st.sampled_from("ab"), min_size=1, max_size=4).map(tuple), min_size=1))
def test_labels_tell_folders_apart_and_hide_what_they_share(endings):
    folders = [Path("/home/secret/work", *ending) for ending in endings]
    names = labels(folders)
    assert len(set(names)) == len(folders)
    assert all(one.as_posix().endswith(name) for one, name in zip(folders, names, strict=True))
    assert "secret" not in str(names)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "progress", "shown"),
    [
        (Terminal, None, True),
        (Terminal, False, False),
        (io.StringIO, None, False),
        (io.StringIO, True, True),
    ],
)
def test_progress_shows_where_someone_watches(train, monkeypatch, capsys, stream, progress, shown):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", errors := stream())
    train(toys.Cue, 2000, progress=progress, callback=lambda row: print("mine"))
    assert ("100%" in errors.getvalue()) == shown
    assert "mine" in capsys.readouterr().out


def test_the_lessons_update_and_its_three_failures(cli, capsys):
    lesson = (ROOT / "docs" / "lesson.md").read_text(encoding="utf-8")
    exec(re.search(r"(?s)```python\n(.*?)```", lesson)[1], {})
    assert capsys.readouterr().out in lesson
    results = []
    for command in re.findall(r"^pixelq (train CartPole.*)", lesson, re.M):
        words = command.replace("examples/", f"{ROOT}/examples/").split()
        results.append(json.loads(cli(*words, "--episodes", 20, "--json")[1]))
    assert [one["beats_random"] for one in results] == [True, False, False, False]
    assert max(pixelq.metrics(results[2]["run"])["mean_q"][1:]) > 10_000
