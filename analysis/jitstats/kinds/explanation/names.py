"""The words that an explanation's sentences, tables and figures share."""

from jitstats.kinds.common.titles import source_place
from jitstats.kinds.explanation.document import FunctionCost

#: The places that are no function, by their keys.
REST = {
    "collector": "the collector",
    "runtime": "the runtime",
    "kernel": "the kernel",
    "regexp": "regular expressions",
    "interpreter": "the interpreter",
    "harness": "jitcost's harness",
    "unnamed": "unnamed JIT code",
}
VIEWS = {"sequence": "whole sequence", "cmov": "cmov alone"}
_TIERS = {
    "Ion": "Ion's code",
    "IonIC": "Ion's inline caches",
    "Baseline": "Baseline's code",
    "BaselineIC": "Baseline's inline caches",
    "BaselineInterpreter": "Baseline's interpreter",
    "Trampoline": "shared stubs",
    "RegExp": "regular expressions",
    "Wasm": "wasm",
}


def tier(name: str) -> str:
    return _TIERS.get(name, name)


def guards(guard_class: str | None) -> str:
    return "fences" if guard_class == "lfence" else f"{guard_class} guards"


def place(function: FunctionCost) -> str:
    return source_place(function["file"], function["line"], function["column"])
