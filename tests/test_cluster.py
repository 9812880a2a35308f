import os
import socket
import tomllib
from pathlib import Path

import pytest
from test_studies import LONG, write

import pixelq
from pixelq.runs.folder import RunFolder

STUDY = LONG.replace("seeds = 1", "seeds = 3") + "saving.checkpoint_seconds = 0.1\n"


@pytest.fixture
def loopback_ray(monkeypatch):
    """Ray reads these when it is first imported."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps Ray to loopback
    monkeypatch.setenv("RAY_health_check_period_ms", "500")


@pytest.fixture
def cluster(loopback_ray):
    """Two nodes, with a core each."""
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1"}
    nodes = Cluster(True, False, node | {"include_dashboard": False}, enable_token_auth=False)
    nodes.add_node(**node)
    yield nodes
    nodes.shutdown()


def test_a_cluster_that_loses_a_node_gives_the_local_results(cluster):
    runs = [RunFolder(Path(f"ray/pixelcopter/fast/seed-{seed}")) for seed in range(3)]

    def kill_a_node_once_both_work(progress):
        # Checkpoints here came over the network: a task has a folder of its own.
        saved = sum(bool(run.checkpoints()) for run in runs)
        if cluster.worker_nodes and saved and progress.share > 0.3:
            assert saved <= 2, "more runs at once than there are cores"
            cluster.remove_node(*cluster.worker_nodes, allow_graceful=False)

    study = tomllib.loads(STUDY)
    study["settings"] |= {
        "loss": lambda predicted, targets: (predicted - targets).abs(),
        "targets": "pixelq.rules:double_targets",
    }
    remote = pixelq.study(study, "ray", ray=cluster.address, callback=kill_a_node_once_both_work)
    assert not cluster.worker_nodes
    assert not remote.failures

    local = pixelq.study(study, "local")
    assert len(local.runs) == 3
    assert [run | {"seconds": 0} for run in remote.runs] == [
        run | {"seconds": 0} for run in local.runs
    ]
    for agent in Path("local").rglob("best.safetensors"):
        assert agent.read_bytes() == Path("ray", *agent.parts[1:]).read_bytes()


MORTAL = """
import os, pathlib, time, gymnasium, toys

class Mortal(toys.Cue):
    "Its process dies once, when the caller holds a checkpoint. Then it counts its steps."

    def outcome(self, action):
        here = pathlib.Path(__file__).parent
        if (here / "died").exists():
            with (here / "steps").open("a") as steps:
                steps.write(".")
        elif (here / "saved").exists():
            (here / "died").touch()
            os._exit(1)
        else:
            time.sleep(0.0005)
        return super().outcome(action)

gymnasium.register("Mortal-v0", Mortal)
"""


def test_a_retried_task_goes_on_from_its_last_checkpoint(request, monkeypatch, tmp_path):
    Path("mortal.py").write_text(MORTAL)
    monkeypatch.syspath_prepend(tmp_path)
    paths = [os.environ.get("PYTHONPATH", ""), str(tmp_path), str(Path(__file__).parent)]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, paths)))
    study = STUDY.replace("pixelcopter", "mortal:Mortal-v0").replace("seeds = 3", "seeds = 1")
    study = study.replace("40_000", "20_000") + "env.stepping = 'serial'"

    def note_a_late_checkpoint(_):
        saved = Path("ray").glob("*/*/seed-0/checkpoint-*.zip")
        if any(int(path.stem.partition("-")[2]) >= 2000 for path in saved):
            Path("saved").touch()

    address = request.getfixturevalue("cluster").address
    result = pixelq.study(write(study), "ray", ray=address, callback=note_a_late_checkpoint)
    assert not result.failures
    assert 0 < Path("steps").stat().st_size < 19_000


def test_a_game_steps_in_another_process_after_a_cluster_was_used(cluster, train):
    cluster.shutdown()
    agent = train("CartPole-v1", 600, env__stepping="parallel")
    assert agent.description.steps >= 600


def test_an_address_with_no_cluster_is_refused(cli, loopback_ray):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in f"127.0.0.1:{closed.getsockname()[1]}", "no port":
            status, _, errors = cli("study", write(STUDY), "--ray", address)
            assert status == 1
            assert f"cannot join the Ray cluster at {address}" in errors
