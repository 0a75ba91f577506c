"""`jitcost matrix`."""

from jitcost import defaults
from jitcost.cli import common as option
from jitcost.study import user_prefs


def matrix(
    browser: option.Browser = None,
    binary: option.Binary = None,
    study: option.StudyName = None,
    arms: option.Arms = None,
    subtests: option.Subtests = None,
    workload: option.WorkloadName = None,
    protocol: option.ProtocolName = None,
    ssbd: option.SsbdMode = None,
    pref: option.Prefs = None,
    user_js: option.UserJs = None,
    flag: option.Flags = None,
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
    """Measure what each mitigation costs, in launches that are seen to have it."""
    option.require_linux("matrix")
    from jitcost.cli.studying import conduct
    from jitcost.study.plan import prepare

    given = option.stated(
        study, browser=browser, binary=binary, arms=arms, subtests=subtests, workload=workload, protocol=protocol,
        ssbd=ssbd, prefs=user_prefs.collect(user_js, pref or []), flags=flag, seed=seed,
        quick=quick, rounds=rounds, precision=precision, budget=budget, timeout=timeout,
    )  # fmt: skip
    if quick and not given.subtests and given.workload.lower() == defaults.WORKLOAD:
        given.subtests = defaults.QUICK_SUBTESTS
    how = option.Invocation("matrix", out, resume, dry_run, json, not no_install, wait, fail_above or [])
    conduct(given, how, prepare)
