"""The page and the exports of a comparison, all made from its public view."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from jitstats.compare import figures, tables
from jitstats.compare.document import Comparison
from jitstats.public.redactor import Redactor
from jitstats.render.exports import Files, csv_files, drawings_in, pdf_files, png_files, svg_files
from jitstats.render.html import as_html
from jitstats.render.latex import as_latex
from jitstats.render.sections import Gallery, Section
from jitstats.render.spreadsheets import flat_frame
from jitstats.store.format import Manifest, ResultsError

#: `fleet collect` names each folder as the inventory names its host, which may be an address.
_HOST_ADDRESS = re.compile(r"\d+(\.\d+){3}|[\w-]+(\.[\w-]+)+\.[a-z]{2,}")


def _public_view(comparison: Comparison, manifests: Sequence[Manifest]) -> Comparison:
    redactor = Redactor()
    redactor.learn(manifests)
    for result in comparison["results"]:
        name = Path(result["source"]).name
        if result["kind"] == "jitcost" and _HOST_ADDRESS.fullmatch(name):
            redactor.censor.add_name(name)
            redactor.censor.add_phrase(name, redactor.censor.placeholder("", name))
        if result["kind"] == "hyperfine":
            for series in result["values"]:
                redactor.settings.shell_line(series["name"])
    return redactor.redact(comparison)


def _data(comparison: Comparison) -> dict[str, pd.DataFrame]:
    pairs: list[dict[str, object]] = []
    executed: list[dict[str, object]] = []
    losses: list[dict[str, object]] = []
    for result in comparison["results"]:
        label = result["label"]
        pairs += [{"result": label, **row} for row in result["pairs"]]
        executed += [{"result": label, **row} for row in result["executed"]]
        for arm in result["arms"][1:]:
            row: dict[str, object] = {"result": label, "arm": arm["name"]}
            row["score_loss_pct"] = arm["score_loss_pct"]
            row["core"] = result["fields"]["core"]
            if "set_by_user" in arm:
                row["set_by_user"] = arm["set_by_user"]
            losses.append(row)
    rows_by_name = {"pairs": pairs, "executed": executed, "losses": losses}
    return {name: flat_frame(rows) for name, rows in rows_by_name.items() if rows}


#: The formats that `compare --format` takes.
FORMATS: dict[str, Callable[[Comparison, Sequence[Section]], Files]] = {
    "csv": lambda comparison, page: csv_files(_data(comparison)),
    "svg": lambda comparison, page: svg_files(drawings_in(page)),
    "pdf": lambda comparison, page: pdf_files(drawings_in(page)),
    "png": lambda comparison, page: png_files(drawings_in(page)),
    "tex": lambda comparison, page: {"tables.tex": as_latex(page).encode()},
}


def comparison_files(
    comparison: Comparison, manifests: Sequence[Manifest], formats: Sequence[str]
) -> Files:
    """Returns a comparison's page and its files in those formats.

    `manifests` are those of the folders that it compares.
    """
    public = _public_view(comparison, manifests)
    page: list[Section] = [Gallery(figures.draw(public))]
    page += [*tables.remarks(public), *tables.tables(public)]
    title = f"Comparison of {len(public['results'])} results"
    files = {"comparison.html": as_html(title, page).encode()}
    for name in formats:
        exported = FORMATS[name](public, page)
        if not exported:
            raise ResultsError(
                f"these results have nothing to export as {name}. "
                "That format needs measured costs, or captures from asm --exact."
            )
        files |= exported
    return files
