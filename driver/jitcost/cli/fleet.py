"""`jitcost fleet`."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from jitcost.cli import compare, showing
from jitcost.cli.common import print_json
from jitcost.cli.progress import Progress
from jitcost.cli.requests import Collect, Start, Status
from jitcost.core import defaults
from jitcost.core.errors import JitcostError
from jitcost.fleet import parcel, play
from jitstats.compare.document import Comparison
from jitstats.render.sections import Caution, Table
from jitstats.render.terminal import on_terminal
from jitstats.warnings import comparisons, listed
from specctl.tree import Tree


def _play(
    action: str, request: Status, order: Mapping[str, object], scratch: Tree
) -> list[play.Host]:
    install = not request.no_install
    return play.run(
        action,
        request.inventory,
        order,
        scratch.folder,
        Progress(),
        limit=request.limit,
        install=install,
    )


def _end(
    hosts: Sequence[play.Host],
    as_json: bool,
    comparison: Comparison | None = None,
    written: Sequence[Path] = (),
) -> None:
    mixed = len({host.run for host in hosts if host.sound} - {"none"}) > 1
    notices = [comparisons.MIXED_STUDIES()] if mixed else []
    if as_json:
        more = {"comparison": comparison, "written": list(map(str, written))} if comparison else {}
        print_json({"hosts": list(map(asdict, hosts)), **listed(notices), **more})
    else:
        rows = [[host.name, host.state, host.detail] for host in hosts]
        on_terminal([Table("Hosts", ["host", "state", ""], rows, range(0)), *map(Caution, notices)])
        if comparison:
            compare.show(comparison, written)
    if not all(host.sound for host in hosts):
        sys.exit(1)


def run_start(request: Start) -> None:
    with Tree() as scratch:
        order = parcel.make(request.study or [], scratch.folder / "package.zip")
        _end(_play("start", request, order, scratch), request.json)


def run_status(request: Status) -> None:
    with Tree() as scratch:
        _end(_play("status", request, {}, scratch), request.json)


def run_collect(request: Collect) -> None:
    with Tree() as scratch:
        hosts = _play("collect", request, {}, scratch)
        runs = [host.run for host in hosts if host.run not in ("", "none")]
        out = request.out or Path(
            defaults.RESULTS, f"fleet-{max(runs, key=runs.count, default='')}"
        )
        folders = [folder for host in hosts if (folder := play.unpack(host, scratch.folder, out))]
    if not folders:
        _end(hosts, request.json)
        raise JitcostError(
            "no host has a finished round yet. See fleet status, and collect again later."
        )
    comparison, files = compare.side_by_side(folders, request.by)
    _end(hosts, request.json, comparison, showing.write(files, out))
