"""`jitcost asm FILE...`, and what it shares with a live capture."""

from collections.abc import Callable
from pathlib import Path

from jitasm.classify import CLASSES
from jitasm.table import SitesTable
from jitasm.tally import BARRIERS
from jitcost.capture import document, functions
from jitcost.cli.common import print_json, stated
from jitcost.cli.requests.code import Asm
from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitstats import capture_tables, terminal
from jitstats.format import CAPTURES


def show(request: Asm, capture: Callable[[Asm], document.Document]) -> None:
    shown = inputs.pick("class", request.show, [*CLASSES, *BARRIERS]) if request.show is not None else None
    found = capture(request)
    if request.function is not None:
        files = request.paths or sorted(Path(found["out"], CAPTURES).glob("*/*.jitdump"))
        found["functions"] = functions.find(files, request.function)
    if request.json:
        print_json(document.as_printed(found))
        return
    listings: list[str] = capture_tables.listings(found, shown) if shown else []
    listings += functions.as_text(found.get("functions", []))
    saved = [f"Results: {found['out']}"] if "out" in found else []
    verdict = [capture_tables.answer(found), *capture_tables.remarks(found)]
    if listings:  # All of stdout is then assembly.
        terminal.show([], [*map(capture_tables.comment, [*verdict, *saved]), "", *listings])
    else:
        terminal.show([], [*verdict, ""])
        terminal.show(capture_tables.tables(found), saved)


def _from_files(request: Asm) -> document.Document:
    if request.study or request.weighs() or request.instructions or stated(request).model_fields_set:
        raise BadInput("files are read as they are: the options for a live capture cannot go with them.")
    paths, out = request.paths or [], request.out
    if not out:
        return document.of_files(paths, request.window, None)
    from jitstats.store import Store, require_unoccupied  # It brings pandas, which only a folder needs.

    require_unoccupied(out)
    with document.drafted(out) as draft, SitesTable(draft) as table:
        found = document.of_files(paths, request.window, table)
        document.save(found, draft)
    Store.begin(out, document.manifest_of_files(paths))
    return {**found, "out": str(out)}


def run_asm(request: Asm) -> None:
    show(request, _from_files)
