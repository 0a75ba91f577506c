"""Each format as the files that it makes: names and contents."""

import json
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from jitstats import absolute, capture_tables, tables
from jitstats.documents import Absolute, Arm, Summary
from jitstats.report import capture_figures, page, study_figures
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


def _plain(text: str) -> str:
    """Markdown that shows exactly this text. An underscore inside a word is no markup."""
    escaped = re.sub(r"[\\`*\[\]|~#!$@]|\b_|_\b|(?<=\w):(?=//)", r"\\\g<0>", " ".join(text.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown(shown: Iterable[Table], remarks: Sequence[str]) -> str:
    parts = []
    for table in shown:
        rule = ["--:" if index in table.numeric else "---" for index in range(len(table.header))]
        rows = [list(map(_plain, table.header)), rule, *(list(map(_plain, row)) for row in table.rows)]
        parts += [f"**{_plain(table.title)}**", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
    return "\n\n".join([*parts, "\n".join(f"- {_plain(line)}" for line in remarks)]) + "\n"


def _markdown(results: Results, summary: Summary) -> Files:
    parts = []
    if summary["protocol"] != "capture":
        parts += [
            f"Result: {_plain(tables.answer(summary))}\n",
            markdown(tables.study_tables(summary), tables.remarks(summary)),
        ]
    if results.captures:
        parts.append(markdown(capture_tables.tables(results.captures), capture_tables.remarks(results.captures)))
    machine = summary["machine"]
    about = f"On {machine.get('cpu')}, {machine.get('cores')} CPUs, Linux {machine.get('kernel')}. To repeat it:"
    parts += [f"{_plain(about)}\n", *(f"    {line}" for line in page.repeat_command(summary).splitlines()), ""]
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
    "csv": _csv,
    "parquet": _parquet,
    "svg": _svg,
    "perfherder": _perfherder,
}
