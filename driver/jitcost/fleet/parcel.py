"""What goes to each host: this version of jitcost, and the local files that the command names."""

import zipfile
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import TypedDict

from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.core.paths import PACKAGE, ROOT, VERSION
from jitcost.harness.sites import is_shown
from jitcost.setup import cache
from jitcost.study import own_code
from jitcost.workloads import sources

_COMMANDS = ("matrix", "exec", "micro")
_FLEETS_OWN = ("--out", "--resume", "--json", "--dry-run")
_FILE_OPTIONS = ("--study", "--user-js")
_MAX_FILE_BYTES = 64 << 20
Order = TypedDict("Order", {"run": str, "command": list[str], "doctor": list[str]})


def _package_files() -> list[Path]:
    listed = [ROOT / name for name in ("package.json", "package-lock.json", *PACKAGE["files"]) if name[0] != "!"]
    files = [file for each in listed for file in (each, *each.rglob("*")) if file.is_file()]
    return [file for file in files if "__pycache__" not in file.parts]


def _options(command: Sequence[str]) -> list[str]:
    """The words before any --, with --name=value as two."""
    own = takewhile(lambda word: word != "--", command)
    return [part for word in own for part in (word.split("=", 1) if word.startswith("--") else [word])]


def _workload_files(own: own_code.Reference) -> dict[str, bytes]:
    """By name, the entry first: a module's imports go with it, and a page's whole folder."""
    source = sources.of_path(own)
    root = source.files[0].parent
    names = [file.relative_to(root) for file in [*source.files, *(root.rglob("*") if source.page else ())]]
    listed = names[: len(source.files)]
    shown = [name for name in names if name in listed or is_shown(root, name.as_posix(), (root / name).resolve())]
    files = {name.as_posix(): file for name in shown if (file := Path(str(source.entry["folder"]), name)).is_file()}
    if sum(file.stat().st_size for file in files.values()) > _MAX_FILE_BYTES:
        raise BadInput(
            f"the workload in {root} is over the limit of {_MAX_FILE_BYTES >> 20} MiB. Give it a folder of its own."
        )
    return {name: file.read_bytes() for name, file in files.items()}


def make(command: Sequence[str], file: Path) -> Order:
    """Writes the parcel, and returns the order for the agents. The same command always names the same run."""
    if not command:
        raise BadInput("give the study after --, such as: fleet start --inventory hosts.ini -- matrix --quick")
    words = [inputs.pick("study command", command[0], _COMMANDS), *_options(command[1:])]
    if words[0] == "exec" and "--" not in command and "--study" not in words:
        raise BadInput("put a second -- before the command, such as: -- exec --rounds 20 -- gzip -k -f data.tar")
    if taken := [word for word in words if word in _FLEETS_OWN]:
        raise BadInput(f"fleet sets {taken[0]} on each host itself. Leave it out of the study's command.")
    contents = []
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as parcel:
        for each in _package_files():
            parcel.write(each, Path("package", each.relative_to(ROOT)))
        for place, word in enumerate(words):
            if words[place - 1] == "--workload" and not own_code.is_url(word) and (own := own_code.reference(word)):
                files = _workload_files(own)
                for name, content in files.items():
                    parcel.writestr(f"inputs/{place}/{name}", content)
                    contents.append(content.decode(errors="backslashreplace"))
                words[place] = f"inputs/{place}/{next(iter(files))}{own.rest}"
            elif words[place - 1] in _FILE_OPTIONS and Path(word).is_file():
                words[place] = f"inputs/{place}/{Path(word).name}"
                contents.append(inputs.read_text(Path(word), _MAX_FILE_BYTES))
                parcel.writestr(words[place], contents[-1])
    rest = list(command[command.index("--") :]) if "--" in command else []
    places = [place for place, word in enumerate(words) if word in ("--browser", "--binary")]
    asked = [part for place in places for part in words[place : place + 2]]
    # Without a browser, doctor would fetch one that a native study does not need.
    doctor = ["doctor", "--json", "--wait", *(asked or ["--browser", "firefox" if words[0] == "matrix" else "node"])]
    doctor += ["--no-install"] * ("--no-install" in words)
    return {"run": cache.digest(VERSION, *words, *rest, *contents), "command": words + rest, "doctor": doctor}
