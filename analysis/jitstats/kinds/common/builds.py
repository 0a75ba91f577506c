"""What sets two builds apart, as their arms record it."""

import json
from collections.abc import Sequence

from jitstats.kinds.common.document import Build
from jitstats.store.format import ArmInfo


def _common(arms: Sequence[ArmInfo]) -> set[str]:
    """The settings of every arm, which are the build's and no one arm's."""
    found = []
    for arm in arms:
        words = set()
        for kind in ("prefs", "env", "flags"):
            if isinstance(given := arm.settings.get(kind), dict):
                words |= {
                    f"{name}={value if isinstance(value, str) else json.dumps(value)}"
                    for name, value in given.items()
                }
            elif isinstance(given, list):
                words |= set(map(str, given))
        found.append(words)
    return set.intersection(*found)


def _apart(arms: Sequence[ArmInfo], others: Sequence[ArmInfo]) -> Build:
    had = {name for arm in arms for name in arm.mitigations}
    lacking = sorted({name for arm in others for name in arm.mitigations} - had)
    settings = sorted(_common(arms) - _common(others[:1]))
    return {
        "engine": arms[0].engine,
        "differences": [f"without {name}" for name in lacking] + settings,
    }


def describe(before: Sequence[ArmInfo], after: Sequence[ArmInfo]) -> tuple[Build, Build]:
    """Each has the same arms, the baseline first."""
    return _apart(before, after), _apart(after, before)
