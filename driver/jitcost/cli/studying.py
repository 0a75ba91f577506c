"""The course of any command that runs a study: plan, introduce, run, show."""

import fcntl
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path

from jitcost import defaults, runner
from jitcost.cli import progress
from jitcost.cli.common import as_typed, print_json
from jitcost.cli.showing import show_results
from jitcost.errors import EXIT_INTERRUPTED, BadInput, JitcostError
from jitcost.study import resume
from jitcost.study.model import Study
from jitcost.study.plan import Plan
from jitcost.survey import Surveyor
from jitstats import terminal
from jitstats.format import Manifest
from jitstats.reading import read_manifest
from jitstats.store import Store, require_unoccupied


@dataclass(frozen=True)
class Invocation:
    command: str
    out: Path | None
    resume: bool
    dry_run: bool
    json: bool
    install: bool


def new_folder(label: str) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{label}"
    candidates = (Path(defaults.RESULTS, f"{stem}-{number}" if number > 1 else stem) for number in count(1))
    return next(folder for folder in candidates if not folder.exists())


def repeat_command(seed: int | None) -> list[str]:
    """This command, with its seed and without what belongs to this one run."""
    own = sys.argv[1 : sys.argv.index("--")] if "--" in sys.argv else sys.argv[1:]
    kept = [
        word
        for word, before in zip(own, ["", *own], strict=False)
        if word.partition("=")[0] not in ("--out", "--seed", "--json", "--wait")
        and before not in ("--out", "--seed")
    ]
    return [*kept, *([] if seed is None else ["--seed", str(seed)]), *sys.argv[1 + len(own) :]]


@contextmanager
def _sole_writer(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInput(f"another jitcost is writing to {folder}. Wait for it to end.") from None
        yield
    finally:
        os.close(descriptor)


def _show_plan(plan: Plan, manifest: Manifest, as_json: bool) -> None:
    if as_json:
        print_json(
            manifest.model_dump() | {"dry_run": True, "expected_seconds": progress.expected_seconds(plan)}
        )
    else:
        terminal.show(
            [], [*progress.introduction(plan), "This was a dry run: nothing was measured or written."]
        )


def _run(plan: Plan, store: Store, how: Invocation) -> None:
    failure = None
    with progress.Progress() as observer:
        observer.say(*progress.introduction(plan), "")
        try:
            runner.run(plan, store, observer)
        except (JitcostError, OSError) as error:
            failure = error
    results = store.results
    if results.rounds or not failure:
        show_results(results, how.json)
    if results.manifest.stopped == "interrupt" or (failure and results.rounds):
        again = as_typed([how.command, "--resume", "--out", str(results.folder)])
        print(f"The finished rounds are kept. To go on: {again}", file=sys.stderr)
    if failure:
        raise failure
    if results.manifest.stopped == "interrupt":
        sys.exit(EXIT_INTERRUPTED)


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
    with Surveyor(install=how.install, timeout=given.timeout_seconds) as surveyor:
        plan = prepare(given, surveyor)
        manifest = plan.manifest(repeat_command(plan.study.seed))
        folder = folder or new_folder(plan.arms[0].engine.title.lower().replace(" ", "-"))
        if stored:
            resume.require_same(folder, stored, manifest)
        if how.dry_run:
            _show_plan(plan, manifest, how.json)
            return
        created = None if stored else Store.create(folder, manifest)
        with _sole_writer(folder):
            _run(plan, created or Store.reopen(folder), how)
