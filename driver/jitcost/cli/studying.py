"""The course of any command that runs a study: plan, introduce, run, show."""

import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext

from jitcost import lock, runner
from jitcost.cli import progress
from jitcost.cli.common import Invocation, as_typed, new_folder, print_json
from jitcost.cli.showing import enforce, limits, show_results, write_report
from jitcost.errors import EXIT_INTERRUPTED, BadInput, JitcostError, from_os
from jitcost.study import resume
from jitcost.study.model import Study
from jitcost.study.plan import Plan
from jitcost.survey import Surveyor
from jitstats import terminal
from jitstats.format import Manifest
from jitstats.reading import read_manifest
from jitstats.store import Store, require_unoccupied


def repeat_command(seed: int | None, users_words: Sequence[str] = ()) -> list[str]:
    """This command, with its seed and without what belongs to this one run."""
    own = [word for word in sys.argv[1 : len(sys.argv) - len(users_words)] if word != "--"]
    kept = [
        word
        for word, before in zip(own, ["", *own], strict=False)
        if word.partition("=")[0] not in ("--out", "--seed", "--json", "--wait") and before not in ("--out", "--seed")
    ]
    return [*kept, *([] if seed is None else ["--seed", str(seed)]), *["--"] * bool(users_words), *users_words]


def _show_plan(plan: Plan, manifest: Manifest, as_json: bool) -> None:
    if as_json:
        print_json(manifest.model_dump() | {"dry_run": True, "expected_seconds": progress.expected_seconds(plan)})
    else:
        terminal.show([], [*progress.introduction(plan), "This was a dry run: nothing was measured or written."])


def _run(plan: Plan, store: Store, how: Invocation) -> None:
    failure = None
    with progress.Progress() as observer:
        observer.say(*progress.introduction(plan), "")
        try:
            runner.run(plan, store, observer)
        except JitcostError as error:
            failure = error
        except OSError as error:
            failure = from_os(error)
    results = store.results
    if results.rounds or not failure:
        show_results(results, how.json, write_report(results))
    if results.manifest.stopped == "interrupt" or (failure and results.rounds):
        again = as_typed([how.command, "--resume", "--out", str(results.folder)])
        print(f"The finished rounds are kept. To go on: {again}", file=sys.stderr)
    if failure:
        raise failure
    if results.manifest.stopped == "interrupt":
        sys.exit(EXIT_INTERRUPTED)
    enforce(how.fail_above, [results])


def conduct(given: Study, how: Invocation, prepare: Callable[[Study, Surveyor], Plan]) -> None:
    """`given` states only what the user gave. A resumed study supplies the rest."""
    folder, stored = how.out, None
    if how.resume:
        folder = folder or resume.newest_folder()
        stored = read_manifest(folder)
        if stored.command[:1] != [how.command]:
            raise BadInput(f"{folder} was not made by {how.command}, so {how.command} cannot resume it.")
        given = resume.stored_study(stored).overlaid(given)
    elif folder:
        require_unoccupied(folder, ", or add --resume to go on with the study in it")
    turn = nullcontext() if how.dry_run else lock.machine(how.wait)
    with turn, Surveyor(install=how.install, timeout=given.timeout_seconds) as surveyor:
        plan = prepare(given, surveyor)
        manifest = plan.manifest(repeat_command(plan.study.seed, how.users_words))
        limits(how.fail_above, manifest)
        folder = folder or new_folder(plan.arms[0].engine.title.lower() if how.command == "matrix" else how.command)
        if stored:
            resume.require_same(folder, stored, manifest)
        if how.dry_run:
            _show_plan(plan, manifest, how.json)
            return
        _run(plan, Store.reopen(folder) if stored else Store.create(folder, manifest), how)
