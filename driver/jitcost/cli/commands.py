"""The table from each command to its request and its function.

Each function imports its module when it is called, so --help is quick and works on any system.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from jitcost.cli import requests
from jitcost.cli.options import Request


@contextmanager
def _importing() -> Iterator[None]:
    """Keeps the garbage collector from scanning imported objects, which live until exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _matrix(request: requests.MatrixRequest) -> None:
    with _importing():
        from jitcost.cli.costs import run_matrix
    run_matrix(request)


def _doctor(request: requests.DoctorRequest) -> None:
    with _importing():
        from jitcost.cli.doctor import run_doctor
    run_doctor(request)


def _asm(request: requests.AsmRequest) -> None:
    if request.paths:
        with _importing():
            from jitcost.cli.asm import run_on_files
        run_on_files(request)
    else:
        with _importing():
            from jitcost.cli.asm_live import run_live
        run_live(request)


def _report(request: requests.ReportRequest) -> None:
    with _importing():
        from jitcost.cli.report import run_report
    run_report(request)


def _compare(request: requests.CompareRequest) -> None:
    with _importing():
        from jitcost.cli.compare import run_compare
    run_compare(request)


def _micro(request: requests.MicroRequest) -> None:
    with _importing():
        from jitcost.cli.costs import run_micro
    run_micro(request)


def _explain(request: requests.ExplainRequest) -> None:
    with _importing():
        from jitcost.cli.explain import run_explain
    run_explain(request)


def _simulate(request: requests.SimulateRequest) -> None:
    with _importing():
        from jitcost.cli.simulate import run_simulate
    run_simulate(request)


def _guards(request: requests.GuardsRequest) -> None:
    with _importing():
        from jitcost.cli.guards import run_guards
    run_guards(request)


def _exec(request: requests.ExecRequest) -> None:
    with _importing():
        from jitcost.cli.costs import run_exec
    run_exec(request)


def _guest(request: requests.GuestRequest) -> None:
    with _importing():
        from jitcost.cli.guest import run_guest
    run_guest(request)


def _fleet_start(request: requests.FleetStartRequest) -> None:
    with _importing():
        from jitcost.cli.fleet import run_start
    run_start(request)


def _fleet_status(request: requests.FleetStatusRequest) -> None:
    with _importing():
        from jitcost.cli.fleet import run_status
    run_status(request)


def _fleet_collect(request: requests.FleetCollectRequest) -> None:
    with _importing():
        from jitcost.cli.fleet import run_collect
    run_collect(request)


#: By name, in the order of --help: a command's request, and the function that takes it.
Commands = dict[str, tuple[type[Request], Callable[[Any], None]]]

COMMANDS: Commands = {
    "matrix": (requests.MatrixRequest, _matrix),
    "doctor": (requests.DoctorRequest, _doctor),
    "asm": (requests.AsmRequest, _asm),
    "report": (requests.ReportRequest, _report),
    "compare": (requests.CompareRequest, _compare),
    "micro": (requests.MicroRequest, _micro),
    "explain": (requests.ExplainRequest, _explain),
    "simulate": (requests.SimulateRequest, _simulate),
    "guards": (requests.GuardsRequest, _guards),
    "exec": (requests.ExecRequest, _exec),
    "guest": (requests.GuestRequest, _guest),
}
FLEET_COMMANDS: Commands = {
    "start": (requests.FleetStartRequest, _fleet_start),
    "status": (requests.FleetStatusRequest, _fleet_status),
    "collect": (requests.FleetCollectRequest, _fleet_collect),
}
