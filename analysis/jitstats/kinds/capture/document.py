"""The document that `asm` prints and stores. docs/asm.md gives the meaning of its keys."""

from collections.abc import Sequence
from typing import Annotated, Literal, NotRequired, final

from pydantic import Discriminator, Tag
from typing_extensions import TypedDict

from jitasm.capture.documents import Description
from jitasm.decode.jitdump import ARM64
from jitstats.kinds.common.titles import engine_title
from jitstats.store.format import Observed, State

Barrier = Literal["lfence", "csdb"]
View = Literal["static", "dynamic"]
#: What each view of a capture counts.
VIEWS: dict[View, str] = {"static": "sites", "dynamic": "executions"}
#: The class of every site that is no mitigation's.
OTHER = "other"


class Mark(TypedDict):
    """The record of a trace at which an iteration of a benchmark begins. All count from 0."""

    record: int
    benchmark: int
    #: None where a piece of the trace begins inside an iteration.
    iteration: int | None


class Written(TypedDict):
    """A trace, and the side file that maps its addresses."""

    file: str
    map: str
    format: str
    method: str
    arm: str
    instructions: int
    bytes: int
    marks: NotRequired[list[Mark]]
    #: Where the trace is unlike the exact counts. Only a folder of format 3 has any.
    differences: NotRequired[list[str]]


ListedLine = TypedDict(
    "ListedLine", {"offset": int, "text": str, "class": str | None, "source": str | None}
)


class Listed(TypedDict):
    """The machine code of one function, for `asm --function`."""

    #: The jitdump file that holds the code.
    capture: str
    name: str
    file: str
    line: int
    column: int
    tier: str
    address: str
    classes: dict[str, int]
    directives: list[str]
    code: list[ListedLine]


@final
class OfFile(Description):
    """The capture in a jitdump file that the user gave."""

    file: str


@final
class OfArm(Description):
    """The capture of an arm, with the evidence that its mitigations were in force."""

    verified: bool
    wanted: State
    observed: Observed
    engine: dict[str, str]


def _origin(capture: object) -> str:
    """Tells pydantic which type a stored capture must have."""
    if isinstance(capture, dict) and capture.get("arm"):
        return "arm"
    return "file"


ArmOrFile = Annotated[
    Annotated[OfArm, Tag("arm")] | Annotated[OfFile, Tag("file")], Discriminator(_origin)
]


class Document(TypedDict):
    format: int
    captures: Sequence[ArmOrFile]
    skipped: NotRequired[list[dict[str, str]]]
    notes: NotRequired[list[str]]
    functions: NotRequired[list[Listed]]
    trace: NotRequired[Written]
    stopped: NotRequired[str | None]
    out: NotRequired[str]


def label(capture: ArmOrFile) -> str:
    """Returns the name of a capture's arm or file."""
    return capture["arm"] or str(capture.get("file", "capture"))


def mitigation_sites(capture: Description) -> int:
    return capture["distances"]["static"]["total"]


def richest(document: Document) -> ArmOrFile | None:
    """Returns the capture with the most mitigation sites, if any has one."""
    with_sites = [capture for capture in document["captures"] if mitigation_sites(capture)]
    return max(with_sites, key=mitigation_sites, default=None)


def architecture_title(architecture: str) -> str:
    return "ARM64" if architecture == ARM64 else architecture


def engine_of(capture: ArmOrFile) -> str | None:
    """Returns the name and version of the engine. A jitdump file does not say them."""
    return engine_title(capture["engine"]) if "engine" in capture else None


def subject(capture: ArmOrFile) -> str:
    """Says what was captured, such as "all-jit, Firefox 157.0, x86-64"."""
    parts = [label(capture), engine_of(capture), architecture_title(capture["architecture"])]
    return ", ".join(filter(None, parts))


def barrier(capture: Description) -> Barrier:
    """Returns the speculation barrier of a capture's architecture."""
    return "csdb" if capture["architecture"] == ARM64 else "lfence"
