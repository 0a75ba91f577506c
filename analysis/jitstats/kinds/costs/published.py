"""The paper's figures, which are cited and never mixed with measured ones."""

import tomllib
from pathlib import Path
from typing import TypedDict, cast

from jitstats.render.sections import Table


class PublishedArm(TypedDict):
    """The range of one arm's score loss, in percent."""

    name: str
    layer: str
    low: float
    high: float
    text: str


class Published(TypedDict):
    source: str
    arms: list[PublishedArm]
    cpus: list[dict[str, str | float]]


def read() -> Published:
    text = Path(__file__).with_name("published.toml").read_text(encoding="utf-8")
    return cast(Published, tomllib.loads(text))


def table(cited: Published) -> Table:
    header = ["CPU", "index masking", "object guards", "other JIT", "all JIT"]
    header += ["other OS", "SSBD", "total"]
    rows = [list(map(str, cpu.values())) for cpu in cited["cpus"]]
    title = "Published, not measured here: score loss in % on Octane 2 in Firefox"
    return Table(f"{title} ({cited['source']})", header, rows)
