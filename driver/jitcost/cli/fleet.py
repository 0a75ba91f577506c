"""`jitcost fleet`: starts a study on many machines, watches it, and collects its results."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from jitcost.cli import compare, showing
from jitcost.cli.options import OnFleet
from jitcost.cli.printing import print_json
from jitcost.cli.progress import Progress
from jitcost.cli.requests import FleetCollectRequest, FleetStartRequest, FleetStatusRequest
from jitcost.core import defaults
from jitcost.core.errors import JitcostError
from jitcost.fleet import parcel, play
from jitstats.compare.document import Comparison
from jitstats.render.sections import Caution, Table
from jitstats.render.terminal import on_terminal
from jitstats.warnings import comparisons, listed
from specctl.tree import Tree

#: The run of a host on which no study was started.
_NO_RUN = "none"


def _play(
    action: str, request: OnFleet, order: Mapping[str, object], scratch: Tree
) -> list[play.Host]:
    return play.run(
        action,
        request.inventory,
        order,
        scratch.folder,
        Progress(),
        limit=request.limit,
        install=not request.no_install,
    )


def _end(
    request: OnFleet,
    hosts: Sequence[play.Host],
    comparison: Comparison | None = None,
    written: Sequence[Path] = (),
) -> None:
    """Prints the hosts and any comparison, and exits with 1 unless every host is sound."""
    runs = {host.run for host in hosts if host.sound} - {_NO_RUN}
    notices = [comparisons.MIXED_STUDIES()] if len(runs) > 1 else []
    if request.json:
        document: dict[str, object] = {"hosts": list(map(asdict, hosts)), **listed(notices)}
        if comparison:
            document["comparison"] = comparison
            document["written"] = list(map(str, written))
        print_json(document)
    else:
        rows = [[host.name, host.state, host.detail] for host in hosts]
        on_terminal([Table("Hosts", ["host", "state", ""], rows, range(0)), *map(Caution, notices)])
        if comparison:
            compare.print_comparison(comparison, written)
    if not all(host.sound for host in hosts):
        sys.exit(1)


def run_start(request: FleetStartRequest) -> None:
    with Tree() as scratch:
        order = parcel.make(request.study or [], scratch.folder / "package.zip")
        _end(request, _play("start", request, order, scratch))


def run_status(request: FleetStatusRequest) -> None:
    with Tree() as scratch:
        _end(request, _play("status", request, {}, scratch))


def _usual_folder(hosts: Sequence[play.Host]) -> Path:
    """Returns the folder that is named after the run which most hosts have."""
    runs = [host.run for host in hosts if host.run not in ("", _NO_RUN)]
    commonest = max(runs, key=runs.count, default="")
    return Path(defaults.RESULTS, f"fleet-{commonest}")


def run_collect(request: FleetCollectRequest) -> None:
    folders = []
    with Tree() as scratch:
        hosts = _play("collect", request, {}, scratch)
        out = request.out or _usual_folder(hosts)
        for host in hosts:
            if folder := play.unpack(host, scratch.folder, out):
                folders.append(folder)
    if not folders:
        _end(request, hosts)
        raise JitcostError(
            "no host has a finished round yet. See fleet status, and collect again later."
        )
    comparison, files = compare.side_by_side(folders, request.by)
    _end(request, hosts, comparison, showing.write(files, out))
