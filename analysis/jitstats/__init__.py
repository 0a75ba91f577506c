"""jitcost's results: their format, the estimates made from them, and the ways to show them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jitstats.format import ResultsError

if TYPE_CHECKING:
    from jitstats.results import Results
    from jitstats.scrutiny import load

__all__ = ["Results", "ResultsError", "load"]


def __getattr__(name: str) -> Any:
    # pandas takes a second to import, which --help and a refusal of bad input should not wait for.
    if name in __all__:
        return getattr(import_module("jitstats.scrutiny"), name)
    raise AttributeError(name)
