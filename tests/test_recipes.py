import tomllib
from pathlib import Path

import cv2
import gymnasium
import numpy as np
import pytest
import toys

import pixelq
from pixelq import PixelqError
from pixelq.config.reference import preset_as_toml
from pixelq.config.sources import dotted, read_toml
from pixelq.games import GAME_IDS
from pixelq.runs.folder import RunFolder
from pixelq.training.plan import make_plan

PINNED = Path(__file__).parent / "data" / "presets"
published = pytest.mark.parametrize("preset", ["chuchro-gupta", "yenchenlin"])


@published
@pytest.mark.parametrize("game", GAME_IDS)
def test_presets_run_with_one_update_a_step(train, preset, game):
    train(game, 130, preset=preset, replay__warmup=100, out="run")
    *_, last = RunFolder(Path("run")).metrics()
    assert (last["steps"], last["updates"]) == (130, 29)
    assert pixelq.evaluate("run", episodes=2, max_steps=50).episodes == 2


@published
@pytest.mark.parametrize("env", ["flappy", "pixelcopter"])
def test_presets_resolve_to_their_pinned_settings(preset, env):
    """A new setting must be added to the pinned file, with the value that turns it off."""
    resolved = dotted(make_plan(env, preset, []).settings.model_dump(mode="json", exclude={"code"}))
    assert resolved == dotted(read_toml(PINNED / f"{preset}.toml")) | {"env.id": env}


@published
def test_a_printed_preset_gives_the_same_run_as_its_name(preset):
    printed = tomllib.loads(preset_as_toml(preset))
    assert make_plan("flappy", None, [printed]).settings == make_plan("flappy", preset, []).settings


def first_frames(preset, steps=70):
    """The same game as training sees it, and in full."""
    plan = make_plan("flappy", preset, [])
    envs, env = plan.source.open(plan.interface, 1, cores=1), plan.source.making()().env
    envs.reset(3), env.reset(seed=3)
    for step in range(steps):
        action = int(step % 17 == 0)
        envs.send(np.array([action]))
        seen, (full, _, dead, *_) = envs.receive().frames[0][0], env.step(action)
        if dead:
            break
    return seen, plan.interface.pictures(full), cv2.cvtColor(full, cv2.COLOR_RGB2GRAY)


def test_the_adaptive_threshold_is_taken_on_the_full_frame():
    seen, preprocessed, grey = first_frames("chuchro-gupta")
    local_mean = cv2.GaussianBlur(
        grey.astype(np.float32), (11, 11), 0, borderType=cv2.BORDER_REPLICATE
    )
    white = np.uint8(grey > local_mean.round() - 2) * 255
    expected = cv2.resize(white, (80, 80), interpolation=cv2.INTER_AREA)
    assert np.abs(preprocessed[0].astype(int) - expected).mean() < 0.1
    assert np.abs(seen.astype(int) - preprocessed).mean() < 0.2


def test_lins_picture_is_black_and_white_with_no_sky():
    seen, preprocessed, _ = first_frames("yenchenlin")
    assert set(np.unique(seen)) == {0, 255}
    assert not seen[0, :60, :14].any()
    assert (seen != preprocessed).mean() < 0.002


def test_an_agent_without_background_refuses_frames_with_one(train):
    agent = train("flappy", 200, picture__remove_background=True)
    with pytest.raises(PixelqError, match="background=False"):
        agent.act(gymnasium.make(GAME_IDS["flappy"]).reset()[0])


def test_the_sinusoid_saves_an_agent_at_each_minimum_of_each_epoch(train):
    train(
        toys.Bandit,
        None,
        out="run",
        env__count=1,
        replay__warmup=50,
        budget__episodes=2800,
        budget__epochs=2,
        exploration__schedule="sinusoidal",
        exploration__unit="episodes",
        exploration__length=1400,
    )
    saved = [pixelq.load(f"run/mini-epoch-{n}.safetensors").description.steps for n in range(1, 15)]
    assert saved == list(range(100, 2800, 200))
    assert len(list(Path("run").glob("mini-epoch-*"))) == 14


def test_the_latest_agent_is_saved_as_often_as_asked(train):
    saved = []

    def note(_):
        saved.append(pixelq.load("run/latest.safetensors").description.steps)

    train(toys.Bandit, 3200, out="run", saving__agent_steps=1120, callback=note)
    assert saved == [1120, 2240]


def test_starting_from_an_agent_keeps_its_weights_on_another_game(train):
    flappy = train("flappy", 1500, network__dense=[32])
    moved = train("pixelcopter", 100, start_from=flappy.path)
    assert moved.description.env.id == "pixelcopter"
    for name, weights in flappy.network.state_dict().items():
        assert moved.network.state_dict()[name].equal(weights)
    assert pixelq.evaluate(flappy, "pixelcopter", episodes=2).episodes == 2


def test_starting_from_an_agent_that_does_not_fit_is_refused(train):
    agent = train(toys.Bandit, 100)
    with pytest.raises(PixelqError, match="the number of actions is 2 there and 3 here"):
        train(toys.Masked, start_from=agent)
    with pytest.raises(PixelqError, match=r"network\.dueling"):
        train(toys.Bandit, start_from=agent, network__dueling=False)
