"""Arguments and options that several commands share."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def may_name_a_module(name: str | None) -> str | None:
    """The module may be a file in this folder. Last on the path, so that it shadows nothing."""
    module, colon, _ = (name or "").partition(":")
    package = module.partition(".")[0]
    if (
        colon
        and package.isidentifier()
        and (Path(package).is_dir() or Path(f"{package}.py").exists())
    ):
        sys.path.append(str(Path.cwd()))
    return name


Env = Annotated[
    str,
    Argument(
        metavar="ENV", help="flappy, pixelcopter, or a Gymnasium id.", callback=may_name_a_module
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
Encoder = Annotated[
    str | None,
    Option(
        metavar="MODULE:NAME",
        help="Your own torch.nn.Module, or a function that makes one.",
        callback=may_name_a_module,
    ),
]
Episodes = Annotated[int, Option(min=0, help="Episodes in the closing evaluation; 0 skips it.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object on standard output.")]
EnvArgs = Annotated[
    list[str] | None,
    Option("--env-arg", metavar="KEY=VALUE", help="An argument for the environment. Repeatable."),
]
