"""Makes the public views of one folder and of a comparison."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from jitstats import _simulation as simulation
from jitstats.comparison.document import Comparison
from jitstats.documents import Summary
from jitstats.explanation.record import Explanation
from jitstats.format import Manifest
from jitstats.public.redactor import Redactor
from jitstats.results import Results, load

#: A view has this in place of its folder. So nothing can read a file through a view, and thus around the redactor.
NO_FOLDER = Path("<results>")
#: `fleet collect` names each folder as the inventory names its host, which may be an address.
_HOST_ADDRESS = re.compile(r"\d+(\.\d+){3}|[\w-]+(\.[\w-]+)+\.[a-z]{2,}")


@dataclass(frozen=True, kw_only=True)
class _PublicResults(Results):
    """What is kept in files of its own is read from the private results, and redacted, when it is first used."""

    private: Results
    redactor: Redactor

    @cached_property
    def explanation(self) -> Explanation | None:
        return self.redactor.redact(self.private.explanation)

    @cached_property
    def captures(self) -> dict[str, Any] | None:
        return self.redactor.redact(self.private.captures)

    @cached_property
    def _simulation(self) -> simulation.Document | None:
        return self.redactor.redact(self.private._simulation)

    @cached_property
    def sites(self) -> pd.DataFrame:
        return self.redactor.redact(self.private.sites)


def of_folder(results: Results, summary: Summary) -> tuple[Results, Summary]:
    redactor = Redactor()
    redactor.learn([results.manifest, results.launch_rows])
    if baseline := summary.get("change", {}).get("stored"):  # The summary quotes the settings of both folders.
        redactor.learn(load(baseline).manifest)
    names = [field.name for field in fields(Results) if field.name not in ("folder", "migrated_files")]
    contents = {name: redactor.redact(getattr(results, name)) for name in names}
    view = _PublicResults(NO_FOLDER, **contents, private=results, redactor=redactor)
    return view, redactor.redact(summary)


def of_comparison(comparison: Comparison, manifests: Sequence[Manifest]) -> Comparison:
    """`manifests` are those of the folders that it compares."""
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
