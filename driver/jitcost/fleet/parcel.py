"""What goes to each host: this version of jitcost, the files that the command names, and what its workload loads."""

import zipfile
from collections.abc import Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from typing import TypedDict

from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.core.paths import PACKAGE, ROOT, VERSION
from jitcost.fleet import workload_files
from jitcost.setup import cache
from jitcost.study import files as study_files
from jitcost.study import own_code
from jitcost.study.model import Study

_COMMANDS = ("matrix", "exec", "micro")
_FLEETS_OWN = ("--out", "--resume", "--json", "--dry-run")
_FILE_OPTIONS = ("--study", "--user-js")
Order = TypedDict("Order", {"run": str, "command": list[str], "doctor": list[str]})


def _is_stray(file: Path) -> bool:
    """A clone can hold files that are not jitcost's, such as an editor's or an .env."""
    return any(part.startswith(".") or part == "__pycache__" for part in file.parts)


def _package_files() -> list[Path]:
    listed = [
        ROOT / name
        for name in ("package.json", "package-lock.json", *PACKAGE["files"])
        if name[0] != "!"
    ]
    files = [file for each in listed for file in (each, *each.rglob("*")) if file.is_file()]
    return [file for file in files if not _is_stray(file.relative_to(ROOT))]


def _options(command: Sequence[str]) -> list[str]:
    """The words before any --, with --name=value as two."""
    own = takewhile(lambda word: word != "--", command)
    return [
        part for word in own for part in (word.split("=", 1) if word.startswith("--") else [word])
    ]


def _study_for_trial(words: Sequence[str]) -> Study:
    """Returns as much of the study as it takes to start its engine."""
    values = dict(pairwise(words))
    flags = [value for option, value in pairwise(words) if option == "--flag"]
    options = {name: values.get(f"--{name}") for name in ("browser", "binary", "timeout")}
    given = study_files.from_options({**options, "flags": flags})
    name = values.get("--study")
    return study_files.load(name).overlaid(given) if name and Path(name).is_file() else given


def make(command: Sequence[str], file: Path) -> Order:
    """Writes the parcel, and returns the order for the agents. The same command always names the same run."""
    if not command:
        raise BadInput(
            "give the study after --, such as: fleet start --inventory hosts.ini -- matrix --quick"
        )
    words = [inputs.pick("study command", command[0], _COMMANDS), *_options(command[1:])]
    if words[0] == "exec" and "--" not in command and "--study" not in words:
        raise BadInput(
            "put a second -- before the command, such as: -- exec --rounds 20 -- gzip -k -f data.tar"
        )
    if taken := [word for word in words if word in _FLEETS_OWN]:
        raise BadInput(
            f"fleet sets {taken[0]} on each host itself. Leave it out of the study's command."
        )
    contents = []
    study = _study_for_trial(words)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as parcel:
        for each in _package_files():
            parcel.write(each, Path("package", each.relative_to(ROOT)))
        for place, word in enumerate(words):
            if (
                words[place - 1] == "--workload"
                and not own_code.is_url(word)
                and (own := own_code.reference(word))
            ):
                files = workload_files.loaded(own, study, wait="--wait" in words)
                for name, content in files.items():
                    parcel.writestr(f"inputs/{place}/{name}", content)
                    contents.append(content.decode(errors="backslashreplace"))
                words[place] = f"inputs/{place}/{next(iter(files))}{own.rest}"
            elif words[place - 1] in _FILE_OPTIONS and Path(word).is_file():
                words[place] = f"inputs/{place}/{Path(word).name}"
                contents.append(inputs.read_text(Path(word), workload_files.MAX_BYTES))
                parcel.writestr(words[place], contents[-1])
    rest = list(command[command.index("--") :]) if "--" in command else []
    places = [place for place, word in enumerate(words) if word in ("--browser", "--binary")]
    asked = [part for place in places for part in words[place : place + 2]]
    # Without a browser, doctor would fetch one that a native study does not need.
    doctor = [
        "doctor",
        "--json",
        "--wait",
        *(asked or ["--browser", "firefox" if words[0] == "matrix" else "node"]),
    ]
    doctor += ["--no-install"] * ("--no-install" in words)
    return {
        "run": cache.digest(VERSION, *words, *rest, *contents),
        "command": words + rest,
        "doctor": doctor,
    }
