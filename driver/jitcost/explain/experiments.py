"""From the user's --what-if to the experiments of each subtest."""

from collections.abc import Collection, Sequence
from functools import partial

from jitasm.naming import function_of, nearest
from jitasm.patching import CMOV, SEQUENCE, Selection, parse_selection
from jitcost.arms import naming
from jitcost.arms.session import Session
from jitcost.core.errors import BadInput
from jitcost.core.paths import HARNESS
from jitcost.explain.abilities import Abilities
from jitcost.harness.page import Page
from jitcost.protocols import warming
from jitcost.workloads.base import Workload
from jitstats.explanation.record import Experiment

#: With these goes the top function.
_DEFAULT = ("all", "index", "object", "string", "adjacent")


def parse(specs: Sequence[str]) -> list[Selection]:
    try:
        return list(dict.fromkeys(map(parse_selection, specs or _DEFAULT)))
    except ValueError as error:
        raise BadInput(f"--what-if {error}") from None


def _compiled(session: Session, workload: Workload, subtest: str, abilities: Abilities) -> set[str]:
    """The names of the workload's functions that have machine code after a warm-up."""
    content = workload.content([subtest])
    with session.naming_failures():
        session.open(content, subtest)
        page, files = session.page, naming.Files(session.page, content.scripts)
        session.instance.keep_code(page)
        parts = len(page.call("parts", subtest=subtest))
        for part in range(parts):
            page.call("setup", part=part)
            warming.warm_up([session], 1 / parts, partial(_run, page, part))
        blobs = files.shortened(naming.recorder(session, abilities.layout).current())
    functions = filter(None, (function_of(blob.name) for blob in blobs))
    return {function.name for function in functions if not function.file.startswith(HARNESS)}


def _run(page: Page, part: int, iterations: int) -> None:
    page.call("run", part=part, iterations=iterations)


def functions_by_subtest(
    session: Session, workload: Workload, selections: Sequence[Selection], abilities: Abilities
) -> dict[str, set[str]]:
    """Empty unless a selection names a function. A name that no subtest has is refused before anything is measured."""
    wanted = [selection.function for selection in selections if selection.function]
    if not wanted or "names" in abilities.unavailable:
        return {}
    found = {subtest: _compiled(session, workload, subtest, abilities) for subtest in workload.subtests}
    known = set[str]().union(*found.values())
    if unknown := [name for name in wanted if name not in known]:
        raise BadInput(f'no function "{unknown[0]}" has machine code in {workload.title}. {nearest(unknown[0], known)}')
    return found


def experiment(selection: Selection, key: str, abilities: Abilities, functions: Collection[str] | None) -> Experiment:
    """`functions` are those of the subtest, if they were looked for."""
    reason = abilities.unavailable.get("what_if")
    if selection.function and not reason:
        absent = functions is not None and selection.function not in functions
        reason = "This subtest has no such function." if absent else abilities.unavailable.get("names")
    return Experiment(name=selection.name, key=key, view=CMOV if selection.window else SEQUENCE, unavailable=reason)
