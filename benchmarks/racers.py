"""Each learner behind one interface: `learn`, `score`, and the calls that make up its phases."""

import tomllib
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from tasks import TASKS

RECIPES = Path(__file__).with_name("peer.toml")


@contextmanager
def open_pixelq(task_name, seed, device, threads=2):
    from pixelq import train  # noqa: F401  (the import that a user makes)
    from pixelq.agent import Agent
    from pixelq.training.evaluation import play
    from pixelq.training.plan import make_plan
    from pixelq.training.rounds import Rounds
    from pixelq.training.scores import summarise
    from pixelq.training.session import open_session

    task = TASKS[task_name]
    machine = {"threads": threads, "device": device}
    layer = {"seed": seed, "budget.steps": task.pixelq_steps, "machine": machine}
    plan = make_plan(task.env, "fast", [layer, {"env.args": task.env_args}])
    with open_session(plan, None) as session:
        trainer = session.trainer
        executor, replay = trainer.executor, trainer.replay

        def learn(goes_on):
            for _ in trainer.run():
                if not goes_on(trainer.clock.counters.steps, executor.updates):
                    break

        def score(seed):
            network, copies = plan.description.new_network(None), task.episodes
            network.load_state_dict(executor.learner.average.state_dict())
            actor = Agent(plan.description, network).actor(copies)
            with closing(plan.source.open(plan.interface, copies, 2, task.max_steps)) as envs:
                play(rounds := Rounds(actor, envs, copies, seed))
            result = summarise(rounds.episodes)
            return result.mean_score if task.counts_points else result.mean_return

        yield SimpleNamespace(
            learn=learn,
            score=score,
            phases={
                "game": [(trainer.games, "send receive")],
                "acting": [(trainer.actor, "choose see")],
                "replay": [(replay, "sample reprioritise add")],
                "network": [(executor, "update")],
                "optimiser": [(executor.learner.optimiser, "step adapt")],
            },
        )


@contextmanager
def open_peer(algorithm, task_name, seed, device, threads=None):
    import torch
    from peer import Peer

    recipe = tomllib.loads(RECIPES.read_text())[task_name][algorithm]
    torch.set_num_threads(threads or recipe["threads"])
    peer = Peer(algorithm, TASKS[task_name], recipe, seed, device)
    model = peer.model
    with closing(model.env):
        yield SimpleNamespace(
            learn=peer.learn,
            score=peer.score,
            phases=algorithm == "dqn"
            and {
                "game": [(model.env, "step")],
                "acting": [(model, "_sample_action")],
                "replay": [(model, "_store_transition"), (model.replay_buffer, "sample")],
                "network": [(model, "train")],
                "optimiser": [(model.policy.optimizer, "step")],
            },
        )


RACERS = {"pixelq": open_pixelq} | {name: partial(open_peer, name) for name in ("dqn", "ppo")}
