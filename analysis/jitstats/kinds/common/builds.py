"""What sets two builds apart, as their arms record it."""

import json
from collections.abc import Sequence

from jitstats.kinds.common.document import ComparedBuild
from jitstats.store.format import ArmInfo


def _settings_of(arm: ArmInfo) -> set[str]:
    """Returns an arm's prefs, variables and flags, each as one word."""
    words = set()
    for key in ("prefs", "env", "flags"):
        given = arm.settings.get(key)
        if isinstance(given, dict):
            for name, value in given.items():
                text = value if isinstance(value, str) else json.dumps(value)
                words.add(f"{name}={text}")
        elif isinstance(given, list):
            words.update(map(str, given))
    return words


def _mitigations_of(arms: Sequence[ArmInfo]) -> set[str]:
    return {name for arm in arms for name in arm.mitigations}


def _apart(arms: Sequence[ArmInfo], others: Sequence[ArmInfo]) -> ComparedBuild:
    lacking = _mitigations_of(others) - _mitigations_of(arms)
    # A setting that every arm has is the build's.
    of_build = set.intersection(*map(_settings_of, arms))
    differences = [f"without the {name} mitigation" for name in sorted(lacking)]
    differences += sorted(of_build - _settings_of(others[0]))
    return {"engine": arms[0].engine, "differences": differences}


def describe(
    before: Sequence[ArmInfo], after: Sequence[ArmInfo]
) -> tuple[ComparedBuild, ComparedBuild]:
    """Describes two builds by the same arms of each, with the baseline first."""
    return _apart(before, after), _apart(after, before)
