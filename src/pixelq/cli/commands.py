"""The commands. Each imports what it needs, so that `--help` stays quick."""

import gc
import json
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import pixelq
from pixelq.cli import options
from pixelq.config.reference import preset_as_toml, preset_summaries
from pixelq.config.sources import read_pairs
from pixelq.errors import NoBetterThanChance
from pixelq.figures import figure

app = typer.Typer(
    help="Learn to play games from their pixels by deep Q-learning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
def train(
    env: options.Env,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="fast by default. See `pixelq presets`.")
    ] = None,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="Settings.")] = None,
    pairs: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting. Repeatable.")
    ] = None,
    seed: Annotated[int | None, options.count("0 unless the settings give one.")] = None,
    steps: Annotated[int | None, options.count("Environment steps to train for.")] = None,
    seconds: Annotated[float | None, Option(help="Time to train for; 120 by default.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="runs/ENV-N by default.")] = None,
    start_from: Annotated[
        str | None, Option("--from", metavar="AGENT", help="Start from this agent's weights.")
    ] = None,
    pixels: Annotated[bool, Option("--pixels", help="Learn from render().")] = False,
    env_args: options.EnvArgs = None,
    encoder: options.Encoder = None,
    targets: options.Targets = None,
    loss: options.Loss = None,
    explore: options.Explore = None,
    device: Annotated[str | None, Option(metavar="auto|cpu|cuda")] = None,
    tensorboard: Annotated[bool, Option("--tensorboard", help="Log for TensorBoard too.")] = False,
    episodes: options.Episodes = None,
    as_json: options.Json = False,
) -> None:
    """Train an agent in a new run folder, then evaluate it."""
    _import_for_good("train")
    _train_and_report(
        lambda: pixelq.train(
            env,
            steps=steps,
            seconds=seconds,
            seed=seed,
            out=out,
            preset=preset,
            config=config,
            settings=read_pairs((pairs or []) + ["saving.tensorboard=true"] * tensorboard),
            env_args=read_pairs(env_args or ()),
            pixels=pixels or None,
            device=device,
            encoder=encoder,
            targets=targets,
            loss=loss,
            explore=explore,
            start_from=start_from,
            progress=True,
        ),
        episodes,
        as_json,
    )


@app.command()
def resume(
    run: options.Run,
    steps: Annotated[int | None, options.count("Train this many more steps.")] = None,
    seconds: Annotated[float | None, Option(help="Train this much longer.")] = None,
    env: options.NamedEnv = None,
    encoder: options.Encoder = None,
    targets: options.Targets = None,
    loss: options.Loss = None,
    explore: options.Explore = None,
    episodes: options.Episodes = None,
    as_json: options.Json = False,
) -> None:
    """Finish a run that was stopped, or extend one."""
    _import_for_good("resume")
    _train_and_report(
        lambda: pixelq.resume(
            run,
            steps=steps,
            seconds=seconds,
            env=env,
            encoder=encoder,
            targets=targets,
            loss=loss,
            explore=explore,
            progress=True,
        ),
        episodes,
        as_json,
    )


@app.command("eval")
def evaluate(
    agent: options.AgentName,
    env: options.NamedEnv = None,
    episodes: Annotated[int, options.count()] = 100,
    max_steps: Annotated[
        int | None, options.count("Cap on an episode; by default the one in training.")
    ] = None,
    seed: Annotated[int, options.count()] = 0,
    env_args: options.EnvArgs = None,
    encoder: options.Encoder = None,
    baseline: Annotated[bool, Option(help="Play some episodes at random too.")] = True,
    as_json: options.Json = False,
) -> None:
    """Play fresh episodes to their ends and report the scores."""
    _import_for_good("evaluate")
    with _standard_output_kept_clean():
        result = pixelq.evaluate(
            pixelq.load(agent, encoder=encoder),
            env,
            episodes=episodes,
            max_steps=max_steps,
            seed=seed,
            env_args=read_pairs(env_args or ()),
            baseline=baseline,
            progress=True,
        )
    typer.echo(json.dumps(asdict(result)) if as_json else result)


@app.command()
def watch(
    agent: options.AgentName,
    env: options.NamedEnv = None,
    video: Annotated[
        Path | None,
        Option(metavar="FILE.mp4|FILE.gif", help="Write one episode; needs no display."),
    ] = None,
    max_steps: Annotated[int | None, options.count("Cap on an episode; 900 in a video.")] = None,
    seed: Annotated[int, options.count()] = 0,
    env_args: options.EnvArgs = None,
    encoder: options.Encoder = None,
    saliency: Annotated[
        bool, Option("--saliency", help="Show what each decision rested on.")
    ] = False,
) -> None:
    """See an agent play, with its view and its Q-values. Follows a run in training."""
    _import_for_good("watch")
    arguments = read_pairs(env_args or ())
    pixelq.watch(
        agent,
        env,
        video=video,
        max_steps=max_steps,
        seed=seed,
        env_args=arguments,
        encoder=encoder,
        saliency=saliency,
    )
    if video:
        typer.echo(f"Video: {video}")


@app.command()
def play(
    game: options.Env,
    ghost: Annotated[
        str | None, Option(metavar="AGENT", help="Race this agent, such as the game's own name.")
    ] = None,
    seed: Annotated[int | None, options.count("Fixes the courses.")] = None,
    env_args: options.EnvArgs = None,
    encoder: options.Encoder = None,
) -> None:
    """Play a game yourself. The window shows the keys."""
    _import_for_good("play")
    best = pixelq.play(
        game, ghost=ghost, seed=seed, env_args=read_pairs(env_args or ()), encoder=encoder
    )
    typer.echo(f"Best score: {figure(best)}")


@app.command()
def report(
    runs: Annotated[list[Path], Argument(metavar="RUN_OR_STUDY...", help="Run or study folders.")],
    out: Annotated[
        Path | None,
        Option(metavar="FILE.html", help="report.html by default, inside a single folder."),
    ] = None,
    env: options.NamedEnv = None,
    encoder: options.Encoder = None,
) -> None:
    """Write one HTML page, which opens offline, on runs or studies."""
    _import_for_good("report")
    typer.echo(f"Report: {pixelq.report(runs, out, env=env, encoder=encoder)}")


@app.command()
def study(
    file: Annotated[
        str, Argument(metavar="STUDY.toml", help="A study file, or a shipped study's name.")
    ],
    out: Annotated[Path | None, Option(metavar="DIR", help="runs/STUDY by default.")] = None,
    game: Annotated[
        list[str] | None, Option(metavar="NAME", help="Run only this game of it. Repeatable.")
    ] = None,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster.")] = None,
) -> None:
    """Compare settings over many seeds. Run it again to go on after a stop."""
    _import_for_good("study")
    from pixelq.cli.tables import print_study
    from pixelq.studies.design import read_design
    from pixelq.studies.jobs import IDEAS

    design = read_design(file)
    layers = [design.terms(name).settings for name in design.games]
    layers += design.expanded_arms().values()
    for name in [*design.games, *(layer.get(what) for layer in layers for what in IDEAS)]:
        options.may_name_a_module(str(name))
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with _standard_output_kept_clean():
            result = pixelq.study(file, out, games=game or (), ray=ray, progress=True)
    except KeyboardInterrupt, SystemExit:
        typer.echo("Stopped. The same command goes on from here.", err=True)
        raise
    print_study(result)
    if result.failures:
        raise pixelq.PixelqError(
            f"{len(result.failures):,} of the runs failed; the same command tries them again"
        )


@app.command()
def export(
    agent: options.AgentName,
    file: Annotated[Path, Argument(metavar="FILE.onnx")],
    encoder: options.Encoder = None,
) -> None:
    """Write an agent's network as ONNX."""
    _import_for_good("export")
    pixelq.export(pixelq.load(agent, encoder=encoder), file)
    typer.echo(f"Model: {file}")


@app.command()
def presets(name: Annotated[str | None, Argument(metavar="[NAME]")] = None) -> None:
    """List the presets, or print one as a commented TOML file to edit."""
    if name:
        typer.echo(preset_as_toml(name), nl=False)
    else:
        typer.echo("\n".join(f"{name:15}{about}" for name, about in preset_summaries().items()))


def _import_for_good(function: str) -> None:
    """Spares the collector all that is imported, during the command and when Python exits."""
    getattr(pixelq, function)
    gc.freeze()


@contextmanager
def _standard_output_kept_clean() -> Iterator[None]:
    """Environments print banners and debugging lines, which would spoil --json."""
    with redirect_stdout(sys.stderr):
        yield


def _train_and_report(run: Callable[[], pixelq.Agent], episodes: int | None, as_json: bool) -> None:
    from pixelq.runs.folder import RunFolder

    with _standard_output_kept_clean():
        try:
            with warnings.catch_warnings():
                if episodes != 0:
                    warnings.simplefilter("ignore", NoBetterThanChance)
                agent = run()
        except pixelq.TrainingInterrupted as interruption:
            typer.echo(interruption, err=True)
            raise typer.Exit(128 + interruption.signal_number) from None
        assert agent.path
        folder = RunFolder(agent.path.parent)
        last = folder.last_metrics() or {"steps": agent.description.steps, "seconds": 0}
        summary = {"run": str(folder.path)} | {key: last[key] for key in ("steps", "seconds")}
        typer.echo(
            f"{folder.path} is finished: {last['steps']:,} steps in {last['seconds']:.1f} s."
        )
        result = None if episodes == 0 else _closing_evaluation(agent, episodes, last["seconds"])
    if result:
        result.save(folder.path)
    if as_json:
        typer.echo(json.dumps(summary | (asdict(result) if result else {})))
        for line in result.diagnosis if result else ():
            typer.echo(line, err=True)
    elif result:
        typer.echo(result)


def _closing_evaluation(
    agent: pixelq.Agent, episodes: int | None, training_seconds: float
) -> pixelq.Evaluation:
    from pixelq.training.evaluation import EPISODES, in_proportion

    seconds = None if episodes else in_proportion(training_seconds)
    amount = (
        f"{episodes:,} episodes" if episodes else f"{EPISODES} episodes, or for {seconds:.0f} s"
    )
    typer.echo(f"Evaluating on {amount}. The run is saved; Ctrl-C skips this.")
    try:
        return pixelq.evaluate(agent, episodes=episodes or EPISODES, seconds=seconds, progress=True)
    except KeyboardInterrupt:
        typer.echo("Not evaluated. The run is saved, and `pixelq eval` can do that later.")
        raise typer.Exit(128 + signal.SIGINT) from None
