"""Warnings about a results folder's files."""

from jitstats.warnings import WarningType

_RESTORE = "restore it from a copy, or run the study again"

CUT_LINE = WarningType("cut_line", "the last line of {file} is cut and was left out")
SAMPLES_LOST = WarningType(
    "samples_lost",
    "the folder is damaged: its study ended with {stored} samples, and {left} are left",
    advice=_RESTORE,
    withholds=True,
)
#: Each cell of an explanation or a capture is a result by itself, so those that are left hold.
CELLS_LOST = WarningType("cells_lost", SAMPLES_LOST.cause, advice=_RESTORE, unfit=True)
ROUNDS_LOST = WarningType(
    "rounds_lost",
    "the folder is damaged: its study ran {stored} rounds, and {left} are left whole",
    advice=_RESTORE,
    withholds=True,
)
LAUNCHES_LOST = WarningType(
    "launches_lost",
    "the folder is damaged: {count} samples have no record of a verified launch, and are left out",
    advice=_RESTORE,
    unfit=True,
)
LAUNCHES_EDITED = WarningType(
    "launches_edited",
    "{count} launches are marked ok, yet did not observe what {arm} wants, and are left out",
    advice=_RESTORE,
    unfit=True,
)
CHOSEN_CELLS = WarningType(
    "chosen_cells",
    "an earlier jitcost chose what this study measured from its own results, "
    "so its intervals may cover less than 95%",
    advice="run it again before you decide by it",
    unfit=True,
)

#: Formats 1 to 3 stored sentences. These stand for the ones that have no type of their own.
STORED_TEXT = WarningType("stored_text", "{text}")
STORED_DOUBT = WarningType(
    "stored_doubt", "{text}", advice="run the study again with this release", unfit=True
)
