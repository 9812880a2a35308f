"""Arguments and options that several commands share."""

import sys
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option


def may_name_a_module(name: str | None) -> str | None:
    """The module may be a file in this folder. Last on the path, so that it shadows nothing."""
    module, colon, _ = (name or "").partition(":")
    package = module.partition(".")[0]
    if (
        colon
        and Path(package).name == package != ""
        and (Path(package).is_dir() or Path(f"{package}.py").exists())
    ):
        sys.path.append(str(Path.cwd()))
    return name


def _whole_number(text: str) -> int:
    try:
        number = Decimal(text)
    except InvalidOperation:
        number = Decimal("nan")
    if not number.is_finite() or number.adjusted() > 30 or number != int(number) or number < 0:
        raise BadParameter(f"{text!r} is not a whole number, such as 50000, 50_000 or 5e4")
    return int(number)


def count(about: str | None = None) -> Any:
    return Option(parser=_whole_number, metavar="N", help=about)


def _own(about: str) -> Any:
    return Option(metavar="MODULE:NAME", help=about, callback=may_name_a_module)


Env = Annotated[
    str,
    Argument(
        metavar="ENV",
        help="flappy, pixelcopter, a Gymnasium id, or MODULE:CLASS.",
        callback=may_name_a_module,
    ),
]
AgentName = Annotated[
    str, Argument(metavar="AGENT", help="A run folder, an agent file, flappy or pixelcopter.")
]
Run = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
NamedEnv = Annotated[
    str | None,
    Option(
        "--env",
        metavar="ENV",
        help="The environment. Needed if its id names a module.",
        callback=may_name_a_module,
    ),
]
Encoder = Annotated[str | None, _own("Your own torch.nn.Module, or a function that makes one.")]
Targets = Annotated[str | None, _own("Your own function from a batch to its targets.")]
Loss = Annotated[str | None, _own("Your own function from values and targets to losses.")]
Explore = Annotated[str | None, _own("Your own function from Q-values to actions.")]
Episodes = Annotated[
    int | None,
    count("Of the closing evaluation; 0 skips it. By default 100, or as many as time allows."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object on standard output.")]
EnvArgs = Annotated[
    list[str] | None,
    Option("--env-arg", metavar="KEY=VALUE", help="An argument for the environment. Repeatable."),
]
