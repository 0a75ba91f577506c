"""Reads the rows of a results folder of any kind and format."""

from pathlib import Path

from jitstats.kinds.explanation import single_file
from jitstats.store import migration, scrutiny
from jitstats.store.results import Results, read_folder


def load(folder: Path) -> Results:
    """Reads a folder, and withholds its costs if a warning says that they may be wrong.

    It raises ResultsError if the folder is damaged or of a newer format.
    """
    if migration.is_single_file(folder):
        results = single_file.read(folder)
    else:
        results = read_folder(folder)
    return scrutiny.fit_to_show(results, scrutiny.notices(results))
