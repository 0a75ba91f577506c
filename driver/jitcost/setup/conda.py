"""Programs from conda-forge, in the cache. Neither root nor conda is needed."""

import json
import re
import sys
from pathlib import Path

from jitcost.core.errors import BadInput
from jitcost.setup import cache

_WORKER = Path(__file__).with_name("conda_worker.py")


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def choose_version(package: str, wanted: str | None, available: list[str]) -> str:
    """The newest version that starts with `wanted`. When there is none, the error names the nearest."""
    prefix = _numbers(wanted or "")
    matching = [version for version in available if _numbers(version)[: len(prefix)] == prefix]
    if matching:
        return max(matching, key=_numbers)
    if not available:
        raise BadInput(
            f"conda-forge has no {package} for this platform. Name a build with --binary."
        )
    same_major = sorted({v for v in available if _numbers(v)[0] == prefix[0]}, key=_numbers)
    majors = sorted(
        {_numbers(version)[0] for version in available}, key=lambda major: abs(major - prefix[0])
    )
    nearest = same_major[-3:] or [str(major) for major in sorted(majors[:3])]
    raise BadInput(
        f"conda-forge has no {package} {wanted}. The nearest versions are {', '.join(nearest)}."
    )


def ensure(package: str, version: str | None, platform: str = "") -> Path:
    """The prefix that holds `package`. With no version it is the newest at the time of the first call.

    `platform` is another machine's, in conda's words.
    """

    def work(build: cache.Build, task: str, spec: str) -> list[str]:
        # rattler can crash as its interpreter exits, so it is judged by the answer that it wrote.
        answer = build.folder / f"{task}.json"
        downloads = cache.root() / "downloads" / "conda"
        done = build.attempt(
            [sys.executable, "-P", _WORKER, task, spec, downloads, answer, platform]
        )
        if not answer.exists():
            raise cache.failure(f"fetching {package} from conda-forge", done.stdout)
        return list(json.loads(answer.read_bytes()))

    def make(build: cache.Build) -> None:
        chosen = choose_version(
            f"{platform} {package}".strip(), version, work(build, "list", package)
        )
        work(build, "install", f"{package} =={chosen}")

    what = " ".join(filter(None, (package, version, platform)))
    return (
        cache.ensure("-".join(filter(None, (package, version or "newest", platform))), what, make)
        / "prefix"
    )
