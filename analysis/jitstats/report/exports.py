"""Each format as the files that it makes: names and contents. All are made from the public view of the results."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import pandas as pd

from jitstats import _pairs, _simulation_tables
from jitstats._renderers import as_latex, as_markdown
from jitstats._sections import Gallery, Section
from jitstats.comparison.document import Comparison
from jitstats.documents import Summary
from jitstats.explanation import _frames
from jitstats.explanation.document import describe
from jitstats.explanation.profile import firefox_profile
from jitstats.format import Manifest, ResultsError
from jitstats.public import views
from jitstats.report import page, perfherder
from jitstats.report.drawing import _as_pdf
from jitstats.report.review import review
from jitstats.results import Results
from jitstats.tables import Table
from jitstats.terminal import _one_line, _printable

Files = dict[str, bytes]
Export = Callable[[Results, Summary], Files]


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
                {
                    "result": each["label"],
                    "arm": arm["name"],
                    "score_loss_pct": arm["score_loss_pct"],
                    "core": each["fields"]["core"],
                }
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


def comparison_files(comparison: Comparison, manifests: Sequence[Manifest], formats: Sequence[str]) -> Files:
    """Returns a comparison's page, and its files in those formats. `manifests` are those of its folders."""
    public = views.of_comparison(comparison, manifests)
    files = {"comparison.html": page.of_comparison(public).encode()}
    for name in formats:
        files |= _of_comparison(public, name)
    return files


def _profile(results: Results, summary: Summary) -> Files:
    if not results.explanation:
        raise ResultsError(
            f"{results.folder} has no samples of functions for firefox-profiler. Make a folder with explain."
        )
    return {"profile.json": json.dumps(firefox_profile(results.explanation)).encode()}


def _export_public_view(export: Export, results: Results, summary: Summary) -> Files:
    try:
        return export(*views.of_folder(results, summary))
    except ResultsError as error:  # The user is to read this, and has to know which folder is meant.
        raise ResultsError(str(error).replace(str(views.NO_FOLDER), str(results.folder))) from None


def _public(exports: Mapping[str, Export]) -> dict[str, Export]:
    """Returns those exports so that each sees only the public view of the results that it is given."""
    return {name: partial(_export_public_view, export) for name, export in exports.items()}


FORMATS = _public(
    {
        "html": lambda results, summary: {"report.html": page.of_study(results, summary).encode()},
        "md": lambda results, summary: {"report.md": as_markdown(page._whole(results, summary)[1]).encode()},
        "review": lambda results, summary: {"review.md": review(summary).encode()},
        "csv": _csv,
        "parquet": _parquet,
        "svg": partial(_figures, suffix="svg"),
        "pdf": partial(_figures, suffix="pdf"),
        "tex": lambda results, summary: {"tables.tex": as_latex(page._whole(results, summary)[1]).encode()},
        "perfherder": perfherder.artifacts,
    }
)
#: Only a folder from `explain` has these.
EXPLANATION_FORMATS = _public({"firefox-profiler": _profile})
