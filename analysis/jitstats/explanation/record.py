"""What `explain` measured, as it is stored. Every figure is worked out again from this."""

from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError, model_validator

from jitstats.format import FORMAT, Launch, Manifest, ResultsError
from jitstats.reading import first_problem

__all__ = [
    "CONTROL",
    "FILE",
    "REFERENCE",
    "VIEWS",
    "Cell",
    "CodeLine",
    "Experiment",
    "Explanation",
    "Function",
    "Load",
    "Part",
    "Rest",
    "Run",
    "Sites",
    "Stores",
    "Subtest",
    "Traced",
    "load",
    "save",
    "variant",
]

FILE = "explanation.json"
#: Both are the engine's own bytes. Time won is counted from the first, and the second shows that nothing else wins any.
REFERENCE, CONTROL = "reference", "control"
VIEWS = ("cmov", "sequence")

#: The places that are no function.
Rest = Literal["collector", "runtime", "kernel", "regexp", "interpreter", "harness", "unnamed"]


def variant(key: str, view: str) -> str:
    return f"{view} {key}"


class Run(NamedTuple):
    """One process in one stretch, in which all did the same work at once."""

    stretch: int
    #: 0 is the baseline's.
    process: int
    variant: str
    cpu_ns: PositiveInt


class Part(BaseModel):
    """One benchmark of a subtest."""

    iterations: int
    runs: list[Run]
    #: Samples of unpatched code, by the key of a function or by a Rest.
    baseline: dict[str, float] = {}
    arm: dict[str, float] = {}
    #: With SSBD, those of them that a load caused, in the baseline and in the arm.
    loads: dict[str, tuple[float, float]] = {}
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
        if len(with_reference) < 2 or any(
            run.stretch not in with_baseline or run.process not in with_reference for run in self.runs
        ):
            raise ValueError("runs of the baseline or of the reference are missing")
        return self


class Sites(BaseModel):
    """In the code that ran, the mean over a cell's processes."""

    replaced: float = 0
    #: Of those, the ones where an instruction that serves the cmov had to stay.
    incomplete: float = 0
    left_alone: float = 0
    fences: float = 0
    #: Every mitigation site, chosen or not.
    of: float = 0


class Cell(BaseModel):
    """A subtest in one fresh process of the baseline, and in one or more of the arm."""

    parts: list[Part] = Field(min_length=1)
    #: By the key of an experiment.
    sites: dict[str, Sites] = {}
    #: It was run only to test the top function, after the ranking was closed.
    confirms: bool = False


class CodeLine(NamedTuple):
    offset: int
    text: str
    #: The class of the sequence that it belongs to, or nothing.
    mark: str
    samples: int


class Function(BaseModel):
    name: str
    file: str
    line: int
    column: int
    #: These are of the arm's code object in which it spent most time. None where that was not read.
    tier: str | None = None
    classes: dict[str, int] | None = None
    code: list[CodeLine] = []
    source: list[str] = []


class Stores(BaseModel):
    """Sums over the executions of loads in a trace. jitasm.execution.LoadFigures says what each is."""

    executions: PositiveInt
    behind_unknown: int
    instructions_between: int
    stores_between: int
    dependent: int


class Load(BaseModel):
    #: The key of its function, and its place in the first process that had it.
    function: str
    offset: int
    text: str
    stores: Stores | None = None


class Traced(BaseModel):
    instructions: int
    #: Of an ideal core.
    cycles: float
    cycles_with_ssbd: PositiveFloat
    stores: Stores


class Experiment(BaseModel):
    name: str
    #: Two functions can have one name.
    key: str
    #: The view that answers its question: a detector's is the cmov, and all others' the sequence.
    view: str
    unavailable: str | None = None


class Subtest(BaseModel):
    name: str
    functions: dict[str, Function] = {}
    loads: dict[str, Load] = {}
    traced: Traced | None = None
    experiments: list[Experiment] = []
    cells: list[Cell] = []
    stopped: str = "interrupt"


class Explanation(BaseModel):
    #: Its two arms are the baseline and the arm, and `unavailable` may have "names", "samples", "what_if" and "trace".
    manifest: Manifest
    launches: list[Launch] = []
    sampler: str | None = None
    #: The functions to show for each subtest.
    top: PositiveInt = 10
    subtests: list[Subtest] = []


def save(explanation: Explanation, folder: Path) -> None:
    """A reader sees the old file or the new one."""
    draft = folder / f"{FILE}.new"
    try:
        draft.write_text(explanation.model_dump_json() + "\n", encoding="utf-8")
        draft.replace(folder / FILE)
    finally:
        draft.unlink(missing_ok=True)


def load(folder: Path) -> Explanation:
    file = folder / FILE
    try:
        found = Explanation.model_validate_json(file.read_bytes())
    except ValidationError as error:
        raise ResultsError(f"{file} is damaged ({first_problem(error)}). Run explain again.") from None
    if found.manifest.format > FORMAT:
        raise ResultsError(
            f"{folder} has format {found.manifest.format}; this jitcost reads up to {FORMAT}. Upgrade jitcost."
        )
    verified = {row.arm for row in found.launches if row.verified}
    if len(found.manifest.arms) != 2 or not all(arm.name in verified for arm in found.manifest.arms):
        raise ResultsError(f"{file} has no verified launch of a baseline and of an arm. Run explain again.")
    return found
