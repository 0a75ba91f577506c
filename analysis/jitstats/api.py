"""What `jitstats.load` gives to users' programs. docs/results.md describes it."""

from dataclasses import fields
from functools import cached_property
from os import PathLike
from pathlib import Path

import pandas as pd

from jitstats.kinds import loading
from jitstats.kinds.capture.document import Document
from jitstats.kinds.capture.stored import captures_of, sites_of
from jitstats.kinds.explanation.record import Explanation
from jitstats.kinds.explanation.stored import explanation_of
from jitstats.store.results import Results


class LoadedResults(Results):
    """A folder's rows, together with what `explain` and `asm` keep in files of their own."""

    @cached_property
    def explanation(self) -> Explanation | None:
        """What `explain` measured, if it made the folder."""
        return explanation_of(self)

    @cached_property
    def captures(self) -> Document | None:
        """What `asm --json` printed, if it finished a capture into this folder."""
        return captures_of(self)

    @cached_property
    def sites(self) -> pd.DataFrame:
        """One row for each site of the captures. It is empty without a capture."""
        return sites_of(self, self.captures)


def load(folder: str | PathLike[str]) -> LoadedResults:
    """Reads the results folder of any command.

    Its costs are withheld if a warning says that they may be wrong. It raises ResultsError if the
    folder is damaged or of a newer format.
    """
    rows = loading.load(Path(folder))
    results = LoadedResults(**{field.name: getattr(rows, field.name) for field in fields(rows)})
    _ = results.explanation  # Putting it together checks its files against their digests.
    return results
