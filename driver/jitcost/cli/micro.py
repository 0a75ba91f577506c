"""`jitcost micro`."""

from jitcost import defaults
from jitcost.cli import common as option
from jitcost.study.model import Study


def micro(
    study: option.StudyName = None,
    arms: option.Arms = None,
    subtests: option.Subtests = None,
    ssbd: option.SsbdMode = None,
    cores: option.CoreCounts = None,
    seed: option.Seed = None,
    rounds: option.Rounds = None,
    precision: option.Precision = None,
    budget: option.Budget = None,
    timeout: option.Timeout = None,
    quick: option.Quick = False,
    fail_above: option.FailAbove = None,
    out: option.Out = None,
    resume: option.Resume = False,
    dry_run: option.DryRun = False,
    wait: option.Wait = False,
    json: option.Json = False,
    no_install: option.NoInstall = False,
) -> None:
    """Time single mitigation sequences and kernel crossings: ten rounds, unless told when to stop."""
    option.require_linux("micro")
    from jitcost.cli.studying import conduct
    from jitcost.study.plan import Plan, prepare
    from jitcost.survey import Surveyor
    from jitcost.workloads.micro import Micro

    def plan(chosen: Study, surveyor: Surveyor) -> Plan:
        workload = Micro(chosen.subtests, chosen.cores, install=not no_install)
        return prepare(chosen, surveyor, workload, surveyor.native(str(workload.binary)))

    if rounds is None and not (quick or precision or budget or resume or study):
        rounds = defaults.MICRO_ROUNDS
    given = option.stated(
        study, arms=arms, subtests=subtests, ssbd=ssbd, cores=cores, seed=seed,
        quick=quick, rounds=rounds, precision=precision, budget=budget, timeout=timeout,
    )  # fmt: skip
    how = option.Invocation("micro", out, resume, dry_run, json, not no_install, wait, fail_above or [])
    conduct(given, how, plan)
