"""`jitcost fleet`: starts a study on many machines, watches it, and collects its results."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import jitstats
from jitcost.cli import compare, showing
from jitcost.cli.options import OnFleet
from jitcost.cli.printing import named_files, print_json
from jitcost.cli.progress import Progress
from jitcost.cli.requests import FleetCollectRequest, FleetStartRequest, FleetStatusRequest
from jitcost.core import defaults
from jitcost.core.errors import JitcostError
from jitcost.fleet import parcel, play, sharing
from jitstats.compare import pool
from jitstats.compare.document import Comparison
from jitstats.kinds.common.report import Report
from jitstats.kinds.registry import report_of
from jitstats.render.sections import Caution, Table, without_details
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


@dataclass
class _Collected:
    """What `collect` has made of the hosts' results."""

    comparison: Comparison
    written: list[Path]
    #: The report of a pooled study, or why its runs could not be pooled.
    pooled: Report | None = None
    refusal: str | None = None

    def document(self) -> dict[str, object]:
        return {
            "comparison": self.comparison,
            "pooled": self.pooled.document if self.pooled else None,
            "written": list(map(str, self.written)),
        }

    def show(self) -> None:
        if self.pooled:
            sections = without_details(self.pooled.terminal_sections())
            on_terminal([*sections, *named_files(self.written)])
        else:
            compare.print_comparison(self.comparison, self.written)


def _end(request: OnFleet, hosts: Sequence[play.Host], collected: _Collected | None = None) -> None:
    """Prints the hosts and what was collected, and exits with 1 unless all is sound."""
    runs = {host.run for host in hosts if host.sound} - {_NO_RUN}
    notices = [comparisons.MIXED_STUDIES()] if len(runs) > 1 else []
    if request.json:
        of_results = collected.document() if collected else {}
        print_json({"hosts": list(map(asdict, hosts)), **listed(notices), **of_results})
    else:
        rows = [[host.name, host.state, host.detail] for host in hosts]
        on_terminal([Table("Hosts", ["host", "state", ""], rows, range(0)), *map(Caution, notices)])
        if collected:
            collected.show()
    if collected and collected.refusal:
        raise JitcostError(collected.refusal)
    if not all(host.sound for host in hosts):
        sys.exit(1)


def run_start(request: FleetStartRequest) -> None:
    with Tree() as scratch:
        order = parcel.make(request.study or [], scratch.folder / "package.zip", pool=request.pool)
        _end(request, _play("start", request, order, scratch))


def run_status(request: FleetStatusRequest) -> None:
    with Tree() as scratch:
        _end(request, _play("status", request, {}, scratch))


def _usual_folder(hosts: Sequence[play.Host]) -> Path:
    """Returns the folder that is named after the run which most hosts have."""
    runs = [host.run for host in hosts if host.run not in ("", _NO_RUN)]
    commonest = max(runs, key=runs.count, default="")
    return Path(defaults.RESULTS, f"fleet-{commonest}")


def _add_pool(collected: _Collected, folders: Sequence[Path], out: Path) -> None:
    """Writes the pooled report beside the hosts' folders, or notes why there is none."""
    if len(folders) == 1:
        collected.refusal = (
            "only one host has finished a round, so there is nothing to pool yet. "
            "Run fleet collect again later."
        )
        return
    try:
        results = pool.pooled([jitstats.load(folder) for folder in folders], out)
    except jitstats.ResultsError as error:
        collected.refusal = str(error)
        return
    collected.pooled = report_of(results)
    collected.written += showing.write_report(collected.pooled)


def run_collect(request: FleetCollectRequest) -> None:
    folders = []
    folders_to_pool = []
    with Tree() as scratch:
        hosts = _play("collect", request, {}, scratch)
        out = request.out or _usual_folder(hosts)
        for host in hosts:
            if folder := play.unpack(host, scratch.folder, out):
                folders.append(folder)
                if host.run.startswith(sharing.POOL_PREFIX):
                    folders_to_pool.append(folder)
    if not folders:
        _end(request, hosts)
        raise JitcostError(
            "no host has finished a round yet. "
            "Check fleet status, and run fleet collect again later."
        )
    comparison, files = compare.side_by_side(folders, request.by)
    collected = _Collected(comparison, showing.write(files, out))
    if folders_to_pool:
        _add_pool(collected, folders_to_pool, out)
    _end(request, hosts, collected)
