"""The child process in which rattler runs.

Its arguments are `list PACKAGE` or `install SPEC`, the folder for downloads, the file for its
answer, and the platform.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import rattler

CHANNELS = ["conda-forge"]


async def work(task: str, spec: str, downloads: Path, prefix: Path, foreign: str) -> list[str]:
    gateway = rattler.Gateway(cache_dir=downloads / "index")
    platform = rattler.Subdir(foreign) if foreign else rattler.Subdir.current()
    if task == "list":
        answers = await gateway.query(CHANNELS, [platform], [spec], recursive=False)
        return [str(record.version) for records in answers for record in records]
    virtual = rattler.VirtualPackage.detect()
    platforms = [platform, rattler.Subdir("noarch")]
    records = await rattler.solve(
        CHANNELS, [spec], gateway=gateway, platforms=platforms, virtual_packages=virtual
    )
    await rattler.install(
        records, prefix, cache_dir=downloads / "packages", platform=platform, show_progress=False
    )
    return [record.file_name for record in records]


def main(task: str, spec: str, downloads: str, answer: str, platform: str) -> None:
    prefix = Path(answer).with_name("prefix")
    try:
        names = asyncio.run(work(task, spec, Path(downloads), prefix, platform))
    except Exception as error:
        print(error, flush=True)
        os._exit(1)
    Path(answer).write_text(json.dumps(names), encoding="utf-8")
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
