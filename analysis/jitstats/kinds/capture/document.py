"""The types of the document that `asm` prints and stores. docs/asm.md gives their meaning."""

from collections.abc import Sequence
from typing import NotRequired

from typing_extensions import TypedDict

from jitasm.capture.documents import Description
from jitstats.store.format import Observed, State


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


class OfFile(Description):
    """The capture in a jitdump file that the user gave."""

    file: str


class OfArm(Description):
    """The capture of an arm, with the evidence that its mitigations were in force."""

    verified: bool
    wanted: State
    observed: Observed
    engine: dict[str, str]


class Document(TypedDict):
    format: int
    captures: Sequence[OfFile | OfArm]
    skipped: NotRequired[list[dict[str, str]]]
    notes: NotRequired[list[str]]
    functions: NotRequired[list[Listed]]
    trace: NotRequired[Written]
    stopped: NotRequired[str | None]
    out: NotRequired[str]
