"""Each learner behind one interface: `learn`, a `player`, and the calls that make up its phases."""

from contextlib import contextmanager
from types import SimpleNamespace


@contextmanager
def open_racer(name, task, seed, threads):
    if name != "pixelq":
        yield _peer(name, task, seed, threads)
        return

    from pixelq.agent import Player
    from pixelq.training.plan import make_plan
    from pixelq.training.session import open_session

    layer = {"seed": seed, "budget.steps": task.pixelq_steps, "machine.threads": threads}
    plan = make_plan(task.env, "fast", [layer, {"env.args": task.env_args}])
    with open_session(plan, None) as session:
        trainer = session.trainer
        learner, replay = trainer.learner, trainer.replay

        def learn(goes_on):
            for _ in trainer.run():
                if not goes_on(trainer.counters.steps, learner.updates):
                    break

        yield SimpleNamespace(
            learn=learn,
            picture=plan.description.picture,
            player=lambda: Player(learner.average, task.episodes),
            phases={
                "game": [(trainer._envs, "send receive")],
                "acting": [(learner.online, "predict")],
                "replay": [
                    (replay, "sample reprioritise complete_row"),
                    (replay.history, "add inputs"),
                ],
                "network": [(learner, "update")],
                "optimiser": [(learner._optimiser, "find_step take_step")],
                "other": [(trainer._explorer, "choose")],
            },
        )


def _peer(name, task, seed, threads):
    import peer
    import torch

    torch.set_num_threads(threads)
    model, picture, steps = (peer.tuned if name == "sb3-tuned" else peer.zoo)(task, seed)
    return SimpleNamespace(
        learn=lambda goes_on: model.learn(
            steps, lambda *_: goes_on(model.num_timesteps, model._n_updates)
        ),
        picture=picture,
        player=lambda: peer.Player(model),
        phases={
            "game": [(model.env, "step")],
            "acting": [(model, "_sample_action")],
            "replay": [(model, "_store_transition"), (model.replay_buffer, "sample")],
            "network": [(model, "train")],
            "optimiser": [(model.policy.optimizer, "step")],
        },
    )
