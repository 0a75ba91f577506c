"""What goes to each host: this version of jitcost, and the files that the study needs."""

import zipfile
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypedDict

from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.core.paths import PACKAGE, ROOT, VERSION
from jitcost.fleet import sharing, workload_files
from jitcost.setup import cache
from jitcost.study import files as study_files
from jitcost.study import own_code
from jitcost.study.model import Study
from jitcost.workloads.command import relative_programs

_COMMANDS = ("matrix", "exec", "micro")
_SET_BY_FLEET = ("--out", "--resume", "--json", "--dry-run")
_FILE_OPTIONS = ("--study", "--user-js")


class FleetOrder(TypedDict):
    """What the agent on each host is to run."""

    #: The name of the run's folder.
    run: str
    #: The arguments of jitcost for the study, and for the check of the host before it.
    command: list[str]
    doctor: list[str]
    #: What the hosts share. None where each runs all of the study.
    pool: sharing.WholeStudy | None


class _SentValue(NamedTuple):
    """The value of an option that names files, as a host gets it."""

    #: The contents of the files, by their names in the folder that is made for this option.
    files: dict[str, bytes]
    #: The value itself, relative to that folder.
    value: str


def _is_stray(file: Path) -> bool:
    """Tells whether a file in a clone is not jitcost's, such as an editor's or an .env."""
    return any(part.startswith(".") or part == "__pycache__" for part in file.parts)


def _package_files() -> Iterator[Path]:
    listed = [name for name in PACKAGE["files"] if not name.startswith("!")]
    for name in ("package.json", "package-lock.json", *listed):
        top = ROOT / name
        for file in (top, *top.rglob("*")):
            if file.is_file() and not _is_stray(file.relative_to(ROOT)):
                yield file


def _split_command(command: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns jitcost's own words, with --name=value as two, and all words from any -- on."""
    end = command.index("--") if "--" in command else len(command)
    words = [inputs.pick("study command", command[0], _COMMANDS)]
    for word in command[1:end]:
        if word.startswith("--"):
            words += word.split("=", 1)
        else:
            words.append(word)
    return words, list(command[end:])


def _require_valid(words: Sequence[str], users_command: Sequence[str]) -> None:
    if words[0] == "exec" and not users_command and "--study" not in words:
        raise BadInput(
            "put a second -- before the command, such as: "
            "-- exec --rounds 20 -- gzip -k -f data.tar"
        )
    for word in words:
        if word in _SET_BY_FLEET:
            raise BadInput(
                f"fleet sets {word} on each host itself. Leave it out of the study's command."
            )


def _study_for_trial(words: Sequence[str]) -> Study:
    """Returns as much of the study as it takes to start its engine."""
    values = dict(pairwise(words))
    flags = [value for option, value in pairwise(words) if option == "--flag"]
    options = {name: values.get(f"--{name}") for name in ("browser", "binary", "timeout")}
    given = study_files.from_options({**options, "flags": flags})
    study_file = values.get("--study")
    if study_file and Path(study_file).is_file():
        return study_files.load(study_file).overlaid(given)
    return given


def _require_runnable_on_hosts(study: Study, study_file: str | None) -> None:
    """Refuses a study whose arms run files from beside its own, since only that one is sent."""
    has_own_arms = any(arm.argv or arm.env or arm.check for arm in study.arms)
    if not (has_own_arms and study.command and study_file):
        return
    is_beside = Path(study.command.directory).is_relative_to(Path(study_file).absolute().parent)
    if is_beside and (names := relative_programs(study)):
        raise BadInput(
            f"{study_file} runs {names[0]} from its own folder, but fleet copies only the study "
            "file. Put your programs on each host, and name them by absolute paths."
        )


def _sent_value(option: str, value: str, study: Study, *, wait: bool) -> _SentValue | None:
    """Returns what has to be sent for an option, or None if its value names no file."""
    if option == "--workload" and not own_code.is_url(value):
        reference = own_code.reference(value)
        if reference:
            files = workload_files.loaded(reference, study, wait=wait)
            entry = next(iter(files))
            return _SentValue(files, entry + reference.rest)
    file = Path(value)
    if option in _FILE_OPTIONS and file.is_file():
        text = inputs.read_text(file, workload_files.MAX_BYTES)
        return _SentValue({file.name: text.encode()}, file.name)
    return None


def _doctor_command(words: Sequence[str]) -> list[str]:
    engine_options: list[str] = []
    for place, word in enumerate(words):
        if word in ("--browser", "--binary"):
            engine_options += words[place : place + 2]
    if not engine_options:
        # Without a browser, doctor would fetch one that a native study does not need.
        engine_options = ["--browser", "firefox" if words[0] == "matrix" else "node"]
    command = ["doctor", "--json", "--wait", *engine_options]
    if "--no-install" in words:
        command.append("--no-install")
    return command


def make(command: Sequence[str], file: Path, *, pool: bool = False) -> FleetOrder:
    """Writes the parcel to `file`, and returns the order for the agents.

    The same command, with the same files, always names the same run.
    """
    if not command:
        raise BadInput(
            "give the study after --, such as: fleet start --inventory hosts.ini -- matrix --quick"
        )
    words, users_command = _split_command(command)
    _require_valid(words, users_command)
    whole_study = sharing.whole_study(words) if pool else None
    study = _study_for_trial(words)
    _require_runnable_on_hosts(study, dict(pairwise(words)).get("--study"))
    users_files: dict[str, bytes] = {}
    for place in range(1, len(words)):
        sent = _sent_value(words[place - 1], words[place], study, wait="--wait" in words)
        if sent:
            words[place] = f"inputs/{place}/{sent.value}"
            users_files |= {f"inputs/{place}/{name}": data for name, data in sent.files.items()}
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as parcel:
        for source in _package_files():
            parcel.write(source, Path("package", source.relative_to(ROOT)))
        for name, data in users_files.items():
            parcel.writestr(name, data)
    texts = [data.decode(errors="backslashreplace") for data in users_files.values()]
    run = cache.digest(VERSION, *words, *users_command, *texts)
    if pool:
        run = sharing.POOL_PREFIX + run
        words = sharing.without_shared_options(words)
    return {
        "run": run,
        "command": words + users_command,
        "doctor": _doctor_command(words),
        "pool": whole_study,
    }
