"""jitcost's results: their format, the estimates made from them, and the ways to show them."""

from typing import TYPE_CHECKING, Any

from jitstats.store.format import ResultsError

if TYPE_CHECKING:
    from jitstats.api import load
    from jitstats.store.results import Results

__all__ = ["Results", "ResultsError", "load"]


def __getattr__(name: str) -> Any:
    # pandas takes a second to import, which --help and a refusal of bad input should not wait for.
    if name not in __all__:
        raise AttributeError(name)
    from jitstats.api import load
    from jitstats.store.results import Results

    return {"Results": Results, "load": load}[name]
