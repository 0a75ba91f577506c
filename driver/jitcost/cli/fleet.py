"""`jitcost fleet`."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Argument, Option, Typer

from jitcost import defaults
from jitcost.cli import common as option
from jitcost.cli import compare
from jitcost.errors import JitcostError
from jitcost.fleet import parcel, play

fleet = Typer(help="Run one study on many machines, through Ansible.", no_args_is_help=True)

Inventory = Annotated[Path, Option("--inventory", "-i", metavar="FILE", help="An Ansible inventory.")]
_STUDY = Argument(metavar="-- matrix|exec|micro [OPTION]...", help="The study that each host runs.")
_OUT = Option(metavar="DIR", help="Gets a folder for each host. Default: one in results/, named for the run.")


def _end(
    hosts: Sequence[play.Host], as_json: bool, comparison: dict[str, Any] | None = None, written: Sequence[Path] = ()
) -> None:
    from jitstats import tables, terminal

    mixed = len({host.run for host in hosts if host.sound} - {"none"}) > 1
    warnings = ["These hosts were last started with different studies."] * mixed
    if as_json:
        more = {"comparison": comparison, "written": list(map(str, written))} if comparison else {}
        option.print_json({"hosts": list(map(asdict, hosts)), "warnings": warnings, **more})
    else:
        rows = [[host.name, host.state, host.detail] for host in hosts]
        terminal.show(
            [tables.Table("Hosts", ["host", "state", ""], rows, range(0))], [f"Warning: {line}" for line in warnings]
        )
        if comparison:
            compare.show(comparison, written)
    if not all(host.sound for host in hosts):
        sys.exit(1)


@fleet.command()
def start(
    inventory: Inventory,
    study: Annotated[list[str] | None, _STUDY] = None,
    json: option.Json = False,
    no_install: option.NoInstall = False,
) -> None:
    """Copy this version to each host, set it up, and start the study detached. Given again, it resumes."""
    option.require_linux("fleet")
    with TemporaryDirectory(prefix="jitcost-") as scratch:
        order = parcel.make(study or [], Path(scratch, "package.zip"))
        _end(play.run("start", inventory, order, Path(scratch), install=not no_install), json)


@fleet.command()
def status(inventory: Inventory, json: option.Json = False, no_install: option.NoInstall = False) -> None:
    """Say how far each host's study has come."""
    option.require_linux("fleet")
    with TemporaryDirectory(prefix="jitcost-") as scratch:
        _end(play.run("status", inventory, {}, Path(scratch), install=not no_install), json)


@fleet.command()
def collect(
    inventory: Inventory,
    out: Annotated[Path | None, _OUT] = None,
    by: compare.By = "cpu",
    json: option.Json = False,
    no_install: option.NoInstall = False,
) -> None:
    """Fetch the results so far, and compare them across the machines."""
    option.require_linux("fleet")
    from jitcost.cli import showing
    from jitcost.fleet import collecting

    with TemporaryDirectory(prefix="jitcost-") as scratch:
        hosts = play.run("collect", inventory, {}, Path(scratch), install=not no_install)
        runs = [host.run for host in hosts if host.run not in ("", "none")]
        out = out or Path(defaults.RESULTS, f"fleet-{max(runs, key=runs.count, default='')}")
        folders = [folder for host in hosts if (folder := collecting.unpack(host, Path(scratch), out))]
    if not folders:
        _end(hosts, json)
        raise JitcostError("no host has a finished round yet. See fleet status, and collect again later.")
    comparison, files = compare.side_by_side(folders, by)
    _end(hosts, json, comparison, showing.write(files, out))
