"""`jitcost exec`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from jitcost import inputs
from jitcost.cli import common as option
from jitcost.errors import BadInput
from jitcost.study.model import CommandSpec, Study

if TYPE_CHECKING:
    from jitcost.study.plan import Plan
    from jitcost.survey import Surveyor

_COMMAND = Argument(metavar="-- COMMAND [ARGUMENT]...", help="It is run as given, with no shell.")
_METRIC = Option(metavar="REGEX", help="Take the score from the output: the last match's first group.")
_BETTER = Option(metavar="higher|lower", help="The direction of that score. Default: higher.")
_PREPARE = Option(metavar="COMMAND", help="Run this, untimed and with no shell, before each sample.")


def _spec(argv: list[str], prepare: str | None, metric: str | None, better: str | None) -> CommandSpec:
    if better and not metric:
        raise BadInput("--better gives the direction of --metric. Wall time needs none.")
    try:
        words = shlex.split(prepare or "")
    except ValueError as error:
        raise BadInput(f"--prepare cannot be split into words: {error}.") from None
    if operators := {"&&", "||", "|", ";", ">", ">>", "<"} & set(words):
        raise BadInput(f"--prepare has no shell for {operators.pop()}. Write --prepare \"sh -c '...'\".")
    lower = inputs.pick("direction", better or "higher", ["higher", "lower"]) == "lower"
    direction: Literal["higher", "lower"] = "lower" if lower else "higher"
    return CommandSpec(argv=argv, directory=str(Path.cwd()), prepare=words, metric=metric, better=direction)


def _plan(study: Study, surveyor: "Surveyor") -> "Plan":
    from jitcost.study.plan import prepare
    from jitcost.workloads.command import Command

    if not study.command:
        raise BadInput("give the command after --, such as: exec -- gzip -k -f data.tar")
    workload = Command(study.command, study.cores)
    return prepare(study, surveyor, workload, surveyor.native(workload.binary))


def execute(
    command: Annotated[list[str] | None, _COMMAND] = None,
    study: option.StudyName = None,
    arms: option.Arms = None,
    ssbd: option.SsbdMode = None,
    cores: option.CoreCounts = None,
    metric: Annotated[str | None, _METRIC] = None,
    better: Annotated[str | None, _BETTER] = None,
    prepare: Annotated[str | None, _PREPARE] = None,
    seed: option.Seed = None,
    rounds: option.Rounds = None,
    precision: option.Precision = None,
    budget: option.Budget = None,
    timeout: Annotated[str | None, Option(metavar="TIME", help="When a run counts as hung. Default: 6h.")] = None,
    quick: option.Quick = False,
    fail_above: option.FailAbove = None,
    out: option.Out = None,
    resume: option.Resume = False,
    dry_run: option.DryRun = False,
    wait: option.Wait = False,
    json: option.Json = False,
    no_install: option.NoInstall = False,
) -> None:
    """Run any command under SSBD and the kernel's other per-task mitigations, and measure what they cost."""
    option.require_linux("exec")
    from jitcost.cli.studying import conduct

    if not command and (metric or better or prepare):
        raise BadInput("--metric, --better and --prepare go with a command. Give it after --.")
    given = option.stated(
        study, arms=arms, ssbd=ssbd, cores=cores, seed=seed,
        quick=quick, rounds=rounds, precision=precision, budget=budget, timeout=timeout,
        command=_spec(command, prepare, metric, better) if command else None,
    )  # fmt: skip
    how = option.Invocation("exec", out, resume, dry_run, json, not no_install, wait, fail_above or [], command or [])
    conduct(given, how, _plan)
