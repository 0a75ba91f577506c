"""The paper's figures, which are cited and never mixed with measured ones."""

import tomllib
from pathlib import Path
from typing import TypedDict, cast

from jitstats.render.sections import Table

_Range = TypedDict("_Range", {"name": str, "layer": str, "low": float, "high": float, "text": str})
Published = TypedDict(
    "Published", {"source": str, "arms": list[_Range], "cpus": list[dict[str, str | float]]}
)


def read() -> Published:
    return cast(
        Published,
        tomllib.loads(Path(__file__).with_name("published.toml").read_text(encoding="utf-8")),
    )


def table(cited: Published) -> Table:
    header = ["CPU", "index", "object", "other JIT", "all JIT", "other OS", "SSBD", "total"]
    rows = [list(map(str, cpu.values())) for cpu in cited["cpus"]]
    return Table(
        f"Published, not measured here: points of Octane 2's score in Firefox ({cited['source']})",
        header,
        rows,
    )
