"""The entry of the command line."""

import sys
from collections.abc import Callable
from functools import partial

import typer

import specctl.__main__
from jitasm import CaptureError
from jitcost.cli.commands import COMMANDS, FLEET_COMMANDS, Commands
from jitcost.cli.options import Measuring, Request
from jitcost.cli.parsing import HELP_OPTIONS, PlainHelpGroup, add_command
from jitcost.cli.progress import Progress
from jitcost.cli.requests import FleetStartRequest
from jitcost.core import inputs, interrupts
from jitcost.core.errors import BadInput, exit_on_error, for_bisection
from jitcost.core.events import Said
from jitcost.core.paths import VERSION
from jitcost.setup.python_env import users_environment
from jitstats import ResultsError


def _start(name: str, run: Callable[[Request], None], request: Request) -> None:
    if request.needs_linux() and sys.platform != "linux":
        raise BadInput(
            "this command needs Linux. On this system you can use report, compare and asm FILE."
        )
    if isinstance(request, Measuring):  # Before its module, which takes seconds to import.
        Progress()(Said(f"jitcost {name}: checking this machine and the build."))
    run(request)


def _add_commands(group: typer.Typer, commands: Commands) -> None:
    for name, (request_type, run) in commands.items():
        add_command(group, name, request_type, partial(_start, name, run))


app = typer.Typer(
    help=(
        "Measure what Spectre mitigations cost JavaScript engines. jitcost verifies that each "
        "mitigation is active before it reports a number.\n\n"
        "Start with doctor to see what this machine can measure, then run matrix. In a clone of "
        "the repository, write jitcost COMMAND as npm run COMMAND --, followed by the options."
    ),
    epilog="Example: jitcost matrix --browser firefox --quick",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings=HELP_OPTIONS,
    cls=PlainHelpGroup,
)
fleet = typer.Typer(
    help=(
        "Run one study on many machines, through Ansible.\n\n"
        "Use start to launch the study, status to follow it, and collect to fetch the results."
    ),
    epilog=f"Example: {FleetStartRequest.example}",
    no_args_is_help=True,
    cls=PlainHelpGroup,
)
app.add_typer(fleet, name="fleet")
_add_commands(app, COMMANDS)
_add_commands(fleet, FLEET_COMMANDS)


# This only lists it in the help. `main` starts it.
@app.command("specctl")
def _specctl() -> None:
    """Run any command with SSBD or indirect-branch restriction switched on or off."""


def main() -> None:
    words = sys.argv[1:]
    if words == ["--version"]:
        print(VERSION)
    elif words[:1] == ["specctl"]:
        # It has a parser of its own, which leaves the words of the user's command alone.
        sys.exit(specctl.__main__.main(words[1:], users_environment()))
    else:
        interrupts.install()
        with for_bisection(words), exit_on_error(ResultsError, CaptureError):
            inputs.require_utf8(words)
            app(prog_name="jitcost")
