"""Default settings give the right result, and say what they did."""

import json
import os
import random
import signal
import subprocess
import sys
import textwrap
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import gymnasium
import numpy as np
import pytest
import torch
import toys
from gymnasium.spaces import Box, Discrete
from pages import Page
from pytest import approx
from test_resume import left_behind, press_ctrl_c, wait_for

import pixelq
from pixelq import PixelqError
from pixelq.envs.naming import Maker
from pixelq.runs.folder import RunFolder
from pixelq.training import evaluation, machine
from pixelq.training.plan import make_plan

if TYPE_CHECKING:
    from torch import Tensor as Unseen


def rows(run="run"):
    return list(RunFolder(Path(run)).metrics())


@pytest.mark.parametrize("library", ["random", "numpy", "torch"])
def test_each_copy_has_its_own_stream_of_the_global_generators(train, library):
    def states():
        return random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()

    np.random.normal()  # leaves a spare number in the generator
    before, dice = states(), partial(toys.Dice, library)
    agents = [train(dice, 700, env__count=3, env__stepping=way) for way in ("serial", "parallel")]
    serial, parallel = (pixelq.evaluate(agent, episodes=30).returns for agent in agents)
    assert len(set(serial)) == 30
    assert serial == parallel != pixelq.evaluate(agents[0], episodes=30, seed=1).returns
    assert agents[0].network.head.weight.equal(agents[1].network.head.weight)
    assert states() == before


def test_a_generator_in_the_games_module_is_not_cloned_into_each_process(train):
    agent = train(partial(toys.Dice, "module", pause=0.002), 20, env__count=2)
    assert len(set(pixelq.evaluate(agent, episodes=10).returns)) == 10


def answers(agent):
    return [agent.act(question) for question in range(3)]


@pytest.mark.parametrize(("seed", "penalty"), [(0, -1000), (1, -1000), (2, 1000)])
def test_a_rare_huge_reward_that_nothing_causes_does_not_stop_learning(train, seed, penalty):
    assert answers(train(partial(toys.Quiz, 0.001, penalty), 12_000, seed=seed)) == [0, 1, 2]


class Gamble(toys.Toy):
    def __init__(self, pay, paid):
        self.pay, self.paid = pay, paid

    def outcome(self, action):
        if action:
            self.paid.append(self.pay - 1000 * (self.np_random.random() < 0.004))
        return (self.paid[-1] if action else 1), True


@pytest.mark.parametrize(("pay", "best"), [(2, 0), (9, 1)])
def test_a_rare_huge_penalty_of_one_action_counts_for_its_mean(train, pay, best):
    paid = []  # a gamble that is given up early is tried too seldom for its mean to be pay - 4
    game = partial(Gamble, pay, paid)
    agent = train(game, 16_000, replay__capacity=50_000, env__stepping="serial")
    assert agent.act(0) == best
    assert agent.q_values.tolist() == approx([1, sum(paid) / len(paid)], abs=1)


def test_a_rare_huge_penalty_of_one_situation_is_avoided_only_there(train):
    class Trap(toys.Quiz):
        def risk(self, action):
            return 0.02 * (self.question == action == 2)

    first, second, third = answers(train(Trap, 20_000))
    assert (first, second, third != 2) == (0, 1, True)


SAME_GREY = [(255, 0, 0), (0, 130, 0), (60, 50, 255)]


class Colours(toys.Quiz):
    observation_space = Box(0, 255, (40, 40, 3), np.uint8)

    def __init__(self, colours=SAME_GREY, patch=np.s_[:, :], sky=0):
        super().__init__()
        self.colours, self.patch, self.sky = colours, patch, sky

    def observe(self):
        picture = np.full((40, 40, 3), self.sky, np.uint8)
        picture[self.patch] = self.colours[super().observe()]
        return picture


def test_things_that_differ_only_in_hue_are_told_apart(train):
    agent = train(Colours, 5000)
    assert pixelq.evaluate(agent, episodes=10).mean_return == 10


@pytest.mark.parametrize(
    ("game", "planes"),
    [
        (partial(Colours, patch=np.s_[5:7, 30:32]), 3),
        (partial(Colours, [(255, 0, 0), (76, 76, 76), (255,) * 3], np.s_[9:12, 9:12], sky=76), 3),
        (partial(Colours, [(255, 0, 0), (0, 255, 0), (0, 0, 255)]), 1),
        (partial(Colours, [(255, 0, 0), (0, 255, 0), (0, 0, 255)], np.s_[5:9, 5:9]), 3),
        (partial(Colours, [(90,) * 3, (160,) * 3, (255,) * 3], np.s_[5:9, 5:9]), 1),
        (partial(Colours, [(10, 10, 10), (12, 12, 12), (200, 200, 0)]), 1),
    ],
)
def test_colour_is_kept_only_where_it_tells_things_apart(game, planes):
    plan = make_plan(game, "fast", [])
    assert (plan.interface.pictures.planes, plan.settings.picture.colour) == (planes, planes == 3)


def test_the_games_arguments_go_with_the_agent_under_any_name(train):
    by_id = train("toys:Level-v0", 50, env_args={"pay": 5})
    by_class = train(toys.Level, 50, env_args={"pay": 5})
    for agent in (by_id, by_class):
        for game in (toys.Level, "toys:Level-v0", "Level-v0", "toys:Level"):
            result = pixelq.evaluate(agent.path, game, episodes=2)
            assert (result.mean_return, result.env_args) == (5, {"pay": 5})
    assert pixelq.evaluate(by_id, toys.Level, episodes=2, env_args={"pay": 2}).mean_return == 2
    other = pixelq.evaluate(by_id, lambda: toys.Level(7), episodes=2)
    assert (other.mean_return, other.env_args) == (7, {})
    assert "Level, pay=5, at most 10,000 steps" in str(pixelq.evaluate(by_class, episodes=1))


def test_evaluation_has_the_cap_of_the_training(train):
    result = pixelq.evaluate(train(toys.Endless, 50, env__episode_limit=10_020), episodes=1)
    assert (result.returns, result.max_steps) == ([10_020], 10_020)
    assert pixelq.evaluate(train("flappy", 50), episodes=1).max_steps == 10_000


def test_the_cap_that_is_reported_is_the_one_that_held(train):
    agent = train(lambda: gymnasium.make("Endless-v0", max_episode_steps=5), 50)
    result = pixelq.evaluate(agent, episodes=1, max_steps=9)
    assert (result.returns, result.max_steps) == ([5], 5)


def test_a_report_says_which_game_each_result_is_of(train):
    train("flappy", 100, out="run")
    text = Page(pixelq.report("run", env="pixelcopter")).text
    assert "pixelcopter, at most 10,000 steps" in text
    assert "pixelcopter" in text.partition("see and do")[2].partition("Are its values")[0]


def edit(old, new):
    path = Path("run/settings.toml")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(("before", "after"), [(8, 64), (64, 8), (100_000, 16)])
def test_an_edited_rate_of_updates_holds_from_the_resume_on(train, before, after):
    train(toys.Bandit, 3200, out="run", learning__steps_per_update=before)
    edit(f"steps_per_update = {before}.0", f"steps_per_update = {after}")
    pixelq.resume("run", steps=3200, env=toys.Bandit)
    made = np.diff([row["updates"] for row in rows()[1:]])
    assert made.tolist() == approx([1600 / after] * 2, abs=3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('rewards = "scaled"', 'rewards = "sign"', "learning.rewards = scaled"),
        ('optimiser = "soap"', 'optimiser = "adam"', "learning.optimiser = soap"),
        ("n_step = 6", "n_step = 5", "replay.n_step = 6"),
        ("whiten = true", "whiten = false", "network.whiten = True"),
        ("decay = 0.95", "decay = 0.5", "exploration.decay has no effect"),
    ],
)
def test_an_edit_that_cannot_take_effect_is_refused(train, old, new, message):
    train(toys.Bandit, 600, out="run")
    edit(old, new)
    with pytest.raises(PixelqError, match=message):
        pixelq.resume("run", steps=100, env=toys.Bandit)


def test_an_edited_schedule_counts_no_mini_epoch_that_saved_no_agent(train):
    with pytest.raises(KeyboardInterrupt):
        train(toys.Bandit, 3200, out="run", callback=press_ctrl_c)
    edit('schedule = "linear"', 'schedule = "sinusoidal"')
    pixelq.resume("run", env=toys.Bandit)
    assert rows()[-1]["mini_epochs"] == len(list(Path("run").glob("mini-epoch-*"))) > 0


def test_the_metrics_have_the_rate_and_the_share_of_random_actions_in_effect(train):
    steady = {"learning__final_rate": 1, "exploration__start": 0.1, "exploration__end": 0.1}
    train(toys.Endless, 6400, out="run", learning__settle=100, exploration__hold=4, **steady)
    last = rows()[-1]
    assert last["learning_rate"] == approx(3e-3 * (100 / last["updates"]) ** 0.5)
    mean_hold = 1 + 1 / 2 + 1 / 3 + 1 / 4
    assert last["epsilon"] == approx(0.1)
    holding = 0.1 * mean_hold / (0.9 + 0.1 * mean_hold)
    assert last["random_share"] == approx((holding + 0.1) / 2, abs=0.025)


def test_normal_initial_weights_leave_a_users_encoder_alone(train):
    frozen = torch.nn.Linear(2, 4).requires_grad_(False)
    agent = train(toys.Cue, 100, encoder=frozen, network__init="normal")
    assert agent.network.encoder.module.weight.equal(frozen.weight)
    assert agent.network.first.weight.std().item() == approx(0.01, rel=0.2)


@pytest.mark.parametrize(
    "pairs",
    [
        "network.channels=8 network.kind=nature",
        "exploration.decay=0.5",
        "exploration.cycles=3 exploration.schedule=exponential",
        "learning.life_loss_ends=true",
        "replay.sequence=8",
        "replay.correction=1 replay.priority=0",
        "target.slope=1",
        "target.interval=5 target.update=none",
        "env.stepping=parallel",
    ],
)
def test_a_setting_that_has_no_effect_is_refused(cli, pairs):
    status, _, errors = cli("train", "flappy", *(f"--set={pair}" for pair in pairs.split()))
    assert (status, f"{pairs.partition('=')[0]} has no effect" in errors) == (1, True)


def test_a_runs_own_file_may_list_such_settings_but_no_more_may_be_added(train):
    train("flappy", 10, out="run", preset="chuchro-gupta", exploration__schedule="linear")
    train("flappy", 10, config="run/settings.toml")
    with pytest.raises(PixelqError, match="channels has no effect"):
        train("flappy", 10, config="run/settings.toml", network__channels=3)


def test_a_study_refuses_a_setting_only_if_it_has_no_effect_anywhere():
    study = {"games": ["CartPole-v1"], "steps": 200, "seeds": 1, "episodes": 1}
    study["settings"] = {"exploration.decay": 0.5}
    with pytest.raises(PixelqError, match=r"exploration\.decay has no effect"):
        pixelq.study(study)
    grid = {"grid": {"exploration.schedule": ["linear", "exponential"]}}
    assert len(pixelq.study(study | grid).runs) == 2


def test_words_and_numbers_mean_what_people_mean_by_them(cli):
    words = "--steps", "1e2", "--episodes", "2e0", "--json"
    hard = json.loads(cli("train", "toys:Level-v0", *words, "--env-arg=hard=no")[1])
    assert (hard["returns"], hard["env_args"]) == ([1, 1], {"hard": False})
    assert "should be true or false" in cli("train", "flappy", "--env-arg=background=nope")[2]
    assert cli("train", "flappy", "--steps", "1.5")[0] == 2
    plan = make_plan("flappy", "fast", [{"env.args.background": "no"}])
    assert not plan.source.open(plan.interface, 1, 1).reset(0).frames[0][0, 0, :4].any()


@pytest.mark.parametrize("written", [bool, bool | None, "bool", "bool | None"], ids=repr)
def test_no_is_false_however_a_flag_is_annotated(written):
    def game(hard: written = None): ...

    assert Maker(game).typed({"hard": "no"}) == {"hard": False}


def test_annotations_may_name_what_only_a_type_checker_imports(train):
    class Game:
        actions = ("a", "b")

        def __init__(self, hard: bool = True, level: Unseen = None):
            assert hard is False

        def reset(self) -> Unseen: ...

        def step(self, action: Unseen):
            return action, True

        def draw(self) -> Unseen:
            return np.zeros(2)

    def targets(batch: Unseen) -> Unseen:
        return batch.returns

    assert train(Game, 600, env__args={"hard": "no"}, targets=targets).description.steps >= 600


@pytest.mark.parametrize("stepping", ["serial", "parallel"])
def test_a_game_that_hangs_is_stopped_with_a_saved_run(spawn, stepping):
    words = "--env-arg=fault=hang", f"--set=env.stepping={stepping}", "--set=env.count=3"
    process = spawn("train", "toys:Faulty-v0", "--out", "run", *words)
    wait_for(Path("hanging").exists)
    os.killpg(process.pid, signal.SIGINT)
    errors = process.communicate(timeout=60)[1]
    assert (process.returncode, left_behind(process)) == (130, [])
    assert "The run is saved" in errors
    assert pixelq.load("run/latest.safetensors").description.steps == 3 * 99


def test_a_workers_error_that_cannot_be_pickled_is_reported(train):
    with pytest.raises(PixelqError, match=r"it holds a lock.*The run is saved"):
        train(partial(toys.Faulty, "unpicklable"), env__stepping="parallel", env__count=2)


class Ticks:
    """A clock that goes on by a second each time it is read."""

    def __init__(self):
        self.now = 0

    def perf_counter(self):
        self.now += 1
        return self.now


def test_an_evaluation_short_of_time_plays_whole_rounds_or_says_where_it_capped(train, monkeypatch):
    counting, endless, shown = train(toys.Counting, 50), train(toys.Endless, 50), []
    monkeypatch.setattr(evaluation, "time", Ticks())
    result = pixelq.evaluate(counting, seconds=30, callback=lambda *now: shown.append(now))
    assert sorted(result.returns) == [3] * 15 + [5] * 15
    assert len(shown) == 17
    result = pixelq.evaluate(endless, seconds=30)
    assert (result.returns, result.capped, result.max_steps) == ([31] * 10, 10, 31)


def test_the_closing_evaluation_keeps_to_its_time_unless_episodes_are_asked_for(cli, monkeypatch):
    monkeypatch.setattr(evaluation, "time", Ticks())
    words = "train", "toys:Counting", "--steps", 50
    _, output, errors = cli(*words)
    assert "episodes         20, of which 0 capped" in output
    assert "of 100 episodes" in errors
    assert "episodes         100," in cli(*words, "--episodes", 100)[1]


def test_ctrl_c_in_the_closing_evaluation_keeps_the_run(cli, monkeypatch):
    monkeypatch.setattr(evaluation, "play", lambda *_, **__: signal.raise_signal(signal.SIGINT))
    status, _, errors = cli("train", "toys:Bandit-v0", "--steps", 50, "--out", "run")
    assert (status, "Not evaluated. The run is saved" in errors) == (130, True)
    assert pixelq.load("run").description.steps >= 50


def test_the_memory_check_counts_the_values_of_many_actions(monkeypatch):
    monkeypatch.setattr(machine, "available_memory", lambda: 4e9)
    many = type("Many", (toys.Endless,), {"action_space": Discrete(100_000)})
    make_plan(many, "fast", [])
    with pytest.raises(PixelqError, match=r"a batch's values needs .* learning\.batch"):
        make_plan(many, "fast", [{"learning.batch": 2048}])


def test_a_script_with_no_main_guard_trains_where_workers_are_not_forked():
    script = """
        import multiprocessing, os, random, threading, time
        import numpy as np
        import pixelq

        multiprocessing.set_start_method("spawn", force=True)
        print("started", flush=True)
        LOCK = threading.Lock()

        class Slow:
            actions = ["a", "b"]
            def reset(self): pass
            def draw(self): return np.zeros(2)
            def step(self, action):
                time.sleep(0.001)
                self.score = os.getpid()
                return random.random(), True

        class Rooted(Slow):
            def reset(self): LOCK

        for game in Slow, Rooted:
            agent = pixelq.train(game, steps=50, settings={"env.count": 2})
            result = pixelq.evaluate(agent, episodes=2)
            print(len(set(result.returns)), len(set(result.scores)))
    """
    Path("script.py").write_text(textwrap.dedent(script))
    done = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, timeout=120
    )
    assert done.stdout.splitlines() == ["started", "2 2", "2 1"], done.stderr
