"""Each learner behind one interface: `learn`, an `actor`, and the calls that make up its phases."""

from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace


@contextmanager
def open_racer(name, task, seed, threads):
    if name != "pixelq":
        yield _peer(name, task, seed, threads)
        return

    from pixelq.learning.actor import Actor
    from pixelq.learning.hardware import predict
    from pixelq.training.plan import make_plan
    from pixelq.training.session import open_session

    layer = {"seed": seed, "budget.steps": task.pixelq_steps, "machine.threads": threads}
    plan = make_plan(task.env, "fast", [layer, {"env.args": task.env_args}])
    with open_session(plan, None) as session:
        trainer = session.trainer
        executor, replay = trainer.executor, trainer.replay

        def actor():
            network = executor.learner.average
            return Actor(network.layout, partial(predict, network), task.episodes)

        def learn(goes_on):
            for _ in trainer.run():
                if not goes_on(trainer.clock.counters.steps, executor.updates):
                    break

        yield SimpleNamespace(
            learn=learn,
            picture=plan.description.picture,
            actor=actor,
            phases={
                "game": [(trainer.games, "send receive")],
                "acting": [(trainer.actor, "choose see")],
                "replay": [(replay, "sample reprioritise add")],
                "network": [(executor, "update")],
                "optimiser": [(executor.learner.optimiser, "step adapt")],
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
        actor=lambda: peer.actor(model, task.episodes),
        phases={
            "game": [(model.env, "step")],
            "acting": [(model, "_sample_action")],
            "replay": [(model, "_store_transition"), (model.replay_buffer, "sample")],
            "network": [(model, "train")],
            "optimiser": [(model.policy.optimizer, "step")],
        },
    )
