"""`matrix`, `exec` and `micro`, and the course that they share: plan, introduce, run, show."""

import os
import shlex
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import get_args

from jitcost.arms.survey import Surveyor
from jitcost.capture import of_change
from jitcost.cli import judging
from jitcost.cli.common import new_folder, print_json, repeat_command, stated, variables
from jitcost.cli.introduction import introduction
from jitcost.cli.progress import Progress
from jitcost.cli.requests import groups, studies
from jitcost.cli.showing import enforce, limits, show_results
from jitcost.core import defaults, inputs
from jitcost.core.errors import EXIT_INTERRUPTED, BadInput, JitcostError, from_os
from jitcost.host import lock
from jitcost.run import resume
from jitcost.run.plan import Plan, prepare
from jitcost.run.runner import Runner
from jitcost.study import user_prefs
from jitcost.study.model import CommandSpec, Study
from jitcost.workloads.base import Workload
from jitcost.workloads.command import Command
from jitcost.workloads.micro import Micro
from jitstats import terminal
from jitstats.format import Better
from jitstats.reading import read_manifest
from jitstats.store import Store, require_unoccupied
from jitstats.summary import summarize


class Place:
    """Where a study runs: on this machine, unless `guest` gives another."""

    #: The user's command, where that is not the request's own.
    command: str | None = None
    surveyor: type[Surveyor] = Surveyor

    def plan(self, study: Study, surveyor: Surveyor, program: Callable[[Study], Workload] | None) -> Plan:
        return prepare(study, surveyor, program(study) if program else None)


_HERE = Place()


def _run(plan: Plan, store: Store, request: groups.Measuring, command: str, began: float) -> None:
    failure = None
    with Progress() as progress:
        progress.say(*introduction(plan), "")
        try:
            Runner(plan, store, progress).run(time.monotonic() - began)
            if (against := plan.study.against) and against.code and store.results.manifest.stopped != "interrupt":
                of_change.add(plan, store, progress)
        except (JitcostError, OSError) as error:
            failure = from_os(error) if isinstance(error, OSError) else error
    results = store.results
    if results.rounds or not failure:
        summary = summarize(results)
        if isinstance(request, groups.Judging):
            summary = judging.judged(request, summary, results.manifest)
        show_results(results, request.json, summary)
    if results.manifest.stopped == "interrupt" or (failure and results.sample_rows):
        start = f"npm run {command} --" if os.environ.get("JITCOST_VIA_NPM") else f"jitcost {command}"
        again = f"{start} --resume --out {shlex.quote(str(results.folder))}"
        again += "".join(f" {shlex.quote(word)}" for word in judging.gate_words(results.manifest))
        print(f"The finished cells are kept. To go on: {again}", file=sys.stderr)
    if failure:
        raise failure
    if results.manifest.stopped == "interrupt":
        sys.exit(EXIT_INTERRUPTED)
    enforce(request.fail_above or [], [results])
    if isinstance(request, groups.Judging):
        judging.enforce(request, summary)


def _sharpened(plan: Plan, request: groups.Judging) -> Plan:
    """With intervals of half the limit, no change passes and a change of twice the limit fails, nearly always."""
    found = judging.change_limits(request, plan.manifest([]), bool(plan.study.against))
    if not found or "precision" in plan.study.model_fields_set:
        return plan
    precision = min(plan.study.precision, max(min(found.values()) / 2, defaults.FINEST_FOR_A_GATE_PCT))
    return replace(plan, study=plan.study.model_copy(update={"precision": precision}))


def _conduct(
    request: groups.Measuring, place: Place, given: Study, program: Callable[[Study], Workload] | None = None
) -> None:
    """`given` states only what the user gave. A resumed study supplies the rest."""
    folder, stored, command = request.out, None, place.command or type(request).__name__.lower()
    if request.resume:
        folder = folder or resume.newest_folder()
        stored = read_manifest(folder)
        if stored.command[:1] != [command]:
            raise BadInput(f"{folder} was not made by {command}, so {command} cannot resume it.")
        if isinstance(request, groups.Judging):
            judging.require_gate(request, stored)
        given = resume.stored_study(stored).overlaid(given)
    elif folder:
        require_unoccupied(folder, ", or add --resume to go on with the study in it")
    surveyor = place.surveyor(install=not request.no_install, timeout=given.timeout_seconds)
    with lock.machine(request.wait, Progress()), surveyor:
        began = time.monotonic()
        plan = place.plan(given, surveyor, program)
        if isinstance(request, groups.Judging):
            plan = _sharpened(plan, request)
        manifest = plan.manifest(repeat_command(plan.study.seed, vars(request).get("argv") or []))
        limits(request.fail_above or [], manifest)
        folder = folder or new_folder(command if program or place.command else plan.arms[0].engine.title.lower())
        if stored:
            resume.require_same(folder, stored, manifest)
        if not request.dry_run:
            _run(plan, Store.reopen(folder) if stored else Store.create(folder, manifest), request, command, began)
        elif request.json:
            print_json(manifest.model_dump() | {"dry_run": True, "expected_seconds": plan.expected_seconds})
        else:
            terminal.show([], [*introduction(plan), "This was a dry run: nothing was measured or written."])


def _stated(request: groups.Measuring, rounds: int | None = None, **more: object) -> Study:
    """`rounds` holds where the request has no count of its own."""
    rounds = defaults.QUICK_ROUNDS if request.quick else rounds
    return stated(request, rounds=rounds if request.rounds is None else request.rounds, **more)


def _against(request: studies.Matrix) -> dict[str, object] | None:
    given = {
        "browser": request.against,
        "prefs": user_prefs.collect(None, request.against_pref or []),
        "env": variables("--against-env", request.against_env),
        "flags": request.against_flag,
    }
    if request.against == "":
        raise BadInput("--against is empty. Give the path of a build, or a version such as firefox@140.")
    found: dict[str, object] = {key: value for key, value in given.items() if value}
    if request.no_code and not (found or request.study or request.resume):
        raise BadInput("--no-code goes with --against.")
    return found | ({"code": False} if request.no_code else {}) or None


def run_matrix(request: studies.Matrix, place: Place = _HERE) -> None:
    given = _stated(request, against=_against(request))
    if request.quick and not given.subtests and given.workload.lower() == defaults.WORKLOAD:
        given.subtests = defaults.QUICK_SUBTESTS
    _conduct(request, place, given)


def run_micro(request: studies.Micro, place: Place = _HERE) -> None:
    told = request.precision or request.budget or request.resume or request.study
    given = _stated(request, None if told else defaults.MICRO_ROUNDS)
    _conduct(request, place, given, lambda study: Micro(study.subtests, study.cores, install=not request.no_install))


def _command_spec(request: studies.Exec, argv: list[str]) -> CommandSpec:
    if request.better and not request.metric:
        raise BadInput("--better gives the direction of --metric. Wall time needs none.")
    try:
        words = shlex.split(request.prepare or "")
    except ValueError as error:
        raise BadInput(f"--prepare cannot be split into words: {error}.") from None
    if operators := {"&&", "||", "|", ";", ">", ">>", "<"} & set(words):
        raise BadInput(f"--prepare has no shell for {operators.pop()}. Write --prepare \"sh -c '...'\".")
    better = inputs.pick("direction", request.better or "higher", get_args(Better))
    return CommandSpec(argv=argv, directory=str(Path.cwd()), prepare=words, metric=request.metric, better=better)


def run_exec(request: studies.Exec, place: Place = _HERE) -> None:
    if not request.argv and (request.metric or request.better or request.prepare):
        raise BadInput("--metric, --better and --prepare go with a command. Give it after --.")
    given = _stated(request, command=_command_spec(request, request.argv) if request.argv else None)
    _conduct(request, place, given, lambda study: Command(study.command, study.cores))
