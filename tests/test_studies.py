import csv
import json
import shutil
import signal
import time
from pathlib import Path

import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pages import Page

import pixelq
from pixelq.runs.folder import RunFolder
from pixelq.studies.design import Design, Trial, read_design, shipped_names
from pixelq.studies.folder import StudyFolder
from pixelq.studies.jobs import plan_jobs, portions
from pixelq.studies.local import worker_count
from pixelq.studies.results import Study
from pixelq.training import machine

SMALL = """
games = ["pixelcopter"]
steps = 3000
seeds = 2
episodes = 5
[settings]
replay = { warmup = 500, capacity = 20_000 }
"""
# Long enough to be stopped on the way.
LONG = SMALL.replace("3000", "40_000").replace("seeds = 2", "seeds = 1")
LONG += "learning.steps_per_update = 64\n"
TWO_ARMS = SMALL + "[arms.plain]\n[arms.double]\nlearning.double = true\n"


def write(text, name="s.toml"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_study_is_its_runs_and_can_grow(cli, train):
    status, output, _ = cli("study", write(TWO_ARMS))
    assert status == 0
    assert "no clear difference" in output
    results = rows("runs/s/results.csv")
    assert [(row["arm"], row["seed"]) for row in results] == [
        (arm, seed) for seed in "01" for arm in ("plain", "double")
    ]

    alone = train("pixelcopter", 3000, seed=1, learning__double=True)
    in_study = Path("runs/s/pixelcopter/double/seed-1")
    assert (in_study / "best.safetensors").read_bytes() == alone.path.read_bytes()
    assert (
        float(results[3]["mean_return"]) == pixelq.evaluate(alone, episodes=5, seed=1).mean_return
    )
    plain, double = rows("runs/s/summary.csv")
    assert float(double["difference"]) == pytest.approx(float(double["iqm"]) - float(plain["iqm"]))

    seen = []
    grown = pixelq.study(write(TWO_ARMS.replace("seeds = 2", "seeds = 3")), callback=seen.append)
    assert rows("runs/s/results.csv")[:4] == results  # their seconds too, so they did not run again
    assert [len(arm.values) for arm in grown.arms] == [3, 3]
    assert (seen[0].ended, seen[-1].ended, seen[-1].share) == (4, 6, pytest.approx(1))

    for old, new, key in ("true", "false", "learning.double"), ("= 5\n", "= 6\n", "episodes"):
        status, _, errors = cli("study", write(TWO_ARMS.replace(old, new)))
        assert status == 1
        assert f"was run with {key} = " in errors
    other_seeds = TWO_ARMS.replace("= 5\n", "= 6\n").replace("seeds = 2", "seeds = [9]")
    assert "was run with episodes = 5" in cli("study", write(other_seeds))[2]


SUITE = """
steps = 600
seeds = 1
episodes = 4
[settings]
replay = { warmup = 100, capacity = 5000 }

[games."toys:Bandit"]
random = 0.5
reference = 2.5

[games."toys:Level-v0"]
seconds = 0.3
episodes = 2
settings.env.args = { pay = 5 }
random = 1
reference = 3

[games."toys:Endless"]
measure = "score_per_death"
max_steps = 7

[arms.plain]
[arms.double]
learning.double = true
"""


def test_each_game_has_its_own_terms_and_all_are_summed_up_on_one_scale(cli):
    status, output, _ = cli("study", write(SUITE), "--game", "toys:Bandit")
    assert (status, len(rows("runs/s/results.csv")), "lacks games" in output) == (0, 2, True)
    assert "the nearest is 'toys:Bandit'" in cli("study", "s.toml", "--game", "toys:bandt")[2]

    study = pixelq.study("s.toml")
    assert [arm.values for arm in study.arms_on("toys:Endless")] == [[28], [28]]
    assert [arm.values for arm in study.overall] == [[0.25, 2]] * 2
    assert study.overall[1].difference.interval == (0, 0)  # paired, though the games differ widely
    assert [float(row["iqm"]) for row in rows("runs/s/summary.csv")[-2:]] == [1.125] * 2
    (timed,) = Path("runs/s").glob("*level*/plain/seed-0")
    assert RunFolder(timed).settings().budget.seconds == 0.3
    assert [run["episodes"] for run in study.runs] == [4, 4, 2, 2, 4, 4]
    assert read_design("runs/s/design.toml").terms("toys:Endless") == study.design.terms(
        "toys:Endless"
    )
    text = Page(pixelq.report("runs/s")).text
    assert "after 0.3 seconds. Random play: 1" in text
    assert "All games" in text

    for old, new in ("episodes = 2", "episodes = 3"), ("0.3", "0.4"), ("pay = 5", "pay = 6"):
        assert "was run with" in cli("study", write(SUITE.replace(old, new)))[2]
        assert "was run with" in cli("study", "s.toml", "--game", "toys:Bandit")[2]

    more_seeds = study.design.model_copy(update={"seeds": [0, 1]})
    assert Study(study.path, more_seeds, study.runs, {}).overall[1].verdict == "lacks games"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("steps = 600", "", "toys:Bandit has no budget"),
        ("seconds = 0.3", "seconds = 1\nsteps = 1", "'toys:Level-v0': give `steps` or `seconds`"),
        ("reference = 3", "", "both `random` and `reference`"),
        ("reference = 3", "reference = 1", "must differ"),
        ("max_steps", "seeds", "`seeds` is for the whole study"),
        (
            "max_steps = 7",
            "settings.network.channels = 3",
            "'toys:Endless', network.channels has no",
        ),
        ("max_steps", "max_step", "'toys:Endless': unknown setting 'max_step'"),
        ("settings.env.args = { pay = 5 }", "settings.seed = 1", "a study sets seed itself"),
    ],
)
def test_a_fault_in_a_games_terms_is_named(old, new, message):
    with pytest.raises(pixelq.PixelqError, match=message):
        pixelq.study(write(SUITE.replace(old, new)))


def test_failures_are_reported_and_users_text_stays_text(cli):
    name = "=1+1 <script>[red]../x"
    study = SMALL.replace("pixelcopter", "toys:Faulty-v0").replace("seeds = 2", "seeds = [7]")
    study += f"""
    [arms.dies]
    env.args = {{ fault = "die" }}
    [arms.raises]
    env.args = {{ fault = "raise" }}
    [arms.'{name}']
    """
    status, output, errors = cli("study", write(study), "--out", "out")
    assert status == 1
    assert "dies, seed 7 failed: its process died with status 3" in errors
    assert "the joystick caught fire" in errors
    assert name in output
    results = {row["arm"]: row for row in rows("out/results.csv")}
    assert results.keys() == {"dies", "raises", f"'{name}"}
    assert float(results[f"'{name}"]["mean_return"]) == 7
    assert results["raises"]["failure"].endswith("caught fire")

    page = Page(pixelq.report("out"))
    assert name in page.text
    assert "Only 1 of its 3 runs" in page.text
    assert "script" not in {tag for tag, _ in page.tags}


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_study_resumes_to_the_same_result(spawn, cli, train, stop):
    study = write(LONG)
    process, run = spawn("study", study), RunFolder(Path("runs/s/pixelcopter/fast/seed-0"))
    while not run.last_metrics():
        assert process.poll() is None
        time.sleep(0.01)
    workers = psutil.Process(process.pid).children()
    process.send_signal(stop)
    errors = process.communicate(timeout=60)[1]  # the workers hold its pipes until they end
    assert workers
    assert ("same command" in errors) == (stop == signal.SIGTERM)
    assert "Traceback" not in errors
    before = list(run.metrics())
    assert run.checkpoints()
    assert before[-1]["progress"] < 1

    if stop == signal.SIGKILL:  # finishing a run by hand does not stand for the study's evaluation
        assert cli("resume", run.path, "--episodes", 2)[0] == 0
    assert [one["episodes"] for one in pixelq.study(study).runs] == [5]
    assert list(run.metrics())[: len(before)] == before
    alone = train("pixelcopter", 40_000, learning__steps_per_update=64)
    assert (run.path / "best.safetensors").read_bytes() == alone.path.read_bytes()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TWO_ARMS + "[arms.last]\nlearning.rat = 1", "'last' on pixelcopter: unknown setting"),
        (TWO_ARMS + "[arms.last]\npreset = 'slow'", "unknown preset"),
        (TWO_ARMS + "[arms.last]\nreplay.capacity = 1e10", "GB of memory"),
        (TWO_ARMS + "[arms.last]\nbudget.seconds = 5", "from `seconds`"),
        (TWO_ARMS + "[arms.last]\nmachine.threads = 0", "1 or more"),
        (TWO_ARMS + "[grid]\nlearning.double = [true]", "both by the grid and by the arm"),
        (SMALL + "[grid]\nlearning.rate = 0.1", "should be a list"),
        (SMALL + "[grid]\nlearning.rate = [0.1, 1e-1]", "twice"),
        (SMALL + "[grid]\n" + "".join(f"k{n} = [0, 1]\n" for n in range(40)), "over the limit"),
        (SMALL + "[grid]\nlearning.rate = [1, 1.0]", "twice"),
        (SMALL + "[grid]\nsteps = [1, 2]", "top of the file"),
        (SMALL + "[arms.lr0.5]", '[arms."lr0.5"]'),
        (SMALL + "[arms.a]\n[arms.'a ']", "a space at an end"),
        (SMALL + "[arms.A]\n[arms.a-559aea]", "'A' and 'a-559aea' would share a folder"),
        (SMALL + "[grid]\nlearning.double = ['true', true]", "the same name"),
        (SMALL + "machine.threads = 1000", "over this machine's"),
        (SMALL.replace("games", "game"), "the nearest is 'games'"),
        (SMALL.replace('"pixelcopter"', '"flappy", "Flappy"'), "'flappy' twice"),
        (SMALL + "[[arms]]\nname = 'a'", "[arms.NAME]"),
        (SMALL + "measure = 'mean_score'", "top of the file"),
        (SMALL.replace("seeds = 2", "seeds = [1, 1]"), "has 1 twice"),
        (SMALL.replace("seeds = 2", "seeds = 0"), "a count from 1"),
        (SMALL.replace("seeds", "seed"), "the nearest is 'seeds'"),
        (SMALL.replace("steps = 3000", ""), "has no budget"),
        (SMALL.replace("3000", "300"), "nothing would be learned"),
        (SMALL.replace("pixelcopter", "flapy"), "the nearest is 'flappy'"),
    ],
)
def test_every_arm_is_checked_before_any_starts(cli, text, message):
    status, _, errors = cli("study", write(text))
    assert (status, errors.count("\n")) == (1, 1)
    assert message in errors
    assert not Path("runs").exists()


def test_a_folder_of_other_things_is_left_alone(cli):
    Path("mine").mkdir()
    write("notes", "mine/results.csv")
    assert "not an empty folder" in cli("study", write(SMALL), "--out", "mine")[2]
    assert [path.name for path in Path("mine").iterdir()] == ["results.csv"]


def test_arms_cross_with_the_grid():
    grid = "[grid]\npicture.size = [[8, 8], [9, 9]]\n'learning.loss' = ['l2']"
    assert list(read_design(write(TWO_ARMS + grid)).expanded_arms().items())[1:3] == [
        (
            "plain learning.loss=l2 picture.size=[9, 9]",
            {"picture.size": [9, 9], "learning.loss": "l2"},
        ),
        (
            "double learning.loss=l2 picture.size=[8, 8]",
            {"learning.double": True, "picture.size": [8, 8], "learning.loss": "l2"},
        ),
    ]


@given(st.permutations(["learning.rate = [0.1, 0.2]", "preset = ['fast']", "replay.n_step = [1]"]))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_a_stored_design_has_the_same_runs(lines):
    design = read_design(write(TWO_ARMS + "\n".join(["[grid]", *lines])))
    folder = StudyFolder(Path())
    folder.write_design(design)
    assert list(folder.design().trials()) == list(design.trials())


@given(st.text(), st.text())
def test_each_arm_has_its_own_folder_inside_the_study(one, other):
    paths = [Trial("ALE/Pong-v5", arm, 0).path for arm in (one, other, one.swapcase(), "..")]
    assert all(len(path.parts) == 3 and ".." not in path.parts for path in paths)
    assert len({str(path).lower() for path in paths}) == len({one, other, one.swapcase(), ".."})


@pytest.mark.parametrize(
    ("threads", "gigabytes", "workers"), [(1, 100, 8), (3, 100, 2), (8, 100, 1), (1, 4, 3)]
)
def test_workers_fit_the_cores_and_the_memory(monkeypatch, threads, gigabytes, workers):
    monkeypatch.setattr(machine, "cores", lambda requested=0: requested or 8)
    monkeypatch.setattr(machine, "available_memory", lambda: gigabytes * 10**9)
    changes = {"machine.threads": threads, "replay.capacity": 200_000}
    design = Design(games=["flappy"], steps=10**6, seeds=20, settings=changes)
    assert worker_count(plan_jobs(design, here=True)) == workers


@pytest.mark.parametrize(
    ("first", "second", "portion"),
    [("seconds", "seconds", 0.05), ("steps", "steps", 0.05), ("steps", "seconds", 0.25)],
)
def test_a_studys_progress_weighs_each_run_by_its_budget(first, second, portion):
    games = {"flappy": {first: 10_000}, "pixelcopter": {second: 90_000}}
    found = portions(plan_jobs(Design(games=games, seeds=2), here=False))
    assert [*found.values()] == pytest.approx([portion, 0.5 - portion] * 2)


@pytest.mark.parametrize("name", shipped_names())
def test_shipped_studies_have_distinct_arms_and_say_how_they_were_scaled(name):
    design = read_design(name)
    jobs = plan_jobs(design, here=False)
    assert len({job.settings.model_dump_json() for job in jobs}) == len(jobs)
    assert len(design.seeds) >= 5
    assert "fast" in design.note


def stored_study():
    """Its arms' folders, the first arm's first."""
    shutil.copytree(Path(__file__).parent / "data/format-1/study", "study")
    folder = StudyFolder(Path("study"))
    return [folder.run(trial).path.parent for trial in folder.design().trials()][:2]


@pytest.mark.parametrize(("arm", "verdict"), [(0, "first arm lacks seeds"), (1, "lacks seeds")])
@pytest.mark.parametrize("fault", ["failed", "no measure"])
def test_the_seeds_that_are_left_give_no_verdict(arm, verdict, fault):
    arms, folder = stored_study(), StudyFolder(Path("study"))
    changes = {"seeds": [0, 1, 2], "measure": "best_mean_return"}
    folder.write_design(folder.design().model_copy(update=changes))
    for index, path in enumerate(arms):
        shutil.copytree(path / "seed-1", path / "seed-2")
        for seed in range(3):
            metrics = path / f"seed-{seed}/metrics.jsonl"
            best = None if (index, seed, fault) == (arm, 2, "no measure") else 100 * index + seed
            row = json.loads(metrics.read_text()) | {"best_mean_return": best}
            metrics.write_text(json.dumps(row) + "\n")
    if fault == "failed":
        (arms[arm] / "seed-2/evaluation.json").unlink()
    result = Study.read(folder)
    assert result.arms[1].difference is None
    assert result.arms[arm].cells[1] == "2 of 3"
    assert rows(write(result.arms_csv(), "summary.csv"))[1]["verdict"] == verdict
    text = Page(pixelq.report("study")).text
    assert verdict in text
    assert "better" not in text


def test_tiny_returns_are_kept_and_reserved_names_get_a_folder(cli):
    study = SMALL.replace("pixelcopter", "toys:Bandit-v0").replace("seeds = 2", "seeds = 1")
    study += "env.args.rewards = [1.234567e-6, 1.234567e-6]\n[arms.aux]\n[arms.'NUL.1']"
    status, output, _ = cli("study", write(study), "--out", "out")
    assert status == 0
    assert float(rows("out/results.csv")[0]["mean_return"]) == pytest.approx(1.234567e-6)
    assert float(rows("out/summary.csv")[0]["iqm"]) == pytest.approx(1.234567e-6)
    assert "1.235e-06" in output
    runs = list(Path("out").glob("*/*/seed-0"))
    assert "1.235e-06" in Page(pixelq.report("out")).text
    assert "1.235e-06" in Page(pixelq.report(runs[0])).text
    assert len(runs) == 2
    assert not {run.parent.name.partition(".")[0] for run in runs} & {"aux", "nul"}


@pytest.mark.parametrize("name", ["con", "com1.x", "design.toml", "results.csv", "report.html"])
def test_a_reserved_name_is_avoided_unless_a_stored_study_has_it(name):
    folder, trial = StudyFolder(Path()), Trial(name, "lr-100000", 0)
    assert folder.run(trial).path == Path(f"+{name}/lr-100000/seed-0")
    Path(name).mkdir()
    assert folder.run(trial).path == Path(f"{name}/lr-100000/seed-0")


def test_a_format_1_study_opens():
    shutil.copytree(Path(__file__).parent / "data/format-1/study", "study")
    page = Page(pixelq.report("study"))
    for row in rows("study/summary.csv"):
        assert f"{float(row['iqm']):.4g}" in page.text
    assert [tag for tag, _ in page.tags].count("img") == 2
