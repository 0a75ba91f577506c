"""Reads the sites of a jitdump file one at a time, for users' own scripts."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from jitasm import CaptureError
from jitasm.classify import sites
from jitasm.decode import jitdump
from jitasm.decode.tiers import tier_of


class Located(NamedTuple):
    """A site, with the file and the code object that hold it."""

    file: Path
    architecture: str
    tier: str
    function: str
    address: int
    site: sites.Site


def read_sites(file: str | os.PathLike[str]) -> Iterator[Located]:
    """Yields every site of a jitdump file.

    Raises CaptureError. For a file that is cut, that comes after the sites that it does hold.
    """
    path = Path(file)
    with jitdump.Reader(path) as reader:
        for blob in reader:
            code = sites.decode(blob, reader.architecture)
            tier = tier_of(blob.name)
            for site in sites.find_sites(blob, code):
                address = blob.address + site.offset
                yield Located(path, reader.architecture, tier, blob.name, address, site)
        if reader.problem:
            raise CaptureError(f"{path}: {reader.problem}.")
