"""`matrix`, `exec` and `micro`: the experiments that measure costs."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import cast, get_args

from jitasm import CaptureError
from jitcost.arms.survey import Surveyor
from jitcost.cli import gates, requests
from jitcost.cli.common import against_of, print_json, stated
from jitcost.cli.conducting import Experiment
from jitcost.cli.showing import show_results
from jitcost.core import defaults, inputs
from jitcost.core.errors import BadInput, JitcostError
from jitcost.core.events import Listener
from jitcost.experiments.capture import valgrind
from jitcost.experiments.capture.study import add_code_change
from jitcost.experiments.guards import inventory
from jitcost.run import against, kernel
from jitcost.run.plan import Plan, prepare
from jitcost.study.model import CommandSpec, DecimalMark, Study
from jitcost.workloads.base import Workload
from jitcost.workloads.command import Command
from jitcost.workloads.micro import Micro
from jitstats import gate
from jitstats.gate import Verdict
from jitstats.kinds.common.report import Report
from jitstats.kinds.registry import report_of
from jitstats.store.format import FORMAT, Better, Facts, Limits
from jitstats.store.writing import Store
from jitstats.warnings import builds


class Costs(Experiment):
    """This measures costs on this machine. `guest` gives it another place."""

    request: requests.Measuring
    #: This makes the workload of `exec` or `micro`.
    program: Callable[[Study], Workload] | None = None
    _limits: Limits
    _verdict: Verdict | None = None

    def label(self, plan: Plan) -> str:
        return plan.arms[0].engine.title.lower() if self.command == "matrix" else self.command

    def place(self, study: Study, surveyor: Surveyor) -> Plan:
        return prepare(study, surveyor, self.program(study) if self.program else None)

    def plan(self, study: Study, surveyor: Surveyor) -> Plan:
        plan = self.place(study, surveyor)
        manifest = self.stored or plan.manifest([])
        asked = gates.asked(self.request, manifest, has_before=bool(plan.study.against))
        self._limits = gates.added_up(manifest.limits, asked)
        for arm in plan.arms if plan.study.against and plan.study.against.exact else ():
            plan.protocol.workload.require_steps("--exact")
            valgrind.require_possible(
                arm.engine, plan.protocol.workload.content(plan.protocol.workload.subtests)
            )
        if study.subtests:  # A test that is named and fails has ended the command already.
            return plan
        broken = against.broken_subtests(plan.study, plan.protocol.workload, plan.arms)
        return replace(plan, warnings=[*plan.warnings, *broken]) if broken else plan

    def before(self, plan: Plan, store: Store, tell: Listener) -> None:
        """Where the code cannot be read, the costs still can. A gate then cannot tell."""
        store.update(limits=self._limits, verdict=None, stopped=None)
        manifest = store.results.manifest
        if not plan.study.against or manifest.guards or "guards" in manifest.unavailable:
            return
        try:
            store.update(guards=cast(Facts | None, inventory.of_plan(plan, tell)))
        except CaptureError as error:
            store.update(unavailable=manifest.unavailable | {"guards": str(error)})

    def failed(self, store: Store, failure: JitcostError) -> None:
        """A build that has lost a whole mitigation cannot be verified or measured. It is a bad commit all the same."""
        if not self._limits.has_arms:
            return
        verdict = self._conclude(store).summary["verdict"]
        if verdict["outcome"] == "fail":
            gates.say([f"The workload was not finished: {failure}"], on_stderr=True)
            gates.end_with(verdict, on_stderr=True)

    def after(self, plan: Plan, store: Store, tell: Listener) -> None:
        if plan.study.against and plan.study.against.code:
            add_code_change(plan, store, tell, install=self.install)

    def _conclude(self, store: Store) -> Report:
        """Sums the study up, and stores its verdict if it has limits."""
        report = report_of(store.results)
        self._verdict = report.summary.get("verdict")
        if self._verdict:
            gates.keep(store, self._verdict)
        return report

    def show(self, store: Store) -> None:
        show_results(self._conclude(store), self.request.json)

    def _fail_before_measuring(self, failure: against.BrokenByThePatch) -> None:
        """A subtest that was named cannot be left out, so there is a verdict and no folder."""
        gates.say([str(failure)], on_stderr=True)
        broken = builds.BROKEN_SUBTESTS(names=failure.name, first=failure.name)
        self._verdict = gate.judge(gate.Evidence(gate.findings_of([broken])), Limits())
        if self.request.json:
            print_json({"format": FORMAT, "verdict": self._verdict})

    def run(self, given: Study, program: Callable[[Study], Workload] | None = None) -> None:
        self.program = program
        try:
            self.conduct(given, dry_run=self.request.dry_run)
        except against.BrokenByThePatch as failure:
            if not gates.is_gated(self.request):
                raise
            self._fail_before_measuring(failure)
        if self._verdict:
            gates.end_with(self._verdict, on_stderr=self.request.json)


class _MicroCosts(Costs):
    """After its times it measures the kernel's steps, unless subtests were chosen, and the predictor if asked."""

    request: requests.Micro

    def place(self, study: Study, surveyor: Surveyor) -> Plan:
        self._surveyor = surveyor
        return super().place(study, surveyor)

    def before(self, plan: Plan, store: Store, tell: Listener) -> None:
        super().before(plan, store, tell)
        if self.request.predictor:  # A resume then does the same.
            store.update(kernel=store.results.manifest.kernel | {"wants_predictor": True})

    def after(self, plan: Plan, store: Store, tell: Listener) -> None:
        micro, wanted = (
            plan.protocol.workload,
            bool(store.results.manifest.kernel.get("wants_predictor")),
        )
        assert isinstance(micro, Micro)
        found, launches = kernel.measure(
            micro, plan.arms, self._surveyor, tell, steps=micro.is_whole, predictor=wanted
        )
        for launch in launches:
            launch.study = store.results.manifest.identity
        store.add(launches, [])
        store.update(kernel=found.model_dump(exclude_defaults=True) | {"wants_predictor": wanted})


def _stated(request: requests.Measuring, rounds: int | None = None, **more: object) -> Study:
    """`rounds` holds where the request has no count of its own."""
    rounds = defaults.QUICK_ROUNDS if request.quick else rounds
    return stated(request, rounds=rounds if request.rounds is None else request.rounds, **more)


def _against(request: requests.Matrix) -> dict[str, object] | None:
    found = against_of(request) or {}
    if (request.no_code or request.exact or request.allow_lost) and not (
        found or request.study or request.resume
    ):
        raise BadInput("--no-code, --exact and --allow-lost go with --against.")
    if request.no_code and request.exact:
        raise BadInput(
            "--exact counts what the code executes, and --no-code leaves the code out. Give one of them."
        )
    if request.no_code:
        found["code"] = False
    if request.exact:
        found["exact"] = True
    return found or None


def run_matrix(request: requests.Matrix, costs: Costs | None = None) -> None:
    given = _stated(request, against=_against(request))
    if request.quick and not given.subtests and given.workload.lower() == defaults.WORKLOAD:
        given.subtests = defaults.QUICK_SUBTESTS
    (costs or Costs(request)).run(given)


def run_micro(request: requests.Micro, costs: Costs | None = None) -> None:
    told = request.precision or request.budget or request.resume or request.study
    given = _stated(request, None if told else defaults.MICRO_ROUNDS)
    if costs and request.predictor:
        raise BadInput(
            "--predictor does not run in guests. Run micro --predictor on the machine itself."
        )
    costs = costs or _MicroCosts(request)
    costs.run(
        given, lambda study: Micro(study.subtests, study.cores, install=not request.no_install)
    )


def _command_spec(request: requests.Exec, argv: list[str]) -> CommandSpec:
    if request.better and not request.metric:
        raise BadInput("--better gives the direction of --metric. Wall time needs none.")
    if request.decimal_mark and not request.metric:
        raise BadInput("--decimal-mark says how to read --metric. Wall time needs none.")
    try:
        words = shlex.split(request.prepare or "")
    except ValueError as error:
        raise BadInput(f"--prepare cannot be split into words: {error}.") from None
    if operators := {"&&", "||", "|", ";", ">", ">>", "<"} & set(words):
        raise BadInput(
            f"--prepare has no shell for {operators.pop()}. Write --prepare \"sh -c '...'\"."
        )
    better = inputs.pick("direction", request.better or "higher", get_args(Better))
    spec = CommandSpec(
        argv=argv, directory=str(Path.cwd()), prepare=words, metric=request.metric, better=better
    )
    if request.decimal_mark:
        spec.decimal_mark = inputs.pick("decimal mark", request.decimal_mark, get_args(DecimalMark))
    return spec


def run_exec(request: requests.Exec, costs: Costs | None = None) -> None:
    if not request.argv and (
        request.metric or request.better or request.decimal_mark or request.prepare
    ):
        raise BadInput(
            "--metric, --better, --decimal-mark and --prepare go with a command. Give it after --."
        )
    given = _stated(request, command=_command_spec(request, request.argv) if request.argv else None)
    (costs or Costs(request)).run(given, lambda study: Command(study.command, study.cores))
