"""The list of commands. Each imports what is slow or Linux-only when it runs, so --help works anywhere."""

import sys

import typer

from jitasm import CaptureError
from jitcost import inputs, interrupts
from jitcost.cli.asm import asm
from jitcost.cli.bench import bench
from jitcost.cli.compare import compare
from jitcost.cli.doctor import doctor
from jitcost.cli.execute import execute
from jitcost.cli.fleet import fleet
from jitcost.cli.matrix import matrix
from jitcost.cli.micro import micro
from jitcost.cli.report import report
from jitcost.errors import exit_on_error
from jitcost.paths import VERSION
from jitcost.setup.python_env import users_environment
from jitstats import ResultsError
from specctl.__main__ import main as wrap

app = typer.Typer(
    help="Measures what Spectre mitigations cost JavaScript engines, in configurations seen to be in force.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (matrix, doctor, asm, report, compare, micro, bench):
    app.command()(command)
# The first word that is not an option begins the user's command, with or without -- before it.
app.command("exec", context_settings={"allow_interspersed_args": False})(execute)
app.add_typer(fleet, name="fleet")


@app.command()
def specctl() -> None:
    """Run any command in a speculation state: specctl --ssbd prctl -- COMMAND."""


def main() -> None:
    if sys.argv[1:] == ["--version"]:
        print(VERSION)
    elif sys.argv[1:2] == ["specctl"]:  # It has a parser of its own, which leaves the command's words alone.
        sys.exit(wrap(sys.argv[2:], users_environment()))
    else:
        interrupts.install()
        with exit_on_error(ResultsError, CaptureError):
            inputs.require_utf8(sys.argv[1:])
            app(prog_name="jitcost")


if __name__ == "__main__":
    main()
