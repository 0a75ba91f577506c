"""A simulation's figures by subtest and core, for its tables, its curves and its CSV."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from jitstats.kinds.simulation.document import (
    SimulatedArm,
    SimulatedSubtest,
    SimulatedWhatIf,
    Simulation,
    SweepPoint,
)
from jitstats.stats.estimator import Bounds, Interval

#: The name of the figures of all subtests together.
MEAN = "geometric mean"


def _without_bounds(estimate: float | None) -> Bounds | None:
    """Returns the interval of an earlier release's figure, which has no bounds."""
    return None if estimate is None else Interval(estimate).as_json()


def loss_of(part: Simulation | SimulatedSubtest | SimulatedArm) -> Bounds | None:
    return part.get("simulated_loss") or _without_bounds(part["simulated_loss_pct"])


def speed_up_of(what_if: SimulatedWhatIf) -> Bounds | None:
    return what_if.get("simulated_won") or _without_bounds(what_if["simulated_won_pct"])


def core_name(settings: Mapping[str, int]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def whole_core(settings: Mapping[str, int], document: Simulation) -> dict[str, int]:
    """Returns every setting of a core, with those that were left at their defaults."""
    return {**document["simulator"].get("settings", {}), **settings}


def _is_default(point: SweepPoint, document: Simulation) -> bool:
    return whole_core(point["core"], document) == whole_core({}, document)


def core_label(point: SweepPoint, document: Simulation) -> str:
    name = core_name(point["core"])
    return f"{name} (default)" if _is_default(point, document) else name


def swept_keys(document: Simulation) -> list[str]:
    keys = [key for point in document.get("sweep", []) for key in point["core"]]
    return list(dict.fromkeys(keys))


class Scope(NamedTuple):
    """One subtest or the mean of all, with its figures on the default core and on each other."""

    name: str
    points: list[SweepPoint]


def _scope(name: str, part: Simulation | SimulatedSubtest, document: Simulation) -> Scope:
    keys = swept_keys(document)
    defaults = whole_core({}, document)
    points = list(part.get("sweep", []))
    if not any(_is_default(point, document) for point in points):
        default: SweepPoint = {
            "core": {key: defaults[key] for key in keys if key in defaults},
            "simulated_loss": loss_of(part),
            "what_if": part.get("what_if", []),
        }
        points.append(default)
    points.sort(key=lambda point: [whole_core(point["core"], document).get(key, 0) for key in keys])
    return Scope(name, points)


def scopes(document: Simulation) -> list[Scope]:
    """Returns the mean, if there are several subtests, and then each subtest."""
    subtests = [_scope(subtest["name"], subtest, document) for subtest in document["subtests"]]
    if len(subtests) > 1:
        return [_scope(MEAN, document, document), *subtests]
    return subtests


class Figure(NamedTuple):
    """The last arm's loss, or with the name of a what-if, its speed-up."""

    subtest: str
    core: dict[str, int]
    what_if: str | None
    interval: Bounds | None


def figures(document: Simulation) -> Iterator[Figure]:
    for scope in scopes(document):
        for point in scope.points:
            yield Figure(scope.name, point["core"], None, point["simulated_loss"])
            for what_if in point["what_if"]:
                yield Figure(scope.name, point["core"], what_if["name"], speed_up_of(what_if))


def rows(document: Simulation) -> list[dict[str, object]]:
    """Returns a row for each figure, with a column for each key that was swept."""
    keys = swept_keys(document)
    table: list[dict[str, object]] = []
    for figure in figures(document):
        core = whole_core(figure.core, document)
        interval = figure.interval
        table.append(
            {
                "subtest": figure.subtest,
                **{key: core.get(key) for key in keys},
                "figure": "speed-up" if figure.what_if else "loss",
                "what_if": figure.what_if,
                "estimate_pct": interval["estimate"] if interval else None,
                "low_pct": interval["low"] if interval else None,
                "high_pct": interval["high"] if interval else None,
            }
        )
    return table
