"""`jitcost bench`."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

from jitcost import defaults
from jitcost.cli import common as option
from jitcost.errors import JitcostError

_ROUNDS = Option(min=2, metavar="N", help="Rounds of whole runs (default 6), or of each variant (default 10).")
_POOL = Option(metavar="DIR", help="Pool the variance of whole runs with an earlier benchmark's. Repeatable.")
_SCALING = Option(metavar="DIR", help="Time asm and compare on copies of this study and its capture.")


def bench(
    validate: Annotated[bool, Option("--validate", help="Look for bias and false alarms in paired.")] = False,
    peer: Annotated[bool, Option("--peer", help="Set paired beside Google's tachometer.")] = False,
    soak: Annotated[bool, Option("--soak", help="Kill 200 launches at random, and count what is left.")] = False,
    scaling: Annotated[Path | None, _SCALING] = None,
    rounds: Annotated[int | None, _ROUNDS] = None,
    pool: Annotated[list[Path] | None, _POOL] = None,
    browser: option.Browser = None,
    out: option.Out = None,
    wait: option.Wait = False,
    no_install: option.NoInstall = False,
) -> None:
    """jitcost's own benchmarks. With no option: the time to a ±1% interval, against whole runs."""
    option.require_linux("bench")
    from jitcost import bench, lock
    from jitcost.bench.rig import Rig
    from jitcost.survey import Surveyor
    from jitstats import terminal
    from jitstats.store import require_unoccupied
    from jitstats.tables import Table

    folder = out or option.new_folder("bench")
    require_unoccupied(folder)
    with lock.machine(wait), Surveyor(install=not no_install) as surveyor, TemporaryDirectory() as scratch:
        rig = Rig(surveyor, browser or defaults.BROWSER, folder)
        parts: list[tuple[object, Callable[[], list[Table]]]] = [
            (validate, lambda: bench.validation.bias(rig, rounds or 10)),
            (validate, lambda: [bench.validation.false_alarms(rig)]),
            (peer, lambda: [bench.peer.run(rig)]),
            (soak, lambda: [bench.soak.run(surveyor.engine(rig.browser))]),
            (
                scaling,
                lambda: [
                    run(scaling, Path(scratch)) for run in (bench.scaling.decoding, bench.scaling.comparing) if scaling
                ],
            ),
        ]
        failed = False
        for part in [part for asked, part in parts if asked] or [lambda: bench.speed.run(rig, rounds or 6, pool or [])]:
            tables = part()
            terminal.show(tables)
            failed |= any("FAILS" in row for table in tables for row in table.rows)
    if folder.exists():
        print(f"Results: {folder}")
    if failed:
        raise JitcostError("a check fails: see the tables above.")
