"""The results folder's files and rows. docs/results.md describes them for readers."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

FORMAT = 1
MANIFEST = "manifest.json"
LAUNCHES = "launches.jsonl"
SAMPLES = "samples.jsonl"
CAPTURES = "captures"
#: These two are in CAPTURES.
CAPTURE_SUMMARY = "summary.json"
SITES = "sites.parquet"

Better = Literal["lower", "higher"]
Layer = Literal["jit", "os", "other"]


class ResultsError(Exception):
    """A folder or file that cannot be used as asked. The message names the cause and the fix."""


class Record(BaseModel):
    # Keys that a later release of the same format adds are kept.
    model_config = ConfigDict(extra="allow")


class ArmInfo(Record):
    name: str
    mitigations: list[str] = []
    #: The baseline again.
    control: bool = False
    #: The arm that this one adds a step to. None for the baseline.
    step_from: str | None = None
    #: Whether that step is made by the JIT, the operating system or something else.
    layer: Layer = "other"
    engine: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    wanted: dict[str, Any] = {}
    notes: list[str] = []


class Skipped(Record):
    name: str
    reason: str


class WorkloadInfo(Record):
    name: str
    #: Every sample name that a whole round has for each arm.
    subtests: list[str]
    sha256: str | None = None
    #: Named sets of subtests, each shown with its geometric mean.
    groups: dict[str, list[str]] = {}


class Manifest(Record):
    format: int = FORMAT
    tool_version: str = ""
    created: str = ""
    #: The arguments that repeat the study.
    command: list[str] = []
    study: dict[str, Any] = {}
    seed: int = 0
    protocol: str
    #: The metric that score loss is computed from.
    metric: str
    workload: WorkloadInfo
    #: The first is the baseline.
    arms: list[ArmInfo] = Field(min_length=1)
    skipped: list[Skipped] = []
    #: The mitigations that each round adds in an order of its own, between the first arm and the last.
    attribution: list[str] = []
    #: The layer of each of them.
    layers: dict[str, Layer] = {}
    machine: dict[str, Any] = {}
    precision_pct: float = 1.0
    #: Why the last run ended. None while it runs, and after it was killed.
    stopped: str | None = None
    #: Probes that could not be read, with the reasons.
    unavailable: dict[str, str] = {}
    notes: list[str] = []

    @property
    def baseline(self) -> str:
        return self.arms[0].name


class Launch(Record):
    id: str
    round: int
    attempt: int = 1
    arm: str
    mitigations: list[str] = []
    settings: dict[str, Any] = {}
    engine: dict[str, Any] = {}
    wanted: dict[str, Any] = {}
    observed: dict[str, Any] = {}
    #: `discarded` is a launch that was sound in an attempt that was not.
    outcome: Literal["ok", "failed", "mismatch", "discarded"]
    error: str | None = None
    started: str = ""
    #: How long the whole attempt took.
    seconds: float = 0.0


class Sample(Record):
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
