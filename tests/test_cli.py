import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

QUICK = "--steps", 1000, "--set", "replay.warmup=500", "--episodes", 3


def test_help_and_the_games_need_no_torch():
    script = (
        "import sys, gymnasium; from pixelq.cli import main\n"
        "gymnasium.make('pixelq:pixelq/FlappyBird-v0').reset()\n"
        "try: main()\n"
        "finally: assert 'torch' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", script, "train", "--help"], capture_output=True)
    assert done.returncode == 0
    assert b"--seconds" in done.stdout


def test_train_leaves_a_complete_run_and_eval_agrees(cli):
    status, output, errors = cli("train", "Flappy", *QUICK, "--seed", 4, "--json")
    trained, run = json.loads(output), Path("runs/flappy-1")
    assert (status, trained["run"]) == (0, str(run))
    assert "epsilon" in errors
    assert "\x1b" not in errors

    settings = tomllib.loads((run / "settings.toml").read_text())
    assert (settings["format"], settings["seed"], settings["budget"]["steps"]) == (8, 4, 1000)
    assert json.loads((run / "metrics.jsonl").read_text())["steps"] == trained["steps"] >= 1000
    for agent in (run, run / "best.safetensors", run / "latest.safetensors"):
        evaluated = json.loads(cli("eval", agent, "--episodes", 3, "--json")[1])
        assert {"mean_return", "mean_score", "episodes", "capped"} <= evaluated.keys()
        assert evaluated.items() <= trained.items()


def test_a_runs_settings_file_repeats_the_run(cli):
    cli("train", "pixelcopter", *QUICK, "--seed", 3, "--out", "a")
    cli("train", "pixelcopter", "--config", "a/settings.toml", "--episodes", 0, "--out", "b")
    assert Path("a/latest.safetensors").read_bytes() == Path("b/latest.safetensors").read_bytes()


def test_seconds_follow_the_clock(cli):
    cli("train", "toys:Bandit-v0", "--seconds", 0.3, "--episodes", 0, "--out", "a")
    last = json.loads(Path("a/metrics.jsonl").read_text().splitlines()[-1])
    assert (last["progress"], last["learning_rate"]) == (1, 0)


def test_a_run_is_never_overwritten(cli):
    for _ in range(2):
        cli("train", "toys:Bandit-v0", *QUICK)
    before = {path: path.read_bytes() for path in Path("runs/Bandit-v0-2").iterdir()}
    for out, message in (("runs/Bandit-v0-2", "already holds a run"), ("runs", "not an empty")):
        status, _, errors = cli("train", "flappy", "--out", out)
        assert status == 1
        assert message in errors
    assert {path: path.read_bytes() for path in Path("runs/Bandit-v0-2").iterdir()} == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train flapy", "nearest is 'flappy'"),
        ("train cartpole-v1", "nearest is 'CartPole-v1'"),
        ("train flappy --preset yenchen", "nearest is 'yenchenlin'"),
        ("train flappy --set replay.capcity=5", "nearest is 'replay.capacity'"),
        ("train flappy --set learning.discount=2", "learning.discount"),
        ("train flappy --config nowhere.toml", "cannot read nowhere.toml"),
        ("train flappy --steps 0", "above 0"),
        ("train flappy --steps 5 --seconds 5", "not both"),
        ("train flappy --device gpu", "nearest is 'cpu'"),
        ("train flappy --from nowhere", "no run folder or agent file 'nowhere'"),
        ("train flappy --encoder toys:nothing", "cannot import the encoder"),
        ("train flappy --env-arg observation=feature", "nearest is 'features'"),
        ("train flappy --preset yenchenlin --set learning.double=true", "needs a target network"),
        ("train flappy --set replay.capacity=1e10", "GB is available; lower replay.capacity"),
        ("eval .", "holds no agent"),
        ("resume .", "not a run folder"),
        ("presets fats", "nearest is 'fast'"),
    ],
)
def test_mistakes_get_one_line_and_no_folder(cli, tmp_path, words, message):
    status, output, errors = cli(*words.split())
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert message in errors
    assert not list(tmp_path.iterdir())


def test_presets_are_listed(cli):
    names = [line.split()[0] for line in cli("presets")[1].splitlines()]
    assert {"fast", "chuchro-gupta", "yenchenlin"} <= set(names)


def test_a_users_own_module_and_encoder(cli):
    named = "--env", "toys:Cue-v0", "--encoder", "toys:dense_encoder"
    assert cli("train", *named[1:], *QUICK, "--out", "a")[0] == 0
    assert cli("resume", "a", *named, "--steps", 1500)[0] == 0
    assert json.loads(cli("eval", "a", *named, "--json")[1])["mean_return"] == 1
