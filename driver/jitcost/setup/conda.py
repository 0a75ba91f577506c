"""Programs from conda-forge, in the cache. Neither root nor conda is needed."""

import json
import re
import sys
from pathlib import Path

from jitcost.core.errors import BadInput
from jitcost.setup import cache

_WORKER = Path(__file__).with_name("conda_worker.py")
_SUGGESTED = 3


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def _nearest(major: int, available: list[str]) -> list[str]:
    """Returns the newest releases of that major version, or else the nearest major versions."""
    same_major = {version for version in available if _numbers(version)[0] == major}
    if same_major:
        return sorted(same_major, key=_numbers)[-_SUGGESTED:]
    majors = {_numbers(version)[0] for version in available}
    nearest_first = sorted(majors, key=lambda other: abs(other - major))
    return [str(other) for other in sorted(nearest_first[:_SUGGESTED])]


def choose_version(package: str, wanted: str | None, available: list[str]) -> str:
    """Returns the newest version that starts with `wanted`, or names the nearest in BadInput."""
    prefix = _numbers(wanted or "")
    matching = [version for version in available if _numbers(version)[: len(prefix)] == prefix]
    if matching:
        return max(matching, key=_numbers)
    if not available:
        raise BadInput(
            f"conda-forge has no {package} for this platform. "
            "Give the path of a build with --binary."
        )
    nearest = ", ".join(_nearest(prefix[0], available))
    raise BadInput(f"conda-forge has no {package} {wanted}. The nearest versions are {nearest}.")


def ensure(package: str, version: str | None, platform: str = "") -> Path:
    """Returns the prefix that holds `package`.

    With no version it is the newest at the time of the first call. `platform` is another
    machine's, in conda's words.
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
        available = work(build, "list", package)
        chosen = choose_version(f"{platform} {package}".strip(), version, available)
        work(build, "install", f"{package} =={chosen}")

    name = f"{package}-{version or 'newest'}"
    if platform:
        name += f"-{platform}"
    what = " ".join(word for word in (package, version, platform) if word)
    return cache.ensure(name, what, make) / "prefix"
