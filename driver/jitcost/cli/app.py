"""The list of commands. A command's module is imported only when it runs, so --help is quick and works anywhere."""

import gc
import inspect
import sys
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from jitasm import CaptureError
from jitcost.cli import requests
from jitcost.cli.progress import Progress
from jitcost.cli.requests import Measuring, Request
from jitcost.core import inputs, interrupts
from jitcost.core.errors import BadInput, exit_on_error, for_bisection
from jitcost.core.events import Said
from jitcost.core.paths import VERSION
from jitcost.setup.python_env import users_environment
from jitstats import ResultsError
from specctl.__main__ import main as wrap


def _without_type(switch: TyperOption | None) -> TyperOption | None:
    """Typer would show --help as if it took a value of the type bool."""
    if switch:
        switch.metavar = ""
    return switch


class _Command(TyperCommand):
    def get_help_option(self, ctx: Any) -> TyperOption | None:
        return _without_type(super().get_help_option(ctx))


class _Group(TyperGroup):
    def get_help_option(self, ctx: Any) -> TyperOption | None:
        return _without_type(super().get_help_option(ctx))


app = typer.Typer(
    help="Measures what Spectre mitigations cost JavaScript engines, in configurations seen to be in force.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    cls=_Group,
)
fleet = typer.Typer(
    help="Run one study on many machines, through Ansible.", no_args_is_help=True, cls=_Group
)
app.add_typer(fleet, name="fleet")


def _run(request: Request) -> None:
    name = type(request).__name__.lower()
    if request.needs_linux() and sys.platform != "linux":
        raise BadInput("this needs Linux. Here you can use report, compare and asm FILE.")
    if isinstance(request, Measuring):  # Before its module, which takes seconds to import.
        Progress()(Said(f"jitcost {name}: checking this machine and the build."))
    gc.disable()  # What the imports make lives to the end, so looking through it is wasted.
    run = resolve_name(f"jitcost.cli.{request.module()}:run_{name}")
    gc.freeze()
    gc.enable()
    run(request)


def _add(group: typer.Typer, kind: type[Request], act: Callable[[Request], object] = _run) -> None:
    """Typer reads options from a signature, so the command gets that of its request."""

    def command(**options: object) -> object:
        return act(kind(**options))

    vars(command).update(__signature__=inspect.signature(kind))
    command.__annotations__ = {}
    # The first word that is not an option begins the user's command, with or without -- before it.
    settings = {"allow_interspersed_args": kind not in (requests.Exec, requests.Guest)}
    group.command(
        kind.__name__.lower(), help=kind.__doc__, context_settings=settings, cls=_Command
    )(command)


def read_request(kind: type[Request], words: list[str]) -> object:
    """Of a command that runs inside another. After --help it is an exit code."""
    reader = typer.Typer(add_completion=False)
    _add(reader, kind, lambda request: request)
    return reader(
        words, prog_name=f"jitcost guest -- {kind.__name__.lower()}", standalone_mode=False
    )


for (
    name
) in "Matrix Doctor Asm Report Compare Micro Explain Simulate Guards Exec Guest Bench".split():  # noqa: SIM905
    _add(app, getattr(requests, name))
for step in (requests.Start, requests.Status, requests.Collect):
    _add(fleet, step)


@app.command()
def specctl() -> None:
    """Run any command in a speculation state: specctl --ssbd prctl -- COMMAND."""


def main() -> None:
    if sys.argv[1:] == ["--version"]:
        print(VERSION)
    elif sys.argv[1:2] == [
        "specctl"
    ]:  # It has a parser of its own, which leaves the command's words alone.
        sys.exit(wrap(sys.argv[2:], users_environment()))
    else:
        interrupts.install()
        with for_bisection(sys.argv[1:]), exit_on_error(ResultsError, CaptureError):
            inputs.require_utf8(sys.argv[1:])
            app(prog_name="jitcost")
