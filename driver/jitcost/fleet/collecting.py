"""Unpacks the results that the hosts sent."""

import hashlib
import zipfile
from pathlib import Path
from urllib.parse import quote

import jitstats
from jitcost.fleet.play import Host
from jitstats.format import MANIFEST
from jitstats.reading import read_manifest


def unpack(host: Host, scratch: Path, out: Path) -> Path | None:
    """The host's results folder, if it has a round to show. An earlier copy of the same study is brought up to date."""
    arrived = scratch / hashlib.sha256(host.name.encode()).hexdigest()
    folder = out / quote(host.name, safe="").replace("..", "%2E%2E")
    if not arrived.with_suffix(".zip").exists():
        return None
    try:
        with zipfile.ZipFile(arrived.with_suffix(".zip")) as parcel:
            parcel.extractall(arrived)
            if MANIFEST not in parcel.namelist():
                return None
            results = jitstats.load(arrived)
            if folder.exists() and read_manifest(folder).created != results.manifest.created:
                raise jitstats.ResultsError(
                    f"{folder} holds another study, and is never overwritten. Choose another --out."
                )
            parcel.extractall(folder)
    except (zipfile.BadZipFile, jitstats.ResultsError) as error:
        host.state, host.detail = "failed", str(error)
        return None
    return folder if results.rounds else None
