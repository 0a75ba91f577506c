"""Warnings about a results folder's files."""

from jitstats.warnings import WarningType

_RESTORE = "restore it from a copy, or run the study again"

CUT_LINE = WarningType("cut_line", "the last line of {file} is incomplete and was ignored")
SAMPLES_LOST = WarningType(
    "samples_lost",
    "the folder is damaged: its study ended with {stored} samples, but only {left} remain",
    advice=_RESTORE,
    withholds=True,
)
#: Each cell of an explanation or a capture is a result by itself, so those that are left hold.
CELLS_LOST = WarningType("cells_lost", SAMPLES_LOST.cause, advice=_RESTORE, unfit=True)
ROUNDS_LOST = WarningType(
    "rounds_lost",
    "the folder is damaged: its study ran {stored} rounds, but only {left} are complete",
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
    "{count} launches are marked ok but do not have the state of {arm}, so they are left out",
    advice=_RESTORE,
    unfit=True,
)
CHOSEN_CELLS = WarningType(
    "chosen_cells",
    "an earlier release of jitcost used this study's interim results to choose what to measure, "
    "so its intervals may cover less than 95%",
    advice="run the study again before you rely on it",
    unfit=True,
)

#: Formats 1 to 3 stored sentences. These stand for the ones that have no type of their own.
STORED_TEXT = WarningType("stored_text", "{text}")
STORED_DOUBT = WarningType(
    "stored_doubt", "{text}", advice="run the study again with this release", unfit=True
)
