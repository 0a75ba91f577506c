"""Loads studies from files and from options, and turns each fault into a line to act on."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.core.paths import PREFS
from jitcost.study import own_code
from jitcost.study.model import Against, ArmSpec, CommandSpec, Study

BUILT_IN = {file.stem: file for file in sorted((PREFS / "studies").glob("*.toml"))}
_LISTED_FAULTS = 10
#: The keys that are valid in the tables of a study file.
_KEYS_OF_TABLE = {
    "arms": ArmSpec.model_fields,
    "against": Against.model_fields,
    "command": CommandSpec.model_fields,
}

_Model = TypeVar("_Model", bound=BaseModel)


def _in_words(fault: ErrorDetails) -> str:
    """Says what is wrong, in the terms of a study file."""
    keys = [part for part in fault["loc"] if isinstance(part, str)]
    message = fault["msg"].removeprefix("Value error, ")
    if not keys:
        return f"{message}."
    key = keys[-1]
    if fault["type"] == "extra_forbidden":
        if key in Study.model_fields:
            return f'"{key}" applies to the whole study. Move it above the first [[arms]].'
        if key == "check" and keys[0] != "arms":
            return '"check" belongs to an arm. Put a check under each [[arms]] that needs one.'
        if key in CommandSpec.model_fields:
            return f'"{key}" belongs in the table [command].'
        valid = _KEYS_OF_TABLE.get(keys[0], Study.model_fields)
        return f'unknown key "{key}". {inputs.suggestion(key, valid)}'
    is_of_whole_arm = key == "arms" and isinstance(fault["loc"][-1], int)
    return f"{message}." if is_of_whole_arm else f"{key}: {message}."


def _line_of(text: str, location: tuple[int | str, ...]) -> int:
    """Returns the line of the deepest key of `location` that it finds. tomllib keeps no places."""
    position = 0
    key = ""
    for part in location:
        if isinstance(part, str):
            key = re.escape(part).replace("_", "[-_]")
            # The key begins a line, a heading or an entry of an inline table, or follows a dot.
            pattern = rf"""(?:^[ \t\[]*|[{{,.][ \t]*)["']?{key}["']?[ \t]*[=\].]"""
            index = 0
        else:  # It is the number of a table among those headed [[key]].
            pattern = rf"^[ \t]*\[\[[ \t]*{key}[ \t]*\]\]"
            index = part
        matches = list(re.compile(pattern, re.I | re.M).finditer(text, position))
        if index < len(matches):
            position = matches[index].start()
    return text.count("\n", 0, position) + 1


def _syntax_fault(text: str, said: str) -> str:
    """Returns tomllib's words, or the cause where that cannot be seen in an editor."""
    place = re.search(r"\(at line (\d+), column (\d+)\)", said)
    if not place:
        return said.replace("(at end of document)", f"(at line {len(text.splitlines())}, its end)")
    line = text.split("\n")[int(place[1]) - 1]
    cause = inputs.pasted_in(line[int(place[2]) - 1 :])
    return f"{cause} {place[0]}" if cause else said


def _beside(folder: Path, path: str) -> str:
    return str((folder / os.path.expanduser(path)).absolute())


def _anchor_build(table: Study | ArmSpec | Against, folder: Path) -> None:
    if table.browser and "/" in table.browser:
        table.browser = _beside(folder, table.browser)
    if table.binary and ("/" in table.binary or (folder / table.binary).exists()):
        table.binary = _beside(folder, table.binary)


def _anchor_workload(study: Study, folder: Path) -> None:
    if own_code.is_url(study.workload):
        return
    suite, _, suite_folder = study.workload.partition(":")
    if reference := own_code.reference(study.workload, folder):
        study.workload = _beside(folder, reference.path) + reference.rest
    elif suite_folder:
        study.workload = f"{suite}:{_beside(folder, suite_folder)}"


def _anchored(study: Study, folder: Path) -> Study:
    """Makes the study's paths absolute, so that it means the same wherever it is resumed."""
    _anchor_build(study, folder)
    for arm in study.arms:
        _anchor_build(arm, folder)
    if study.against:
        _anchor_build(study.against, folder)
    if study.command:
        study.command.directory = _beside(folder, study.command.directory)
    _anchor_workload(study, folder)
    return study


def _file_of(name: str) -> Path:
    if built_in := inputs.find(name, BUILT_IN):
        return BUILT_IN[built_in]
    file = Path(name)
    if file.exists() or file.suffix or "/" in name:
        return file
    raise BadInput(
        f'unknown study "{name}". {inputs.suggestion(name, BUILT_IN)} Or give a TOML file.'
    )


def parsed(file: Path, model: type[_Model], in_words: Callable[[ErrorDetails], str]) -> _Model:
    """Reads a user's TOML file, or refuses it with the line of each fault."""
    text = inputs.read_text(file)
    try:
        return model.model_validate(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{file} is not valid TOML: {_syntax_fault(text, str(error))}") from None
    except ValidationError as error:
        faults = [
            f"{file}, line {_line_of(text, fault['loc'])}: {in_words(fault)}"
            for fault in error.errors()[:_LISTED_FAULTS]
        ]
        raise BadInput("\n".join(faults)) from None


def load(name: str) -> Study:
    """Loads a built-in study or a study file."""
    file = _file_of(name)
    study = parsed(file, Study, _in_words)
    if not study.arms:
        raise BadInput(
            f'{file} has no arms. Add each arm as an [[arms]] table with a line name = "...".'
        )
    study.name = study.name or file.stem
    if not study.command and any(arm.argv for arm in study.arms):
        study.command = CommandSpec()
    return _anchored(study, file.parent)


def own_description(study: Study) -> str:
    """Returns the description that the user wrote, which is empty for a built-in study."""
    if study.name in BUILT_IN and load(study.name).description == study.description:
        return ""
    return study.description


def from_options(options: Mapping[str, object]) -> Study:
    """Returns a study that states only the options that were given."""
    given = {key: value for key, value in options.items() if value is not None}
    try:
        stated = Study.model_validate(given)
    except ValidationError as error:
        faults = "\n".join(f"--{_in_words(fault)}" for fault in error.errors())
        raise BadInput(faults.replace("--select", "--arms")) from None
    return _anchored(stated, Path.cwd())
