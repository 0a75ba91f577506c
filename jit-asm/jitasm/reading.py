"""The sites of a jitdump file, one at a time, for scripts of one's own."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from jitasm import CaptureError
from jitasm.classify import sites
from jitasm.decode import jitdump
from jitasm.decode.tiers import tier_of


class Located(NamedTuple):
    file: Path
    architecture: str
    tier: str
    function: str
    address: int
    site: sites.Site


def read_sites(file: str | os.PathLike[str]) -> Iterator[Located]:
    """Raises CaptureError, and for a file that is cut only after the sites that it does hold."""
    with jitdump.Reader(path := Path(file)) as reader:
        for blob in reader:
            for site in sites.find_sites(blob, sites.decode(blob, reader.architecture)):
                yield Located(
                    path,
                    reader.architecture,
                    tier_of(blob.name),
                    blob.name,
                    blob.address + site.offset,
                    site,
                )
        if reader.problem:
            raise CaptureError(f"{path}: {reader.problem}.")
