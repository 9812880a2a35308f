"""Files from elsewhere: older releases' must open, and strangers' must do no harm."""

import contextlib
import json
import pickle
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
import toys
from test_grids import Chase

import pixelq
from pixelq import PixelqError
from pixelq.config.sources import combine
from pixelq.runs.folder import RunFolder, read_settings_file
from pixelq.studies.folder import StudyFolder
from pixelq.studies.results import Study
from pixelq.training.plan import make_plan

STORED = Path(__file__).parent / "data" / "format-1"
AGENT = STORED / "pixelcopter.safetensors"


def test_a_format_1_agent_plays_as_it_did():
    expected = json.loads((STORED / "expected.json").read_text())
    agent, env = pixelq.load(AGENT), gymnasium.make("pixelq/Pixelcopter-v0")
    frame, _ = env.reset(options={"blocks": [[48, 20]], "columns": [24] * 48})
    for q_values in expected["q_values"]:
        frame, *_ = env.step(agent.act(frame))
        assert agent.q_values.tolist() == pytest.approx(q_values, abs=1e-3)
    assert pixelq.evaluate(agent).mean_return == pytest.approx(expected["mean_return"], rel=0.3)


@pytest.mark.parametrize(
    "stored",
    sorted(STORED.parent.glob("format-*/*-run")),
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
def test_a_run_of_each_released_format_resumes_with_all_that_it_had(stored):
    run = RunFolder(Path(shutil.copytree(stored, "run")))
    before = list(run.metrics())
    pixelq.resume("run")
    after = list(run.metrics())
    assert after[: len(before)] == before
    assert (after[-1]["progress"], len(after)) == (1, len(before) + 1)
    assert after[-1]["updates"] > before[-1]["updates"] > 0


@pytest.mark.parametrize("name", ["pong-run", "recurrent-run", "taxi-run"])
def test_a_format_2_agent_plays_as_it_did(name):
    expected = json.loads((STORED.parent / "format-3/expected.json").read_text())[name]
    agent = pixelq.load(STORED.parent / "format-3" / name)
    assert pixelq.evaluate(agent, episodes=2, max_steps=150).returns == expected["returns"]
    env = agent.wrap(gymnasium.make(expected["id"]))
    observation, info = env.reset(seed=0)
    for time, q_values in enumerate(expected["q_values"]):
        agent.act(observation, info.get("action_mask"))
        assert [q for q in agent.q_values if q > -1e30] == pytest.approx(q_values, abs=1e-4)
        observation, *_, info = env.step(time % 2)


def test_a_format_3_agent_with_streams_and_parts_plays_as_it_did():
    agent, env = pixelq.load(STORED.parent / "format-4/cockpit.safetensors"), toys.Cockpit()
    observation, _ = env.reset(seed=0)
    for action, values in json.loads((STORED.parent / "format-4/expected.json").read_text()):
        assert agent.act(observation).tolist() == action
        assert agent.q_values.max(1).tolist() == pytest.approx(values, abs=1e-3)
        observation, *_ = env.step(np.array(action))


def test_a_format_4_agent_with_centring_and_two_returns_plays_as_it_did():
    agent = pixelq.load(STORED.parent / "format-5/centred-run")
    env = gymnasium.make("pixelq/Pixelcopter-v0")
    frame, _ = env.reset(seed=0)
    for time, values in enumerate(
        json.loads((STORED.parent / "format-5/expected.json").read_text())
    ):
        agent.act(frame)
        assert agent.q_values.tolist() == pytest.approx(values, abs=1e-4)
        frame, *_ = env.step(time % 2)


def test_a_format_5_agent_with_cells_and_margins_plays_as_it_did():
    agent, game = pixelq.load(STORED.parent / "format-6/grid.safetensors"), Chase()
    game.reset()
    game.player, game.disc = np.array([20, 30]), np.array([60, 90])
    for time, values in enumerate(
        json.loads((STORED.parent / "format-6/expected.json").read_text())
    ):
        agent.act(game.draw())
        assert agent.q_values.tolist() == pytest.approx(values, abs=1e-4)
        game.step(1 + 2 * (time % 2))


def test_a_format_6_agent_holds_its_actions_as_it_did():
    agent, env = pixelq.load(STORED.parent / "format-8/held-run"), gymnasium.make("CartPole-v1")
    observation, _ = env.reset(seed=0)
    for action, values in json.loads((STORED.parent / "format-8/expected.json").read_text()):
        assert agent.act(observation) == action
        assert agent.q_values.tolist() == pytest.approx(values, abs=1e-4)
        observation, *_ = env.step(action)


def test_an_earlier_run_cannot_be_edited_to_hold_its_actions():
    file = shutil.copytree(STORED.parent / "format-3/cartpole-run", Path("run")) / "settings.toml"
    file.write_text(file.read_text().replace("[env]\n", "[env]\naction_repeat = 3\n"))
    with pytest.raises(PixelqError, match=r"made with env\.action_repeat = 1"):
        pixelq.resume("run")


def test_a_format_2_study_keeps_each_games_terms():
    study = Study.read(StudyFolder(STORED.parent / "format-5/study"))
    (run,), (overall,) = study.runs, study.overall
    assert overall.values == pytest.approx([(run["mean_return"] - 22) / 478])


def test_a_study_of_an_earlier_release_grows_with_the_settings_that_it_began_with():
    design = shutil.copytree(STORED.parent / "format-3/study", Path("study")) / "design.toml"
    Path("more.toml").write_text(design.read_text().replace("seeds = [0]", "seeds = [0, 1]"))
    assert len(pixelq.study("more.toml", "study").runs) == 2
    first, second = (RunFolder(one).settings() for one in sorted(Path("study").glob("*/*/seed-*")))
    assert first.model_copy(update={"seed": 1}) == second


def test_the_training_cut_of_an_earlier_built_in_agent_is_no_cap_on_its_evaluation():
    assert pixelq.evaluate(STORED / "flappy-run", episodes=1).max_steps == 10_000
    assert RunFolder(STORED / "flappy-run").settings().env.training_limit == 500


def test_a_format_1_runs_settings_keep_their_meaning_as_a_config():
    pixelq.train("flappy", steps=100, config=STORED / "flappy-run/settings.toml", out="again")
    again, stored = RunFolder(Path("again")).settings(), RunFolder(STORED / "flappy-run").settings()
    assert (again.learning, again.network) == (stored.learning, stored.network)
    assert (again.learning.settle, again.learning.narrow_boost) == (0, False)


def test_a_format_2_runs_settings_keep_their_meaning_as_a_config_for_atari():
    stored = read_settings_file(STORED.parent / "format-2/flappy-run/settings.toml")
    settings = make_plan("ALE/Pong-v5", "fast", [stored]).settings
    assert (settings.network.bins, settings.learning.gap, settings.learning.settle) == (0, 0, 3000)


def edited_agent(changes, spoil=lambda weights: None):
    with safetensors.safe_open(AGENT, "pt") as file:
        header = combine(json.loads(file.metadata()["pixelq"]), changes)
    weights = safetensors.torch.load_file(AGENT)
    spoil(weights)
    safetensors.torch.save_file(weights, "agent", {"pixelq": json.dumps(header)})


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: Path("agent").write_bytes(pickle.dumps(Trap())), "not an agent file"),
        (lambda: torch.save(Trap(), "agent"), "not an agent file"),
        (lambda: Path("agent").write_bytes(AGENT.read_bytes()[:-9]), "cut short"),
        (lambda: Path("agent").touch(), "not an agent file"),
        (lambda: safetensors.torch.save_file({"a": torch.ones(1)}, "agent"), "not a pixelq agent"),
        (lambda: edited_agent({"format": 99}), "newer than this pixelq"),
        (lambda: edited_agent({"format": "1"}), "no valid format version"),
        (lambda: edited_agent({"network.dense": [10**9]}), "network.dense"),
        (
            lambda: edited_agent({"network.dense": [4096] * 8, "network.channels": 512}),
            "do not fit",
        ),
        (lambda: edited_agent({"interface.preprocessing.size": [1024, 1024]}), "do not fit"),
        (lambda: edited_agent({"interface.preprocessing.planes": 2}), "cannot open"),
        (lambda: edited_agent({}, lambda w: w["head.bias"].fill_(torch.nan)), "hold NaN"),
        (lambda: edited_agent({"network.kind": "custom"}), "your own encoder"),
    ],
    ids=range(13),
)
def test_what_is_not_an_agent_is_refused(write, message):
    write()
    with pytest.raises(PixelqError, match=message):
        pixelq.load("agent")
    assert not Path("sprung").exists()


@pytest.mark.parametrize("shape", [[10**6, 10**6], [9_000_000]])
def test_absurd_features_are_refused_before_they_are_built(shape):
    changes = {"interface.preprocessing.parts": [{"shape": shape}], "network.frames": 64}
    with safetensors.safe_open(STORED / "cartpole-run" / "best.safetensors", "pt") as file:
        header = combine(json.loads(file.metadata()["pixelq"]), changes)
    safetensors.torch.save_file({}, "agent", {"pixelq": json.dumps(header)})
    with pytest.raises(PixelqError, match="over the limit"):
        pixelq.load("agent")


def test_a_file_cannot_have_a_module_imported(monkeypatch, tmp_path):
    Path("planted.py").write_text("open('sprung', 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    edited_agent({"env.id": "planted:Game-v0"})
    shutil.copytree(STORED / "flappy-run", "run")
    settings = Path("run/settings.toml")
    settings.write_text(settings.read_text().replace('"flappy"', '"planted:Game-v0"'))

    for opening in (lambda: pixelq.evaluate("agent"), lambda: pixelq.resume("run")):
        with pytest.raises(PixelqError, match="name it yourself with --env"):
            opening()
    pixelq.train("pixelcopter", steps=10, start_from="agent")
    pixelq.train("flappy", steps=10, config=settings)
    assert not Path("sprung").exists()
    assert "planted" not in sys.modules


def test_a_run_of_a_newer_format_is_refused():
    settings = shutil.copytree(STORED / "flappy-run", Path("run")) / "settings.toml"
    settings.write_text(settings.read_text().replace("format = 1", "format = 99"))
    with pytest.raises(PixelqError, match="newer than this pixelq"):
        pixelq.resume("run")


@pytest.mark.parametrize("name", ["metrics.jsonl", "settings.toml.unfinished", ".lock"])
def test_a_run_cannot_have_another_file_overwritten(name):
    Path("notes").write_text("mine")
    link = shutil.copytree(STORED / "flappy-run", Path("run")) / name
    link.unlink(missing_ok=True)
    link.symlink_to("../notes")
    with contextlib.suppress(PixelqError):
        pixelq.resume("run", steps=10)
    assert Path("notes").read_text() == "mine"


def test_only_a_named_module_puts_this_folder_on_the_import_path(cli):
    shutil.copy(AGENT, "agent:1")
    assert cli("eval", "agent:1", "--episodes", 1, "--max-steps", 1)[0] == 0
    assert str(Path.cwd()) not in sys.path
    Path("my_game.py").write_text("import gymnasium, toys; gymnasium.register('Mine-v0', toys.Cue)")
    assert cli("train", "my_game:Mine-v0", "--steps", 10)[0] == 0
