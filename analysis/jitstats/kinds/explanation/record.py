"""What `explain` measured, as it is stored. Every figure is worked out again from this."""

from typing import Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from jitstats.store.format import Launch, Manifest, Sample

#: Two variants are the engine's own bytes. Time saved is counted from the reference, and the
#: control shows that nothing else saves any.
REFERENCE = "reference"
CONTROL = "control"
#: A what-if removes the cmov alone, or its whole sequence.
VIEWS = ("cmov", "sequence")
#: The view in which an lfence takes the place of the sequence.
FENCE = "fence"
#: The view in which the engine was told not to emit the class.
COMPILER = "compiler"
#: The name of the baseline's second process among a part's other runs.
BASELINE = "baseline"
#: The number of the baseline's first process among a part's runs.
BASELINE_PROCESS = 0

#: The places that are no function.
Rest = Literal["collector", "runtime", "kernel", "regexp", "interpreter", "harness", "unnamed"]


def variant(key: str, view: str) -> str:
    """Returns the name under which one view of an experiment is timed."""
    return f"{view} {key}"


class _Finite(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Run(NamedTuple):
    """One process in one stretch, in which all did the same work at once."""

    stretch: int
    #: BASELINE_PROCESS, or the number of one of the arm's.
    process: int
    variant: str
    cpu_ns: PositiveInt


class ExplainedPart(_Finite):
    """One benchmark of a subtest."""

    iterations: PositiveInt
    runs: list[Run]
    #: The times of more processes in each stretch: the baseline, and the arm without each class.
    other_runs: dict[str, list[PositiveInt]] = {}
    #: For each of `runs` and then of `other_runs`, the time in the kernel or in pauses, such as
    #: garbage collections.
    paused_ns: list[int] = []
    #: Samples of unpatched code, by the key of a function or by a Rest.
    baseline: dict[str, NonNegativeFloat] = {}
    arm: dict[str, NonNegativeFloat] = {}
    #: Those of the arm's samples that a guard's instructions caused.
    in_guards: dict[str, NonNegativeFloat] = {}
    #: With SSBD, the samples that each load caused, in the baseline and in the arm.
    loads: dict[str, tuple[float, float]] = {}
    #: The samples in the runtime, in the baseline and in the arm, by "library/why it ran".
    runtime: dict[str, tuple[float, float]] = {}
    #: Stretches that were thrown away, because their code changed.
    dropped: int = 0
    #: Of the samples in the stretches that were kept, the share in JIT code that was not read, and
    #: so not patched.
    unread: float = 0.0
    #: Whether other programs kept the CPUs busy.
    disturbed: bool = False

    def baseline_runs(self) -> list[Run]:
        return [run for run in self.runs if run.process == BASELINE_PROCESS]

    def arm_processes(self) -> list[int]:
        return sorted({run.process for run in self.runs} - {BASELINE_PROCESS})

    def classes_left_out(self) -> list[str]:
        """Returns the classes for which the arm also ran with a compiler that did not emit them."""
        return [name for name in self.other_runs if name != BASELINE]

    @model_validator(mode="after")
    def _can_be_compared(self) -> Self:
        """Requires the baseline in every stretch, and every process's own bytes at least once."""
        if len({(run.stretch, run.process) for run in self.runs}) < len(self.runs):
            raise ValueError("a run is there twice")
        stretches = {run.stretch for run in self.baseline_runs()}
        processes = {run.process for run in self.runs if run.variant == REFERENCE}
        are_comparable = all(
            run.stretch in stretches and run.process in processes for run in self.runs
        )
        if len(processes) < 2 or not are_comparable:
            raise ValueError("runs of the baseline or of the reference are missing")
        in_all = len(self.runs) + len(self.other_runs) * len(stretches)
        are_whole = all(len(times) == len(stretches) for times in self.other_runs.values())
        if not are_whole or len(self.paused_ns) not in (0, in_all):
            raise ValueError("the times beside its runs do not match them")
        return self


class Sites(_Finite):
    """An experiment's sites in the code that ran, as a mean over a cell's processes."""

    replaced: float = 0
    #: The replaced sites at which an instruction that serves the cmov had to stay.
    incomplete: float = 0
    left_alone: float = 0
    fences: float = 0
    #: Every mitigation site, chosen or not.
    of: float = 0


class ExplainedCell(_Finite):
    """A subtest in one fresh process of the baseline, and in one or more of the arm."""

    parts: list[ExplainedPart] = Field(min_length=1)
    #: By the key of an experiment.
    sites: dict[str, Sites] = {}
    #: Whether it ran only to test the top function after the ranking was closed, as in format 2.
    confirms: bool = False
    #: The round and the flags are those of the cell's samples.
    round: int = 1
    flags: list[str] = []

    def is_disturbed(self) -> bool:
        return any(part.disturbed for part in self.parts)


class CodeLine(NamedTuple):
    offset: int
    text: str
    #: The class of the sequence that it belongs to, or nothing.
    mark: str
    samples: int


class GuardedLine(_Finite):
    """The sites of one class that a function's code has for one line of source."""

    kind: str
    file: str
    line: int
    #: The inlined function that the line belongs to, where it is known to be another.
    callee: str | None
    sites: PositiveInt


class ProfiledFunction(_Finite):
    name: str
    file: str
    line: int
    column: int
    #: The next three describe the code object in which the arm spent most of the function's time.
    #: They are None or empty where that was not read.
    tier: str | None = None
    classes: dict[str, int] | None = None
    code: list[CodeLine] = []
    source: list[str] = []
    #: Empty where the engine gives no lines.
    guarded_lines: list[GuardedLine] = []


class Stores(_Finite):
    """Sums over the executions of loads in a trace. jitasm's LoadFigures says what each is."""

    executions: PositiveInt
    behind_unknown: int
    instructions_between: int
    stores_between: int
    dependent: int


class ProfiledLoad(_Finite):
    #: The key of its function, and its place in the first process that had it.
    function: str
    offset: int
    text: str
    stores: Stores | None = None


class Traced(_Finite):
    instructions: int
    #: The cycles of an ideal core, without and with SSBD.
    cycles: float
    cycles_with_ssbd: PositiveFloat
    stores: Stores


class ExecutedSites(_Finite):
    """How often the sites or fences that agree in all of this were executed."""

    kind: str
    idiom: str
    tier: str
    #: A function's key. Code that functions share has none.
    function: str | None
    load_distance: int | None
    executions: PositiveInt


class ExecutedCounts(_Finite):
    """Every instruction of some warm iterations of the arm, as Valgrind counted them."""

    instructions: PositiveInt
    #: The instructions in each function's own code.
    by_function: dict[str, PositiveInt]
    guards: list[ExecutedSites]

    def per_1000(self, executions: int) -> float:
        return 1000 * executions / self.instructions


class WhatIfTrial(_Finite):
    name: str
    #: Unlike the name, the key tells two functions of one name apart.
    key: str
    #: The view that answers its question: the cmov for a detector, and else the sequence.
    view: str = Field(pattern="^(cmov|sequence|fence|control)$")
    unavailable: str | None = None
    #: Whether it is unavailable because nothing runs which it would change.
    is_void: bool = False
    #: The class and the tier are set if it takes exactly one class, in all tiers or in one.
    kind: str | None = None
    tier: str | None = None
    #: How many of the counted guards it takes.
    executed: int | None = None


class Subtest(_Finite):
    name: str
    functions: dict[str, ProfiledFunction] = {}
    loads: dict[str, ProfiledLoad] = {}
    traced: Traced | None = None
    counts: ExecutedCounts | None = None
    experiments: list[WhatIfTrial] = []
    cells: list[ExplainedCell] = []
    stopped: str = "interrupt"

    def ranked_parts(self) -> list[ExplainedPart]:
        """Returns the parts of all cells that count for the cost and the ranking of functions."""
        return [part for cell in self.cells if not cell.confirms for part in cell.parts]


class Explanation(_Finite):
    #: The manifest's first two arms are the baseline and the arm. Its `unavailable` names what
    #: could not be found out.
    manifest: Manifest
    launches: list[Launch] = []
    #: The samples of the cells, which say what state the core was in.
    samples: list[Sample] = []
    sampler: str | None = None
    #: How many functions to show for each subtest.
    top: PositiveInt = 10
    subtests: list[Subtest] = []
