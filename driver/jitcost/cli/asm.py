"""`jitcost asm FILE...`, and the printing that it shares with a live capture."""

from collections.abc import Sequence
from pathlib import Path

from jitasm.capture.tally import BARRIERS
from jitasm.classify.rules import CLASSES
from jitcost.cli.printing import named_files, print_json
from jitcost.cli.requests import AsmRequest
from jitcost.cli.stating import stated
from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.experiments import jitdumps
from jitcost.experiments.capture import document, functions
from jitstats.kinds.capture import listings, sentences, tables
from jitstats.kinds.capture.document import Document
from jitstats.render.sections import without_details
from jitstats.render.terminal import on_terminal
from jitstats.store.format import CAPTURES


def shown_class(request: AsmRequest) -> str | None:
    """Returns the class that --show names, or refuses it."""
    if request.show is None:
        return None
    return inputs.pick("class", request.show, [*CLASSES, *BARRIERS])


def _listings(request: AsmRequest, capture: Document) -> list[str]:
    """Returns the lines of assembly that --show and --function ask for."""
    lines: list[str] = []
    if guard_class := shown_class(request):
        lines += listings.of_class(capture, guard_class)
    lines += functions.as_text(capture.get("functions", []))
    return lines


def print_capture(request: AsmRequest, capture: Document, written: Sequence[Path] = ()) -> None:
    """Prints a capture. Where a report was `written`, the details are left to it."""
    if request.function is not None:
        files = request.paths or sorted(Path(capture["out"], CAPTURES).glob("*/*.jitdump"))
        capture["functions"] = functions.find(files, request.function)
    if request.json:
        print_json(document.as_printed(capture))
        return
    saved = [f"Results: {capture['out']}"] if "out" in capture else []
    if assembly := _listings(request, capture):  # All of stdout is then assembly.
        verdict = [sentences.answer(capture), *sentences.remarks(capture), *saved]
        on_terminal([*map(listings.comment, verdict), "", *assembly])
    elif written:
        on_terminal([*without_details(tables.sections(capture)), *saved, *named_files(written)])
    else:
        on_terminal([*tables.sections(capture), *saved])


def _has_live_options(request: AsmRequest) -> bool:
    if request.study or request.resume or request.weighs_sites() or request.instructions:
        return True
    return bool(stated(request).model_fields_set)


def run_on_files(request: AsmRequest) -> None:
    if _has_live_options(request):
        raise BadInput(
            "asm FILE reads existing jitdump files, so the options for a live capture do not "
            "apply. Leave out either the files or those options."
        )
    shown_class(request)  # A mistake is refused before the files are read.
    files = request.paths or []
    if request.out:
        capture = jitdumps.describe_into(request.out, files, request.window)
    else:
        capture = jitdumps.describe(files, request.window)
    print_capture(request, capture)
