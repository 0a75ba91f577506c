"""What a benchmark keeps in its folder: its tables, and the machine that gave them."""

from datetime import date
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from benchmarks.rig import Finding
from jitcost.host import machine
from jitstats.render.sections import Table

FILE = "findings.json"


class StoredFinding(BaseModel):
    title: str
    header: list[str]
    rows: list[list[str]]
    #: The first column that holds numbers, and the one after the last.
    numeric: tuple[int, int]
    holds: bool

    @property
    def table(self) -> Table:
        return Table(self.title, self.header, self.rows, range(*self.numeric))


class Record(BaseModel):
    """The findings of one command, in the order in which it printed them."""

    day: date = Field(default_factory=date.today)
    machine: dict[str, Any] = Field(default_factory=lambda: dict(machine.describe()))
    findings: list[StoredFinding] = []

    def add(self, finding: Finding) -> None:
        table = finding.table
        stored = StoredFinding(
            title=table.title,
            header=table.header,
            rows=table.rows,
            numeric=(table.numeric.start, table.numeric.stop),
            holds=finding.holds,
        )
        self.findings.append(stored)

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FILE).write_text(self.model_dump_json(indent=1), "utf-8")


def read(folder: Path) -> Record:
    return Record.model_validate_json((folder / FILE).read_text("utf-8"))
