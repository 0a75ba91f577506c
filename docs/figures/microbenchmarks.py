"""The figures of `micro`, and how they compare with the published tables."""

from figures.studies import stored
from figures.writing import (
    markdown,
    paragraphs,
    source,
    table,
    text,
)
from jitstats.kinds.costs import tables
from jitstats.render.numbers import UNAVAILABLE, plus_minus

#: The positions of the kernel's steps among micro's differences.
_PAGE_TABLE_SWITCH = 0
_PREDICTOR_BARRIER = 1
_REGISTER_WRITE = 2
_BY_DIFFERENCE = "the difference between two kinds of context switch"
_NEEDS_THE_KERNEL = "nothing, since only the kernel can set IBRS"


def _cycles(name: str) -> str:
    """Returns what one of micro's loops takes with no mitigation."""
    cycles = stored("micro").arms["none"]["other_metrics"]["tsc_cycles"]
    assert cycles
    return plus_minus(cycles["intervals"][name])


def _step(position: int) -> str:
    """Returns what one of the kernel's steps takes, as micro finds it by difference."""
    difference = stored("micro").summary["differences"][position]
    if not difference["tsc_cycles"]:
        return f"unavailable. {difference['unavailable']}"
    return plus_minus(difference["tsc_cycles"])


@text
def paper_tables() -> str:
    """Sets micro's figures beside the published ones.

    Those are the core cycles of Zen 3, or where that has none, the range over the other CPUs.
    """
    page_tables = _step(_PAGE_TABLE_SWITCH)
    register = _step(_REGISTER_WRITE)
    rows = [
        [
            "3",
            "syscall and sysret",
            "83 for syscall, 55 for sysret",
            _cycles("getppid"),
            "a whole getppid call",
        ],
        ["3", "a switch of page tables", "191 to 206, on Intel", page_tables, _BY_DIFFERENCE],
        [
            "4",
            "verw",
            "458 to 610, on Intel",
            _cycles("verw"),
            "the instruction alone; it clears buffers only on CPUs that need it",
        ],
        ["5", "an indirect branch", "23", _cycles("indirect-call"), "a call and its return"],
        [
            "5",
            "an indirect branch with IBRS",
            "19 more than without",
            UNAVAILABLE,
            _NEEDS_THE_KERNEL,
        ],
        ["5", "a retpoline", "13 more than a plain branch", _cycles("retpoline"), "the whole call"],
        [
            "5",
            "AMD's retpoline",
            "18 more than a plain branch",
            _cycles("lfence-retpoline"),
            "the whole call",
        ],
        ["6", "a predictor barrier (IBPB)", "800", _step(_PREDICTOR_BARRIER), _BY_DIFFERENCE],
        ["7", "filling the return stack", "94", _cycles("return-stack-fill"), "filling 32 entries"],
        ["8", "lfence", "30", _cycles("lfence"), "the instruction alone"],
        [
            "9",
            "branch training that survives a system call",
            "none seen",
            "see the last table of this section",
            "training in user mode, and testing in user mode",
        ],
        [
            "10",
            "branch training that survives with IBRS",
            "none seen",
            UNAVAILABLE,
            _NEEDS_THE_KERNEL,
        ],
        ["", "a write of the speculation-control register", "", register, _BY_DIFFERENCE],
    ]
    header = [
        "The paper's table",
        "Operation",
        "Published, core cycles",
        "jitcost, TSC cycles",
        "What jitcost times",
    ]
    return paragraphs(table(header, rows, range(0)), source(stored("micro")))


@text
def micro() -> str:
    return markdown(tables.value_tables(stored("micro").summary)[0])


@text
def predictor() -> str:
    return markdown(tables.predictor(stored("micro").summary))
