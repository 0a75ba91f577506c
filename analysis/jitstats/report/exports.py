"""Each format as the files that it makes: names and contents."""

import json
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from jitstats import absolute, capture_tables, tables
from jitstats.change import tables as change_tables
from jitstats.documents import Absolute, Arm, Summary
from jitstats.report import capture_figures, page, study_figures
from jitstats.report._markdown import plain, rows
from jitstats.report.review import review
from jitstats.results import Results
from jitstats.tables import Table

Files = dict[str, bytes]


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _csv(results: Results, summary: Summary) -> Files:
    table = results.samples.copy()
    for name in table.columns:
        if not pd.api.types.is_numeric_dtype(table[name]):
            table[name] = table[name].map(_inert)
    return {"samples.csv": table.to_csv(index=False, lineterminator="\n").encode()}


def _parquet(results: Results, summary: Summary) -> Files:
    return {"samples.parquet": results.samples.to_parquet(index=False)}


def markdown(shown: Iterable[Table], remarks: Sequence[str]) -> str:
    parts = []
    for table in shown:
        parts += [f"**{plain(table.title)}**", "\n".join(rows(table))]
    return "\n\n".join([*parts, "\n".join(f"- {plain(line)}" for line in remarks)]) + "\n"


def _markdown(results: Results, summary: Summary) -> Files:
    parts = []
    if summary["protocol"] != "capture":
        parts += [
            f"Result: {plain(page.answer(summary))}\n",
            markdown(
                [*change_tables.tables(summary), *tables.study_tables(summary)],
                [*change_tables.remarks(summary), *tables.remarks(summary)],
            ),
        ]
    if results.captures:
        parts.append(markdown(capture_tables.tables(results.captures), capture_tables.remarks(results.captures)))
    machine = summary["machine"]
    about = f"On {machine.get('cpu')}, {machine.get('cores')} CPUs, Linux {machine.get('kernel')}. To repeat it:"
    parts += [f"{plain(about)}\n", *(f"    {line}" for line in page.repeat_command(summary).splitlines()), ""]
    return {"report.md": "\n".join(parts).encode()}


def _svg(results: Results, summary: Summary) -> Files:
    drawn = [*study_figures.draw(results, summary), *capture_figures.draw(results, summary)]
    return {f"{each.name}.svg": each.svg.encode() for each in drawn}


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
    suites = [_suite(results, arm, arm["absolute"]) for arm in summary["arms"] if arm["absolute"]]
    return {"perfherder.json": json.dumps({"framework": {"name": "js-bench"}, "suites": suites}, indent=1).encode()}


FORMATS: dict[str, Callable[[Results, Summary], Files]] = {
    "html": lambda results, summary: {"report.html": page.of_study(results, summary).encode()},
    "md": _markdown,
    "review": lambda results, summary: {"review.md": review(summary).encode()},
    "csv": _csv,
    "parquet": _parquet,
    "svg": _svg,
    "perfherder": _perfherder,
}
