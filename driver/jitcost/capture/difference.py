"""The change in the code between two builds.

Recompilation alone moves the count of a whole capture by tens of percent. So each function counts once, by its last
optimised code, and only if both builds optimised it.
"""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from jitasm import jitdump
from jitasm.jitdump import Blob
from jitasm.naming import function_of, listing
from jitasm.tiers import OPTIMISING, tier_of
from jitcost.core.paths import HARNESS
from jitstats.format import CodeChange, FunctionChange

_SHOWN = 10
#: The name, file and line. Versions count columns differently.
_Key = tuple[str, str, int]


def _sequences(files: Iterable[Path]) -> dict[_Key, Counter[str]]:
    found: dict[_Key, Counter[str]] = {}
    for file in files:
        last: dict[_Key, Blob] = {}
        with jitdump.Reader(file) as reader:
            for blob in reader:
                function = function_of(blob.name) if tier_of(blob.name) in OPTIMISING else None
                if function and not function.file.startswith(HARNESS):
                    last[function.name, function.file, function.line] = blob
        found |= {key: Counter(listing(blob, reader.architecture, text=False).classes) for key, blob in last.items()}
    return found


def between(arm: str, before: Iterable[Path], after: Iterable[Path]) -> CodeChange:
    """From the jitdump files of that arm in each build."""
    old, new = _sequences(before), _sequences(after)
    if not (both := sorted(old.keys() & new.keys())):
        return CodeChange(arm=arm, unavailable="no named function was optimised in both builds.")
    moved = {key: ((old[key] - new[key]) + (new[key] - old[key])).total() for key in both}
    most = [key for key in sorted(both, key=lambda key: -moved[key])[:_SHOWN] if moved[key]]
    return CodeChange(
        arm=arm,
        compared=len(both),
        unmatched=len(old.keys() ^ new.keys()),
        before=sum((old[key] for key in both), Counter[str]()),
        after=sum((new[key] for key in both), Counter[str]()),
        functions=[
            FunctionChange(name=key[0], file=key[1], line=key[2], before=old[key], after=new[key]) for key in most
        ],
    )
