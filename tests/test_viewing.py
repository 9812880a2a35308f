"""Watching, playing, the report and export, all without a display."""

import base64
import json
import re
import shutil
import sys
from pathlib import Path

import cv2
import gymnasium
import imageio_ffmpeg
import numpy as np
import onnxruntime
import pygame
import pytest
import toys
from pages import Page
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pixelq
from pixelq import PixelqError
from pixelq.games import GAME_IDS
from pixelq.runs.folder import RunFolder
from pixelq.runs.loading import SHIPPED
from pixelq.viewing import dashboard
from pixelq.viewing.charts import MOST_POINTS, curves_of
from pixelq.viewing.playback import Moment, Playback
from pixelq.viewing.playing import Match
from pixelq.viewing.watching import Follower, Viewer
from pixelq.viewing.window import Window


@pytest.mark.parametrize(("game", "least"), [("flappy", 50), ("pixelcopter", 100)])
def test_shipped_agents_are_small_and_expert(game, least):
    assert (SHIPPED / f"{game}.safetensors").stat().st_size < 2e6
    Path(game).mkdir()  # a folder of that name does not hide it
    assert pixelq.evaluate(game, episodes=50, max_steps=2000).mean_score > least


def frames_of(video):
    reader = imageio_ffmpeg.read_frames(str(Path(video).absolute()))
    width, height = next(reader)["size"]
    return [np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader]


@pytest.mark.parametrize("name", ["-a: b.mp4", "play.GIF"])
def test_a_video_shows_the_game(cli, name):
    assert cli("watch", "flappy", f"--video={name}", "--max-steps", 70)[0] == 0
    frames = frames_of(name)
    moments = list(Playback(pixelq.load("flappy"), None, None, 70, seed=0).episode())
    assert len(frames) == pytest.approx(70, abs=3)  # a GIF counts in hundredths of a second
    assert np.abs(frames[0][:, :288].astype(int) - moments[0].picture).mean() < 4
    assert moments[-1].score == 1


@pytest.mark.parametrize("env", ["CartPole-v1", "Taxi-v4", "ALE/Pong-v5"])
def test_any_environment_that_renders_can_be_watched(train, env):
    pixelq.watch(train(env, 100), video="a.mp4", max_steps=5)
    assert len(frames_of("a.mp4")) == 5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("watch flappy", "no display.*--video"),
        ("play flappy", "no display"),
        ("play flapy", "nearest is 'flappy'"),
        ("play flappy --ghost pixelcopter", "trained on flappy"),
        ("watch flappy --video a.avi", r"\.mp4 or \.gif"),
        ("watch flappy --video nowhere/a.mp4", "cannot write nowhere/a.mp4"),
        ("report .", "not a run folder"),
        ("export flappy a.safetensors", r"must end in \.onnx"),
    ],
)
def test_refusals(cli, monkeypatch, tmp_path, words, message):
    for variable in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(variable, raising=False)
    if "display" in message and sys.platform != "linux":
        pytest.skip("there is always a display")
    pygame.display.quit()
    status, _, errors = cli(*words.split())
    assert status == 1
    assert re.search(message, errors)
    assert not list(tmp_path.iterdir())


def test_keys_pause_step_and_change_the_speed():
    def playback():
        return Playback(pixelq.load("flappy"), None, None, 40, seed=0)

    pictures, viewer = [moment.picture for moment in playback().episode()], Viewer(playback())

    def step_after(*keys):
        viewer.refresh(list(keys))
        return next(
            i for i, one in enumerate(pictures) if np.array_equal(one, viewer.moment.picture)
        )

    presses = [(), ("space",), (), ("right",), (), ("space",), ("up", "up"), ("down",) * 3, ()]
    assert [step_after(*keys) for keys in presses] == [1, 1, 1, 2, 2, 3, 7, 7, 8]


def test_the_window_follows_a_run_in_training(train):
    train("flappy", 1000, out="run")
    follower = Follower(Path("run/latest.safetensors"), None)
    playback = Playback(follower.first(), None, None, None, seed=0)
    viewer = Viewer(playback, follower)
    viewer.refresh([])
    assert not RunFolder(Path("run")).is_unfinished()

    def still_training(row):
        assert RunFolder(Path("run")).is_unfinished() == (row["progress"] < 1)

    pixelq.resume("run", steps=10_000, callback=still_training)
    viewer.refresh([])
    assert playback.agent.description.steps > 11_000


def test_the_best_action_has_the_longest_bar_and_a_forbidden_one_has_none():
    moment = Moment(
        np.zeros((8, 8, 3), np.uint8), np.ones(3), "abc", np.array([1, 2, -np.inf]), [1], 0
    )
    canvas = dashboard.Dashboard().draw(moment)
    rows = canvas[dashboard.BARS_TOP + 1 + 34 * np.arange(3)]
    other, chosen = (
        (rows == colour).all(2).sum(1) for colour in (dashboard.OTHER, dashboard.CHOSEN)
    )
    assert (other.tolist(), chosen.tolist()) == ([8, 0, 0], [0, 78, 0])


@pytest.fixture
def press(monkeypatch):
    """Posts real key events to a window that shows nothing, one list for each frame."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    shown, show = [], Window.show

    def script(*frames):
        def show_and_press(window, picture, _):
            show(window, picture, 0)
            shown.append(pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1))
            for key in frames[len(shown) - 1]:
                pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=key))

        monkeypatch.setattr(Window, "show", show_and_press)
        return shown

    return script


def test_the_window_shows_play_until_escape(cli, press):
    shown = press([], [pygame.K_SPACE], [], [pygame.K_ESCAPE])
    assert cli("watch", "flappy")[0] == 0
    moved = [not np.array_equal(shown[i][:, :288], shown[i + 1][:, :288]) for i in range(3)]
    assert moved == [True, False, False]


def test_a_person_scores_by_the_games_rules(cli, press):
    press([], [pygame.K_SPACE], *[[]] * 60, [pygame.K_q])
    output = cli("play", "pixelcopter", "--seed", 1)[1]
    env = gymnasium.make(GAME_IDS["pixelcopter"])
    env.reset(seed=int(np.random.default_rng(1).integers(2**63)))
    _, _, dead, _, info = env.step(1)
    while not dead:
        _, _, dead, _, info = env.step(0)
    assert output == f"Best score: {info['score']:.0f}\n"


@pytest.mark.parametrize("game", GAME_IDS)
def test_the_ghost_flies_the_same_course(game):
    haunted, alone = Match(game, pixelq.load(game), seed=0), Match(game, None, seed=0)
    differences = []
    for frame in range(22):
        pictures = [
            match.refresh(["space"] * (frame == 0))[:, : -dashboard.PANEL]
            for match in (haunted, alone)
        ]
        differences.append((pictures[0] != pictures[1]).any(2).mean())
    assert 0 < max(differences) < 0.01
    assert np.array_equal(
        *(
            one.game.games.features()[:, -2 - 3 * (game != "flappy")]
            for one in (haunted.person, *haunted.ghosts)
        )
    )


def test_the_report_is_self_contained_and_users_text_stays_text(train, cli):
    name = "<script>alert(1)$\\frac{ {{7*7}} é"
    train("pixelcopter", 2000, out=name, learning__rate=0.002)
    train("toys:Faulty-v0", 2000, out="b", env_args={"fault": "<img src=x>"})
    assert cli("report", name, "b")[1] == "Report: report.html\n"

    page = Page("report.html")
    sources = [(tag, attributes["src"]) for tag, attributes in page.tags if "src" in attributes]
    assert [tag for tag, _ in sources] == ["img"] * 2 + ["video"] + ["img"] * 12
    assert all(address.startswith("data:") for _, address in sources)
    assert "script" not in {tag for tag, _ in page.tags}
    Path("clip.mp4").write_bytes(base64.b64decode(sources[2][1].partition(",")[2]))
    assert frames_of("clip.mp4")

    differing = page.text.partition("Settings that differ")[2].partition("Training")[0]
    assert name in differing
    assert "<img src=x>" in differing
    assert "env.id" in differing
    assert "learning.batch" not in differing
    assert f"{pixelq.evaluate(name).mean_return:.4g}" in page.text
    assert "name it yourself with --env" in page.text


def test_a_long_run_gives_a_small_page():
    run = shutil.copytree(Path(__file__).parent / "data/format-1/flappy-run", Path("run"))
    row = next(RunFolder(run).metrics())
    with (run / "metrics.jsonl").open("w") as file:
        for index in range(1, 20_001):
            changes = {"steps": index * 9600, "episodes": index * 50, "mini_epochs": index // 3001}
            print(json.dumps(row | changes | {"last_return": index % 17}), file=file)
    curves = curves_of(RunFolder(run).metrics())
    assert MOST_POINTS / 2 < len(curves.columns["steps"]) < MOST_POINTS + 10
    assert curves.columns["steps"][[0, -1]].tolist() == [9600, 20_000 * 9600]
    assert curves.mini_epochs[:, 0].tolist() == [3001 * n * 9600 for n in range(1, 7)]
    assert pixelq.report(run).stat().st_size < 1e6


def test_tensorboard_gets_every_row(cli):
    cli(
        "train", "toys:Bandit-v0", "--steps", 4000, "--tensorboard", "--out", "run", "--episodes", 0
    )
    pixelq.resume("run", steps=2000, env="toys:Bandit-v0")
    logged = EventAccumulator("run/tensorboard").Reload().Scalars("mean_return")
    rows = list(RunFolder(Path("run")).metrics())
    assert [event.step for event in logged] == [row["steps"] for row in rows]
    assert [event.value for event in logged] == pytest.approx([row["mean_return"] for row in rows])


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("flappy", {}),
        ("pixelcopter", {"network__kind": "recurrent"}),
        ("pixelcopter", {"network__kind": "pooled", "picture__colour": True}),
        ("Blackjack-v1", {}),
        ("pixelcopter", {"network__bins": 51, "learning__rewards": "sign"}),
        ("CartPole-v1", {"network__frames": 3}),
    ],
    ids=range(6),
)
def test_onnx_gives_the_same_actions(train, cli, env, settings):
    agent = pixelq.load(env) if env == "flappy" else train(env, 1500, **settings)
    assert cli("export", agent.path, "a.onnx")[0] == 0
    assert str(Path(pixelq.__file__).parent).encode() not in Path("a.onnx").read_bytes()
    model = onnxruntime.InferenceSession("a.onnx")
    shapes = {one.name: one.shape[1:] for one in model.get_inputs()}
    game, ended = gymnasium.make(GAME_IDS.get(env, env)), [True]
    for step in range(150):
        if any(ended):
            observation, _ = game.reset(seed=step)
            agent.reset()
            frames = [agent.preprocess(observation)] * shapes["frames"][0]
            past = [-1] * shapes.get("past_actions", [0])[0]
            memory = np.zeros([1, *shapes.get("memory", [0])], np.float32)
        inputs = {"frames": np.array([frames]), "past_actions": np.array([past]), "memory": memory}
        (action,), (q_values,), *carried = model.run(None, {name: inputs[name] for name in shapes})
        assert action == agent.act(observation)
        assert q_values == pytest.approx(agent.q_values, abs=1e-3)
        observation, _, *ended, _ = game.step(int(action))
        frames, past = [*frames[1:], agent.preprocess(observation)], [action, *past][:-1]
        memory = carried[0] if carried else memory


def test_onnx_matches_the_documented_preprocessing_and_action_numbers(train):
    frame, _ = gymnasium.make(GAME_IDS["flappy"]).reset(seed=0)
    small = cv2.resize(
        cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), (36, 64), interpolation=cv2.INTER_AREA
    )
    assert np.array_equal(pixelq.load("flappy").preprocess(frame), small[None])
    pixelq.export(train(lambda: toys.Bandit([1, 0, 0], start=-1)), "a.onnx")
    frames = np.zeros((3, 1, 1), np.float32)
    assert (
        onnxruntime.InferenceSession("a.onnx").run(None, {"frames": frames})[0].tolist() == [-1] * 3
    )


def test_missing_extras_are_named(monkeypatch):
    for module in ("onnxscript", "tensorboard"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(PixelqError, match=r"\.\[onnx\]"):
        pixelq.export("flappy", "a.onnx")
    with pytest.raises(PixelqError, match=r"\.\[tensorboard\]"):
        pixelq.train("flappy", settings={"saving.tensorboard": True})
