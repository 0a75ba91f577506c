"""Finds how the machine code differs between a patched build and its parent."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from jitasm import CaptureError
from jitasm.capture.documents import Exact
from jitasm.decode import jitdump
from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import function_of
from jitasm.decode.tiers import OPTIMISING, tier_of
from jitasm.naming.listing import listing
from jitcost.arms.arm import Arm
from jitcost.core.errors import JitcostError
from jitcost.core.events import Listener
from jitcost.core.paths import HARNESS
from jitcost.experiments.capture.study import CaptureOptions, captured, capturing, summarize
from jitcost.run import against
from jitcost.run.plan import Plan
from jitcost.run.runner import Runner
from jitstats.store.format import CAPTURES, CodeChange, Executed, FunctionChange
from jitstats.store.writing import Store
from specctl.tree import Tree

_FUNCTIONS_SHOWN = 10


class _FunctionKey(NamedTuple):
    """A function without its column, since versions of an engine count columns differently."""

    name: str
    file: str
    line: int


def _guards_by_function(files: Iterable[Path]) -> dict[_FunctionKey, Counter[str]]:
    """Counts the guards of each class in the last optimised code of the user's functions."""
    guards: dict[_FunctionKey, Counter[str]] = {}
    for file in files:
        last_code: dict[_FunctionKey, Blob] = {}
        with jitdump.Reader(file) as reader:
            for blob in reader:
                if tier_of(blob.name) not in OPTIMISING:
                    continue
                function = function_of(blob.name)
                if function and not function.file.startswith(HARNESS):
                    last_code[_FunctionKey(function.name, function.file, function.line)] = blob
        for key, blob in last_code.items():
            guards[key] = Counter(listing(blob, reader.architecture, text=False).classes)
    return guards


def change_between(arm: str, before: Iterable[Path], after: Iterable[Path]) -> CodeChange:
    """Compares the guards in the jitdump files of one arm in two builds."""
    old = _guards_by_function(before)
    new = _guards_by_function(after)
    in_both = sorted(old.keys() & new.keys())
    if not in_both:
        return CodeChange(arm=arm, unavailable="no named function was optimised in both builds.")

    def changed_guards(key: _FunctionKey) -> int:
        removed = old[key] - new[key]
        added = new[key] - old[key]
        return removed.total() + added.total()

    changed = sorted(filter(changed_guards, in_both), key=changed_guards, reverse=True)
    functions = [
        FunctionChange(name=key.name, file=key.file, line=key.line, before=old[key], after=new[key])
        for key in changed[:_FUNCTIONS_SHOWN]
    ]
    return CodeChange(
        arm=arm,
        compared=len(in_both),
        unmatched=len(old.keys() ^ new.keys()),
        before=sum((old[key] for key in in_both), Counter[str]()),
        after=sum((new[key] for key in in_both), Counter[str]()),
        functions=functions,
    )


def most_mitigated(arms: Sequence[Arm]) -> list[Arm]:
    """Returns the arm with the most classes of guard, and then any same arm in the parent build.

    Returns no arms if none has a mitigation that shows in machine code.
    """

    def classes(in_each_build: Sequence[Arm]) -> int:
        return sum(len(arm.sequences()) for arm in in_each_build)

    most = max(against.with_parents(arms), key=classes)
    return most if classes(most) else []


def _executed_by_tier(exact: Exact | None) -> dict[str, Executed]:
    assert exact
    executed = {"native": Executed(instructions=exact["native_instructions"])}
    for tier, of_tier in {**exact["by_tier"], "all": exact}.items():
        classes = dict(of_tier["counts"]["classes"])
        classes["lfence"] = of_tier["counts"]["lfence"]
        del classes["other"]  # No mitigation makes these.
        executed[tier] = Executed(instructions=of_tier["instructions"], classes=classes)
    return executed


def _jitdumps(store: Store, arm: Arm) -> list[Path]:
    return [file for _, file in captured(store.results, arm.name)]


def _capture_change(plan: Plan, tell: Listener, install: bool) -> CodeChange:
    """Captures one arm in both builds, in a folder that is not kept, and compares their code."""
    arms = most_mitigated(plan.arms)
    workload = plan.protocol.workload
    if not arms:
        return CodeChange(unavailable="no arm has a mitigation that shows in machine code.")
    if "paired" not in workload.protocols:
        return CodeChange(unavailable=f"{workload.title} cannot be run step by step.")
    study = plan.study.model_copy(update={"budget": None})
    if study.against and study.against.exact:
        options = CaptureOptions(windows=2, exact=True)
    else:
        options = CaptureOptions()
    with Tree() as scratch, ExitStack() as resources:
        narrowed = Plan(study, arms, [], plan.protocol, [], [])
        capture_plan = capturing(narrowed, options, resources, install=install)
        store = Store.create(scratch.folder / CAPTURES, capture_plan.manifest([]))
        Runner(capture_plan, store, tell).run()
        if store.results.manifest.stopped == "interrupt":
            raise KeyboardInterrupt
        patched, parent = arms
        change = change_between(patched.name, _jitdumps(store, parent), _jitdumps(store, patched))
        if options.exact:  # Both builds ran the same iterations, in the same cells.
            after, before = summarize(store)["captures"]
            change.executed_after = _executed_by_tier(after["exact"])
            change.executed_before = _executed_by_tier(before["exact"])
        return change


def add_code_change(plan: Plan, store: Store, tell: Listener, *, install: bool = False) -> None:
    """Stores how the code of a study's two builds differs. No failure here takes the times away."""
    try:
        store.update(code_change=_capture_change(plan, tell, install))
    except (JitcostError, CaptureError, OSError) as error:
        first_line = str(error).partition("\n")[0]
        store.update(code_change=CodeChange(unavailable=first_line))
    except KeyboardInterrupt:
        store.update(stopped="interrupt")
