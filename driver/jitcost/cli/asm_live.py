"""`jitcost asm` without files, which captures the code of live arms."""

from functools import partial
from pathlib import Path

from jitcost.cli import asm, showing
from jitcost.cli.conducting import conduct, invocation_of
from jitcost.cli.requests import AsmRequest
from jitcost.cli.stating import with_usual_arms
from jitcost.core.errors import BadInput
from jitcost.experiments.capture.study import CaptureOptions
from jitcost.experiments.capturing import CaptureExperiment
from jitcost.study.mitigations import ALL_JIT
from jitstats.kinds.capture.document import Document


def _stated_options(request: AsmRequest) -> dict[str, object]:
    """Returns the fields of the capture's options that the user gave."""
    if request.step and (request.exact or request.trace):
        raise BadInput(
            "--step cannot be combined with --exact or --trace: it takes samples, while they "
            "count every instruction. Give one or the other."
        )
    if request.instructions and not request.trace:
        raise BadInput("--instructions sets the length of a trace, so it needs --trace FILE.xz.")
    options = CaptureOptions(window=request.window)
    if request.weighs_sites():
        options.windows = request.samples
    if request.exact or request.trace or request.step:
        options.exact = not request.step
    if request.trace:
        options.trace = str(request.trace)
    if request.instructions:
        options.instructions = request.instructions
    return options.model_dump(exclude_defaults=True)


def _present(request: AsmRequest, capture: Document) -> None:
    """Writes the report first, since the details are printed only where that fails."""
    written = showing.write_report_of(Path(capture["out"]))
    asm.print_capture(request, capture, written)


def run_live(request: AsmRequest) -> None:
    asm.shown_class(request)  # A mistake is refused before a browser starts.
    given = with_usual_arms(request, [ALL_JIT] if request.trace else ["none", ALL_JIT])
    experiment = CaptureExperiment(invocation_of("asm", request), _stated_options(request))
    conduct(experiment, given, partial(_present, request))
