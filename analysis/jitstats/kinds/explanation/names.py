"""The words that an explanation's sentences, tables and figures share."""

from jitstats.kinds.common.titles import source_place
from jitstats.kinds.explanation.document import FunctionCost

#: The places that are no function, by their keys.
REST = {
    "collector": "the garbage collector",
    "runtime": "the runtime",
    "kernel": "the kernel",
    "regexp": "regular expressions",
    "interpreter": "the interpreter",
    "harness": "jitcost's harness",
    "unnamed": "unnamed JIT code",
}
VIEWS = {"sequence": "whole sequence", "cmov": "cmov only"}
_TIERS = {
    "Ion": "Ion code",
    "IonIC": "Ion inline caches",
    "Baseline": "Baseline code",
    "BaselineIC": "Baseline inline caches",
    "BaselineInterpreter": "the Baseline interpreter",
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
