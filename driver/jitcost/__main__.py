"""The list of commands. Each imports what is slow or Linux-only when it runs, so --help works anywhere."""

import sys

import typer

from jitcost import interrupts
from jitcost.cli.doctor import doctor
from jitcost.cli.matrix import matrix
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
for command in (matrix, doctor, report):
    app.command()(command)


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
        with exit_on_error(ResultsError):
            app(prog_name="jitcost")


if __name__ == "__main__":
    main()
