"""Takes from a study's command what its hosts are to share: the rounds, the precision, the seed."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypedDict

from jitcost.core import defaults
from jitcost.core.errors import BadInput
from jitcost.study import files as study_files
from jitcost.study.model import Study

#: The name of a pooled study's run begins with this.
POOL_PREFIX = "pool-"
_SHARED_OPTIONS = ("--rounds", "--precision", "--seed")
_GATES = ("--fail-above", "--fail-above-change")


class WholeStudy(TypedDict):
    """What all hosts together are to do. Each host's agent works out its own share."""

    #: None where the study stops on its precision.
    rounds: int | None
    precision: float
    seed: int | None


def _stated(words: Sequence[str]) -> Study:
    values = dict(pairwise(words))
    options = {option.removeprefix("--"): values.get(option) for option in _SHARED_OPTIONS}
    given = study_files.from_options(options)
    if study_file := values.get("--study"):
        return study_files.load(study_file).overlaid(given)
    return given


def _usual_rounds(words: Sequence[str]) -> int | None:
    if "--quick" in words:
        return defaults.QUICK_ROUNDS
    knows_when_to_stop = {"--precision", "--budget", "--study"}.intersection(words)
    if words[0] == "micro" and not knows_when_to_stop:
        return defaults.MICRO_ROUNDS
    return None


def whole_study(words: Sequence[str]) -> WholeStudy:
    """Reads what is to be shared from jitcost's own words, in which --name=value is two."""
    for gate in _GATES:
        if gate in words:
            raise BadInput(
                f"{gate} cannot be combined with --pool, because each host would keep measuring "
                "until it could decide alone. "
                "Leave it out here, and give it to report --pool after fleet collect."
            )
    study = _stated(words)
    if study.attribution:
        raise BadInput("an attribution cannot be pooled. Leave out --pool.")
    rounds = study.rounds if "--rounds" in words else _usual_rounds(words) or study.rounds
    return {"rounds": rounds, "precision": study.precision, "seed": study.seed}


def without_shared_options(words: Sequence[str]) -> list[str]:
    """Returns the words without the options that each host's agent sets, and their values."""
    kept = []
    for before, word in pairwise(["", *words]):
        if before not in _SHARED_OPTIONS and word not in _SHARED_OPTIONS:
            kept.append(word)
    return kept
