"""Each format as the files that it makes: names and contents."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from jitstats import _pairs, _simulation_tables, absolute, tables
from jitstats._renderers import as_latex, as_markdown
from jitstats._sections import Gallery, Section
from jitstats.comparison.document import Comparison
from jitstats.documents import Absolute, Arm, Summary
from jitstats.explanation import _frames
from jitstats.explanation.document import describe
from jitstats.format import ResultsError
from jitstats.guests import require_times
from jitstats.report import page
from jitstats.report.drawing import _as_pdf
from jitstats.report.review import review
from jitstats.results import Results
from jitstats.tables import Table
from jitstats.terminal import _one_line, _printable

Files = dict[str, bytes]


def _inert(text: object, clean: Callable[[str], str] = _one_line) -> object:
    """A spreadsheet runs a cell that starts like a formula, and a terminal obeys a control character."""
    if not isinstance(text, str):
        return text
    return clean(f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text)


def _tables(results: Results) -> dict[str, pd.DataFrame]:
    """Returns a folder's tables by name: the sites of a capture, or else its samples, and all of an explanation's."""
    name, table = ("sites", results.sites) if results.manifest.kind == "capture" else ("samples", results.samples)
    if table.empty:
        raise ResultsError(f"{results.folder} has no {name} to export.")
    if results.explanation:
        return {name: table, **_frames.frames(describe(results.explanation, str(results.folder)))}
    found = {name: table}
    if results.manifest.kind == "capture" and not (rates := _pairs.rates(results)).empty:
        found["rates"] = rates
    if results._simulation:
        found["regions"] = pd.DataFrame(_simulation_tables.region_rows(results._simulation))
    return found


def _as_csv(table: pd.DataFrame) -> bytes:
    text = table.select_dtypes(exclude=["number", "bool"]).map(_inert)
    if "listing" in text:  # It is assembly, with one instruction on each line.
        text["listing"] = table["listing"].map(partial(_inert, clean=_printable))
    return table.assign(**text).to_csv(index=False, lineterminator="\n").encode()


def _csv(results: Results, summary: Summary) -> Files:
    return {f"{name}.csv": _as_csv(table) for name, table in _tables(results).items()}


def _parquet(results: Results, summary: Summary) -> Files:
    return {f"{name}.parquet": table.to_parquet(index=False) for name, table in _tables(results).items()}


def markdown(shown: Iterable[Table], remarks: Sequence[str]) -> str:
    return as_markdown([*shown, *remarks])


def _drawn(sections: Iterable[Section], suffix: str) -> Files:
    drawings = [each for section in sections if isinstance(section, Gallery) for each in section.drawings]
    return {f"{each.name}.{suffix}": each.svg.encode() if suffix == "svg" else _as_pdf(each) for each in drawings}


def _figures(results: Results, summary: Summary, suffix: str) -> Files:
    if not (files := _drawn(page._whole(results, summary)[1], suffix)):
        raise ResultsError(f"{results.folder} has no figure: that takes costs, sites, or the time that all wins.")
    return files


def _of_comparison(comparison: Comparison, name: str) -> Files:
    """Returns a comparison's files in the format csv, tex, svg or pdf."""
    if name == "tex":
        return {"tables.tex": as_latex(page._compared(comparison)).encode()}
    if name == "csv":
        results = comparison["results"]
        rows: dict[str, list[dict[str, object]]] = {
            "pairs": [{"result": each["label"], **row} for each in results for row in each.get("pairs", [])],
            "losses": [
                {"result": each["label"], "arm": arm["name"], "score_loss_pct": arm["score_loss_pct"]}
                for each in results
                for arm in each["arms"][1:]
            ],
        }
        files = {f"{name}.csv": _as_csv(_frames._frame(own)) for name, own in rows.items() if own}
    else:
        files = _drawn(page._compared(comparison), name)
    if not files:
        raise ResultsError(f"these results have nothing for {name}: that takes costs, or captures from asm --exact.")
    return files


def _suite(results: Results, arm: Arm, found: Absolute) -> dict[str, object]:
    scale, unit = (1e-6, "ms") if found["unit"] == "ns" else (1, found["unit"])
    terms = {"unit": unit, "lowerIsBetter": found["better"] == "lower"}
    values = absolute.logs(results, arm["name"], results.manifest.metric)
    subtests = [
        {
            "name": str(name)[:80],
            "value": scale * found["subtests"][name],
            "replicates": (scale * np.exp(logs.dropna())).tolist(),
            **terms,
        }
        for name, logs in ((str(name), values[name]) for name in values.columns)
    ]
    options = [arm["name"], results.manifest.protocol, tables.engine_title(arm["engine"])]
    return {
        "name": results.manifest.workload.name[:80],
        "extraOptions": list(dict.fromkeys(option[:100].replace(" ", "-") for option in options)),
        "value": scale * found["total"],
        **terms,
        "subtests": subtests,
    }


def _perfherder(results: Results, summary: Summary) -> Files:
    require_times(results.manifest, "--format perfherder")
    suites = [_suite(results, arm, arm["absolute"]) for arm in summary["arms"] if arm["absolute"]]
    if not suites:
        raise ResultsError(f"{results.folder} has no time for every subtest. Finish it with --resume.")
    return {"perfherder.json": json.dumps({"framework": {"name": "js-bench"}, "suites": suites}, indent=1).encode()}


FORMATS: dict[str, Callable[[Results, Summary], Files]] = {
    "html": lambda results, summary: {"report.html": page.of_study(results, summary).encode()},
    "md": lambda results, summary: {"report.md": as_markdown(page._whole(results, summary)[1]).encode()},
    "review": lambda results, summary: {"review.md": review(summary).encode()},
    "csv": _csv,
    "parquet": _parquet,
    "svg": partial(_figures, suffix="svg"),
    "pdf": partial(_figures, suffix="pdf"),
    "tex": lambda results, summary: {"tables.tex": as_latex(page._whole(results, summary)[1]).encode()},
    "perfherder": _perfherder,
}
