"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

AgentName = Annotated[str, Argument(metavar="AGENT", help="A run folder or an agent file.")]
Run = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
NamedEnv = Annotated[
    str | None,
    Option("--env", metavar="ENV", help="The environment. Needed if its id names a module."),
]
Encoder = Annotated[
    str | None,
    Option(metavar="MODULE:NAME", help="Your own torch.nn.Module, or a function that makes one."),
]
Episodes = Annotated[int, Option(min=0, help="Episodes in the closing evaluation; 0 skips it.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object on standard output.")]
EnvArgs = Annotated[
    list[str] | None,
    Option("--env-arg", metavar="KEY=VALUE", help="An argument for the environment. Repeatable."),
]
