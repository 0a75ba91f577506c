"""Loads studies, from files and from options, and turns each fault into a line that a person can act on."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.core.paths import PREFS
from jitcost.study import own_code
from jitcost.study.model import Against, ArmSpec, Study

BUILT_IN = {file.stem: file for file in sorted((PREFS / "studies").glob("*.toml"))}


def _explain(problem: ErrorDetails) -> str:
    keys = [part for part in problem["loc"] if isinstance(part, str)]
    if problem["type"] == "extra_forbidden":
        valid = {"arms": ArmSpec.model_fields, "against": Against.model_fields}.get(
            keys[0], Study.model_fields
        )
        if keys[-1] in Study.model_fields:
            return f'"{keys[-1]}" belongs to the whole study. Move it above the first [[arms]].'
        return f'unknown key "{keys[-1]}". {inputs.suggestion(keys[-1], valid)}'
    message = problem["msg"].removeprefix("Value error, ")
    of_table = not keys or (keys[-1] == "arms" and isinstance(problem["loc"][-1], int))
    return f"{message}." if of_table else f"{keys[-1]}: {message}."


def _line_of(text: str, location: tuple[int | str, ...]) -> int:
    """The line of the deepest key of `location` that can be found. tomllib keeps no positions."""
    position, key = 0, ""
    for part in location:
        key = re.escape(part).replace("_", "[-_]") if isinstance(part, str) else key
        pattern = re.compile(
            rf"""(?:^[ \t\[]*|[{{,.][ \t]*)["']?{key}["']?[ \t]*[=\].]""", re.I | re.M
        )
        if isinstance(part, int):
            pattern = re.compile(rf"^[ \t]*\[\[[ \t]*{key}[ \t]*\]\]", re.I | re.M)
        found = [match.start() for match in pattern.finditer(text, position)]
        index = part if isinstance(part, int) else 0
        if index < len(found):
            position = found[index]
    return text.count("\n", 0, position) + 1


def _syntax_fault(text: str, said: str) -> str:
    """Returns tomllib's words, or the cause where that cannot be seen in an editor."""
    place = re.search(r"\(at line (\d+), column (\d+)\)", said)
    if not place:
        return said.replace("(at end of document)", f"(at line {len(text.splitlines())}, its end)")
    line = text.split("\n")[int(place[1]) - 1]
    cause = inputs.pasted_in(line[int(place[2]) - 1 :])
    return f"{cause} {place[0]}" if cause else said


def beside(folder: Path, path: str) -> str:
    return str((folder / os.path.expanduser(path)).absolute())


def _anchored(study: Study, folder: Path) -> Study:
    """With absolute paths, so that it means the same wherever it is resumed."""
    tables: list[Study | ArmSpec | Against] = [study, *study.arms, *filter(None, [study.against])]
    for table in tables:
        if table.browser and "/" in table.browser:
            table.browser = beside(folder, table.browser)
        if table.binary and ("/" in table.binary or (folder / table.binary).exists()):
            table.binary = beside(folder, table.binary)
    if study.command:
        study.command.directory = beside(folder, study.command.directory)
    kind, colon, rest = study.workload.partition(":")
    if own_code.is_url(study.workload):
        return study
    if own := own_code.reference(study.workload, folder):
        study.workload = beside(folder, own.path) + own.rest
    elif colon and rest:
        study.workload = f"{kind}:{beside(folder, rest)}"
    return study


def load(name: str) -> Study:
    """`name` is a built-in study or a file."""
    if built_in := inputs.find(name, BUILT_IN):
        file = BUILT_IN[built_in]
    elif Path(name).exists() or Path(name).suffix or "/" in name:
        file = Path(name)
    else:
        raise BadInput(
            f'unknown study "{name}". {inputs.suggestion(name, BUILT_IN)} Or give a TOML file.'
        )
    text = inputs.read_text(file)
    try:
        study = Study.model_validate(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{file} is not valid TOML: {_syntax_fault(text, str(error))}") from None
    except ValidationError as error:
        faults = [
            f"{file}, line {_line_of(text, fault['loc'])}: {_explain(fault)}"
            for fault in error.errors()[:10]
        ]
        raise BadInput("\n".join(faults)) from None
    if not study.arms:
        raise BadInput(f'{file} has no arms. Add some, each as [[arms]] with a line name = "...".')
    study.name = study.name or file.stem
    return _anchored(study, file.parent)


def from_options(options: Mapping[str, object]) -> Study:
    """A study that states only the options that were given."""
    try:
        stated = Study.model_validate(
            {key: value for key, value in options.items() if value is not None}
        )
    except ValidationError as error:
        faults = [f"--{_explain(fault)}".replace("--select", "--arms") for fault in error.errors()]
        raise BadInput("\n".join(faults)) from None
    return _anchored(stated, Path.cwd())
