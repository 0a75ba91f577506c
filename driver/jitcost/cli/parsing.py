"""Makes a Typer command from a request, whose fields are its options."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from jitcost.cli.options import Request

Parsed = TypeVar("Parsed", bound=Request)
HELP_OPTIONS = {"help_option_names": ["-h", "--help"]}


def _without_type(switch: TyperOption | None) -> TyperOption | None:
    """Keeps Typer from showing --help as if it took a value of the type bool."""
    if switch:
        switch.metavar = ""
    return switch


class _PlainHelpCommand(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        """Prints the help without the Python type that Typer puts beside an argument."""
        for parameter in self.params:
            if isinstance(parameter, TyperArgument):
                parameter.display_type_rich = lambda ctx: None  # type: ignore[method-assign]
        super().format_help(ctx, formatter)

    def get_help_option(self, ctx: Any) -> TyperOption | None:
        return _without_type(super().get_help_option(ctx))


class PlainHelpGroup(TyperGroup):
    def get_help_option(self, ctx: Any) -> TyperOption | None:
        return _without_type(super().get_help_option(ctx))


def _description(request_type: type[Request]) -> str:
    """Returns a request's docstring with each paragraph on one line, for the terminal to wrap."""
    paragraphs = (request_type.__doc__ or "").split("\n\n")
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)


def add_command(
    group: typer.Typer, name: str, request_type: type[Parsed], run: Callable[[Parsed], object]
) -> None:
    """Adds a command that reads its options into a request, and passes that to `run`."""

    def command(**options: object) -> object:
        return run(request_type(**options))

    # Typer reads options from a signature, so the command gets that of its request.
    vars(command).update(__signature__=inspect.signature(request_type))
    command.__annotations__ = {}
    # Where a command follows, the first word that is no option begins it, with or without --.
    settings = {"allow_interspersed_args": not request_type.ends_in_a_command}
    register = group.command(
        name,
        help=_description(request_type),
        epilog=f"Example: {request_type.example}",
        context_settings=settings,
        cls=_PlainHelpCommand,
    )
    register(command)


def read_request(name: str, request_type: type[Request], words: list[str], within: str) -> object:
    """Returns the request of a command that runs within another, or an exit code after --help."""
    reader = typer.Typer(add_completion=False)
    add_command(reader, name, request_type, lambda request: request)
    return reader(words, prog_name=f"{within} {name}", standalone_mode=False)
