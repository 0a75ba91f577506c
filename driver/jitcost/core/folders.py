"""Names the results folders that the user has not named."""

from datetime import datetime
from pathlib import Path

from jitcost.core import defaults


def new_folder(label: str) -> Path:
    """Returns a path in results/ that is not taken, made of the time and the label."""
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{label}"
    folder = Path(defaults.RESULTS, stem)
    number = 1
    while folder.exists():
        number += 1
        folder = Path(defaults.RESULTS, f"{stem}-{number}")
    return folder
