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

#: Both are the engine's own bytes. Time won is counted from the first, and the second shows that nothing else wins any.
REFERENCE, CONTROL = "reference", "control"
VIEWS = ("cmov", "sequence")
#: In this view an lfence takes the place of the sequence. In that one, the engine was told not to emit the class.
FENCE, COMPILER = "fence", "compiler"
#: This names the baseline's second process among a part's other runs.
BASELINE = "baseline"

#: The places that are no function.
Rest = Literal["collector", "runtime", "kernel", "regexp", "interpreter", "harness", "unnamed"]


def variant(key: str, view: str) -> str:
    return f"{view} {key}"


class _Finite(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Run(NamedTuple):
    """One process in one stretch, in which all did the same work at once."""

    stretch: int
    #: 0 is the baseline's.
    process: int
    variant: str
    cpu_ns: PositiveInt


class ExplainedPart(_Finite):
    """One benchmark of a subtest."""

    iterations: PositiveInt
    runs: list[Run]
    #: These are the times of more processes in each stretch: of the baseline, and of the arm without each class.
    other_runs: dict[str, list[PositiveInt]] = {}
    #: For each of `runs` and then of `other_runs`, this much lay in the kernel or in pauses, such as collections.
    paused_ns: list[int] = []
    #: Samples of unpatched code, by the key of a function or by a Rest.
    baseline: dict[str, NonNegativeFloat] = {}
    arm: dict[str, NonNegativeFloat] = {}
    #: These are those of the arm's samples that a guard's instructions caused.
    in_guards: dict[str, NonNegativeFloat] = {}
    #: With SSBD, those of them that a load caused, in the baseline and in the arm.
    loads: dict[str, tuple[float, float]] = {}
    #: These are the samples in the runtime, in the baseline and in the arm, by "library/why it ran".
    runtime: dict[str, tuple[float, float]] = {}
    #: Stretches that were thrown away, because their code changed.
    dropped: int = 0
    #: Of the samples in the stretches that were kept, the share in JIT code that was not read, and so not patched.
    unread: float = 0.0
    #: Other programs kept the CPUs busy.
    disturbed: bool = False

    @model_validator(mode="after")
    def _can_be_compared(self) -> Self:
        """Every stretch needs the baseline, and every process its own bytes once."""
        with_baseline = {run.stretch for run in self.runs if not run.process}
        with_reference = {run.process for run in self.runs if run.variant == REFERENCE}
        if len({run[:2] for run in self.runs}) < len(self.runs):
            raise ValueError("a run is there twice")
        if len(with_reference) < 2 or any(
            run.stretch not in with_baseline or run.process not in with_reference
            for run in self.runs
        ):
            raise ValueError("runs of the baseline or of the reference are missing")
        in_all = len(self.runs) + len(self.other_runs) * len(with_baseline)
        are_whole = all(len(times) == len(with_baseline) for times in self.other_runs.values())
        if not are_whole or len(self.paused_ns) not in (0, in_all):
            raise ValueError("the times beside its runs do not match them")
        return self


class Sites(_Finite):
    """In the code that ran, the mean over a cell's processes."""

    replaced: float = 0
    #: Of those, the ones where an instruction that serves the cmov had to stay.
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
    #: In format 2, it was run only to test the top function, after the ranking was closed.
    confirms: bool = False
    #: These two come from its samples.
    round: int = 1
    flags: list[str] = []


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
    #: This is the inlined function that the line belongs to, where it is known to be another.
    callee: str | None
    sites: PositiveInt


class Function(_Finite):
    name: str
    file: str
    line: int
    column: int
    #: These are of the arm's code object in which it spent most time. None where that was not read.
    tier: str | None = None
    classes: dict[str, int] | None = None
    code: list[CodeLine] = []
    source: list[str] = []
    #: It is empty where the engine gives no lines.
    guarded_lines: list[GuardedLine] = []


class Stores(_Finite):
    """Sums over the executions of loads in a trace. jitasm.execution.LoadFigures says what each is."""

    executions: PositiveInt
    behind_unknown: int
    instructions_between: int
    stores_between: int
    dependent: int


class Load(_Finite):
    #: The key of its function, and its place in the first process that had it.
    function: str
    offset: int
    text: str
    stores: Stores | None = None


class Traced(_Finite):
    instructions: int
    #: Of an ideal core.
    cycles: float
    cycles_with_ssbd: PositiveFloat
    stores: Stores


class Executed(_Finite):
    """How often the sites or fences that agree in all of this were executed."""

    kind: str
    idiom: str
    tier: str
    #: This is a function's key. Code that functions share has none.
    function: str | None
    load_distance: int | None
    executions: PositiveInt


class Counts(_Finite):
    """Every instruction of some warm iterations of the arm, as Valgrind counted them."""

    instructions: PositiveInt
    #: These are the instructions in each function's own code.
    by_function: dict[str, PositiveInt]
    guards: list[Executed]


class Experiment(_Finite):
    name: str
    #: Two functions can have one name.
    key: str
    #: The view that answers its question: a detector's is the cmov, and all others' the sequence.
    view: str = Field(pattern="^(cmov|sequence|fence|control)$")
    unavailable: str | None = None
    #: Whether that is because nothing runs which it would change.
    is_void: bool = False
    #: These are set if it takes exactly one class, in all tiers or in one.
    kind: str | None = None
    tier: str | None = None
    #: This is how many of the counted guards it takes.
    executed: int | None = None


class Subtest(_Finite):
    name: str
    functions: dict[str, Function] = {}
    loads: dict[str, Load] = {}
    traced: Traced | None = None
    counts: Counts | None = None
    experiments: list[Experiment] = []
    cells: list[ExplainedCell] = []
    stopped: str = "interrupt"


class Explanation(_Finite):
    #: Its first two arms are the baseline and the arm, and `unavailable` names what could not be found out.
    manifest: Manifest
    launches: list[Launch] = []
    #: These are the samples of its cells, which say what state the core was in.
    samples: list[Sample] = []
    sampler: str | None = None
    #: The functions to show for each subtest.
    top: PositiveInt = 10
    subtests: list[Subtest] = []
