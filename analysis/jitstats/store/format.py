"""The results folder's files and rows. docs/results.md describes them for readers."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator

from jitstats.store import old_warnings
from jitstats.warnings import Notice

FORMAT = 4
MANIFEST = "manifest.json"
LAUNCHES = "launches.jsonl"
SAMPLES = "samples.jsonl"
CAPTURES = "captures"
#: These two are in CAPTURES.
CAPTURE_SUMMARY = "summary.json"
SITES = "sites.parquet"
SIMULATION = "simulation.json"
#: In format 2, this one file held a whole explanation.
SINGLE_FILE = "explanation.json"


Better = Literal["lower", "higher"]
#: Whether measured work had its physical core to itself, or shared it with another hyperthread.
CoreState = Literal["own", "shared", "unknown"]
SharedCore = Literal["wait", "ignore", "only"]
Layer = Literal["jit", "os", "other"]
#: Of an arm of `exec` with its user's own settings: whether a command of theirs checks those.
SetByUser = Literal["unverified", "checked"]
SET_BY_USER: dict[SetByUser, str] = {
    "unverified": "set by the user, not verified by jitcost",
    "checked": "set by the user, checked by the study's own command",
}
Outcome = Literal["ok", "failed", "mismatch", "discarded"]
Purpose = Literal["samples", "canary", "capture", "explain"]
FolderKind = Literal["costs", "change", "capture", "explanation", "guards", "simulation"]
#: What a folder's cells did: they timed whole arms, recorded code, or timed variants of an arm.
CellWork = Literal["study", "capture", "explanation"]
CELL_WORK: dict[FolderKind, CellWork] = {
    "costs": "study",
    "change": "study",
    "capture": "capture",
    "guards": "capture",
    "simulation": "capture",
    "explanation": "explanation",
}
#: Wanted or observed state, by key. None is "unknown".
State = dict[str, bool | int | float | str | None]
#: Observed state. The key "canary" has what the canary saw, or why it saw nothing.
Observed = dict[str, bool | int | float | str | State | None]
#: Values whose keys depend on the machine or the engine.
Facts = dict[str, JsonValue]


def flat_machine(machine: Facts) -> Facts:
    """Returns the facts with each vulnerability file as one of its own."""
    facts = dict(machine)
    files = facts.pop("vulnerabilities", None)
    return facts | files if isinstance(files, dict) else facts


class ResultsError(Exception):
    """A folder or file that cannot be used as asked. The message names the cause and the fix."""


class Damaged(ResultsError):
    """A folder whose files are not those that its study wrote. A gate on it cannot tell."""

    def __init__(self, cause: str, advice: str = "restore it from a copy") -> None:
        super().__init__(f"{cause}. {advice[0].upper()}{advice[1:]}.")
        self.cause = cause
        self.advice = advice


class Record(BaseModel):
    """Anything that is stored. Keys that a later release of the same format adds are kept."""

    model_config = ConfigDict(extra="allow")


class ArmInfo(Record):
    """An arm as the manifest records it."""

    name: str
    mitigations: list[str] = []
    #: Whether it is the baseline again.
    control: bool = False
    #: The arm that this one adds a step to. None for the baseline.
    step_from: str | None = None
    #: In a study of two builds, for an arm of the earlier one: the same arm in the patched build.
    parent_of: str | None = None
    #: Whether that step is made by the JIT, the operating system or something else.
    layer: Layer = "other"
    engine: dict[str, str] = {}
    settings: Facts = {}
    wanted: State = {}
    notes: list[str] = []
    #: Where the baseline is the build as shipped: the mitigations that this arm switches back on.
    reenables: list[str] = []
    set_by_user: SetByUser | None = None


class Skipped(Record):
    """An arm that could not be measured."""

    name: str
    reason: str


class WorkloadInfo(Record):
    name: str
    #: Every sample name that a whole round has for each arm.
    subtests: list[str]
    sha256: str | None = None
    #: Named sets of subtests, each shown with its geometric mean.
    groups: dict[str, list[str]] = {}


class FunctionChange(Record):
    name: str
    file: str
    line: int
    #: Sequences by class.
    before: dict[str, int]
    after: dict[str, int]


class Executed(Record):
    instructions: int
    #: The executed sequences by class. The engine's own C++ is not classified.
    classes: dict[str, int] = {}


class CodeChange(Record):
    """The mitigation sequences of one arm, in the functions that both builds optimised."""

    arm: str = ""
    #: Why there are no counts.
    unavailable: str | None = None
    compared: int | None = None
    #: The functions that only one build optimised, which are in no count.
    unmatched: int | None = None
    before: dict[str, int] | None = None
    after: dict[str, int] | None = None
    #: The functions that changed most.
    functions: list[FunctionChange] = []
    #: With --exact, what each tier executed, for the same iterations in both builds.
    executed_before: dict[str, Executed] | None = None
    executed_after: dict[str, Executed] | None = None


class Waiver(Record):
    """A finding of `guards` that is accepted."""

    finding: str
    reason: str


class Limits(Record):
    """What a gate holds a result to."""

    #: The most score loss of each arm, in percent, and the most points that a patch may add to it.
    cost: dict[str, float] = {}
    change: dict[str, float] = {}
    #: The guards that are meant to go, each as CLASS or CLASS:TIER. The class "all" is any.
    allow_lost: list[str] = []
    #: None where no file of waivers was given.
    waivers: list[Waiver] | None = None
    #: Whether the estimate gives the exit code where the interval of a change holds its limit.
    decide: bool = False

    @property
    def has_arms(self) -> bool:
        return bool(self.cost or self.change)


class CoreRecord(Record):
    """Which state of the core a study measures, and what the gauge has seen of it."""

    #: What --shared-core asked for. It is None until the study has begun to time work.
    mode: SharedCore | None = None
    #: Only the samples of this state count.
    state: CoreState = "unknown"
    #: Why the state is unknown.
    reason: str | None = "The state of the core was not recorded."
    #: The gauge's reading on a free core, and whether that was watched for long enough.
    level: float | None = None
    is_settled: bool = False
    #: The time in which work ran or waited, the part with a free core, and that with no sample.
    watched_seconds: float = 0
    own_seconds: float = 0
    lost_seconds: float = 0


class PooledRun(Record):
    """One of the runs that a pool joins."""

    folder: str
    #: Runs with the same number are one unit of the variance between machines.
    machine: int
    machine_id: JsonValue
    #: Its rounds follow those of the runs before it.
    rounds_before: int
    rounds: int
    command: list[str]
    home: str

    @property
    def round_numbers(self) -> range:
        return range(self.rounds_before + 1, self.rounds_before + self.rounds + 1)


class Manifest(Record):
    """What a study was asked for, where it ran, and how it ended."""

    format: int = FORMAT
    #: Which package of jitstats.kinds reports on the folder.
    kind: FolderKind = "costs"
    tool_version: str = ""
    created: str = ""
    #: The arguments that repeat the study.
    command: list[str] = []
    study: Facts = {}
    seed: int = 0
    protocol: str
    #: Whether the engines' garbage collectors were kept from following the wall clock.
    collector: Literal["pinned", "shipped"] = "shipped"
    #: The unit of the intervals: whole rounds, or cells with the subtests as strata. By cells,
    #: arms may leave.
    schedule: Literal["rounds", "cells"] = "rounds"
    #: The cells of each subtest in a round, as fixed before the study began. A half is one in
    #: every other round.
    replicates: dict[str, float] = {}
    #: By cells, the rounds that are needed before an interval is believed.
    least_rounds: int = 3
    #: What `explain` or `asm` was asked for, and what it found out before its first cell.
    options: Facts = {}
    #: The digests of the files that sum up a capture, by their paths below the folder.
    files: dict[str, str] = {}
    #: The metric that score loss is computed from.
    metric: str
    workload: WorkloadInfo
    #: How many levels of the factors a whole round has.
    levels: int = 1
    #: The first is the baseline.
    arms: list[ArmInfo] = Field(min_length=1)
    skipped: list[Skipped] = []
    #: The mitigations that each round adds in an order of its own, from the first arm to the last.
    attribution: list[str] = []
    #: The layer of each of them.
    layers: dict[str, Layer] = {}
    machine: Facts = {}
    core: CoreRecord = CoreRecord()
    precision_pct: float = 1.0
    #: Why the last run ended. None while it runs, and after it was killed.
    stopped: str | None = None
    #: The wall time of all runs that ended in order.
    seconds: float | None = None
    #: The number of samples when the last run ended. None while it runs.
    samples: int | None = None
    #: The digest of the rest of this file, the launches and the samples. None while it runs.
    checksum: str | None = None
    limits: Limits = Limits()
    #: What the gate said when the last run ended, as `--json` prints it.
    verdict: Facts | None = None
    #: The home folder of whoever measured, which reports write as ~.
    home: str = ""
    #: The digests of the user's files that the workload's own hash leaves out.
    inputs: dict[str, str] = {}
    #: For a study in guests: what ran them, and what was asked of them. `machine` is their host.
    accelerator: Literal["kvm", "emulated"] | None = None
    guests: Facts = {}
    #: Whether the workload has subtests that the study left out.
    partial: bool = False
    code_change: CodeChange | None = None
    #: What the probes of `guards` found, as that command prints it.
    guards: Facts | None = None
    #: The times from which `micro` finds the kernel's steps, and what a branch's training survives.
    kernel: Facts = {}
    #: Probes that could not be read, with the reasons.
    unavailable: dict[str, str] = {}
    notes: list[str] = []
    warnings: list[Notice] = []
    #: The runs of a pool, which exists only in memory, and whether its estimates are of just their
    #: machines.
    pool: list[PooledRun] = Field(default=[], exclude=True)
    has_fixed_machines: bool = Field(default=False, exclude=True)

    @field_validator("warnings", mode="before")
    @classmethod
    def _from_sentences(cls, stored: object) -> object:
        """Reads the warnings of formats 1 to 3, which stored each one as its text."""
        if not isinstance(stored, list):
            return stored
        return [old_warnings.notice(item) if isinstance(item, str) else item for item in stored]

    @property
    def identity(self) -> str:
        return f"{self.created}/{self.seed}"

    @property
    def machine_of_round(self) -> dict[int, int]:
        """In a pool, the number of the machine that ran each round."""
        return {number: run.machine for run in self.pool for number in run.round_numbers}

    @property
    def times_arms(self) -> bool:
        """Whether its result is the cost of whole arms, which takes whole rounds."""
        return CELL_WORK[self.kind] == "study"

    @property
    def holds_only_code(self) -> bool:
        """Whether its cells captured machine code, and timed nothing."""
        return CELL_WORK[self.kind] == "capture"

    @property
    def emulated(self) -> bool:
        return self.accelerator == "emulated"

    @property
    def has_costs(self) -> bool:
        """Whether it timed anything, which neither a capture nor an emulated guest does."""
        return not self.holds_only_code and not self.emulated

    @property
    def ran_to_its_end(self) -> bool:
        return self.stopped not in (None, "interrupt", "failed")

    @property
    def chose_its_cells(self) -> bool:
        """Whether the cells so far decided which subtest ran next, as they did in format 2."""
        return self.schedule == "cells" and not self.replicates

    @property
    def baseline(self) -> str:
        return self.arms[0].name

    @property
    def parents(self) -> dict[str, str]:
        """In a study of two builds: for each arm of the patched one, its twin in the other."""
        return {arm.parent_of: arm.name for arm in self.arms if arm.parent_of}

    @property
    def own_arms(self) -> list[ArmInfo]:
        """The arms, without those of a parent build."""
        return [arm for arm in self.arms if not arm.parent_of]

    @property
    def has_changes(self) -> bool:
        """Whether it compares a cost between two builds, and not only their baselines."""
        return bool(self.parents and self.own_arms[1:])


class Launch(Record):
    """One start of an engine for one arm.

    It is written with its first cell, and again when it ends. The last row with an id counts.
    """

    id: str
    #: The identity of its manifest, where that was known.
    study: str | None = None
    purpose: Purpose = "samples"
    round: int
    attempt: int = 1
    arm: str
    mitigations: list[str] = []
    settings: Facts = {}
    engine: dict[str, str] = {}
    wanted: State = {}
    observed: Observed = {}
    #: `discarded` is a sound launch whose attempt failed before its first cell.
    outcome: Outcome
    #: The cells that were stored from it. None in format 1.
    cells: int | None = None
    error: str | None = None
    started: str = ""
    #: How long the whole attempt took.
    seconds: float = 0.0

    @property
    def in_force(self) -> bool:
        """Whether all that was wanted was observed. What is unknown matches nothing."""
        return all(
            value is not None and self.observed.get(key) == value
            for key, value in self.wanted.items()
        )

    @property
    def verified(self) -> bool:
        """Whether its samples may count.

        Every page is verified as it opens, so a crash leaves the cells before it sound.
        """
        crashed_after_cells = self.outcome == "failed" and bool(self.cells)
        return (self.outcome == "ok" or crashed_after_cells) and self.in_force


class Sample(Record):
    """One stored value: one metric of one arm in one cell."""

    launch: str
    round: int
    #: Arms of one group were measured together, each group with a baseline of its own.
    group: int = 0
    replicate: int = 0
    arm: str
    factors: dict[str, int | str] = {}
    subtest: str
    metric: str
    unit: str
    better: Better
    value: float | None
    flags: list[str] = []
    #: The iterations measured and those before them, each summed over the subtest's parts. None
    #: where they are not fixed.
    iterations: int | None = None
    warm_up: int | None = None
    #: The wall time of its cell, and the part of that in which the arms did measured work.
    cell_seconds: float | None = None
    measured_seconds: float | None = None
    #: The state of the core that it was measured for. None where that was not watched.
    core: CoreState | None = None
    #: The gauge's level at the time, the share of the work on a free core, and its clock.
    core_level: float | None = None
    own_share: float | None = None
    ghz: float | None = None
    #: The digests of the files that an instrument attached, by their paths below the folder.
    files: dict[str, str] = {}


#: The metrics of emulated guests. The first is the instructions of one operation, in user space and
#: the kernel. The second is how far its repeats lay from that.
COUNTED = "emulated_instructions"
SPREAD = "emulated_spread"
#: The metric of `exec` and `matrix` in emulated guests, which is 1 for work that ran to its end.
COMPLETED = "completed"
