"""Reads a file of waivers, each of which accepts one finding of `guards` for a reason."""

import re
from collections import Counter
from pathlib import Path

from pydantic import BaseModel, ConfigDict, field_validator
from pydantic_core import ErrorDetails

from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.study import files
from jitstats.store.format import Waiver

_NAME = re.compile(r"[a-z]+:[a-z0-9-]+:[0-9a-f]+")
_FORM = (
    'Write each waiver as a [[waivers]] table, with the lines finding = "..." and reason = "...".'
)


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid")

    finding: str
    reason: str

    @field_validator("finding")
    @classmethod
    def _is_a_name(cls, text: str) -> str:
        name = text.strip().lower()
        if not _NAME.fullmatch(name):
            raise ValueError(
                f'"{text}" is not the name of a finding. Copy the whole name that guards prints, '
                "such as object:property-read:3f2a9c"
            )
        return name

    @field_validator("reason")
    @classmethod
    def _says_something(cls, text: str) -> str:
        if not text.strip():
            raise ValueError("the reason is empty. Say why this finding is accepted")
        return " ".join(text.split())


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    waivers: list[_Entry] = []


def _in_words(fault: ErrorDetails) -> str:
    key = str(fault["loc"][-1])
    match fault["type"]:
        case "value_error":
            return fault["msg"].removeprefix("Value error, ") + "."
        case "missing":
            return f"this waiver has no {key}. {_FORM}"
        case "string_type":
            return f"the {key} must be text in quotes."
        case "extra_forbidden" if len(fault["loc"]) > 1:
            return f'unknown key "{key}". {inputs.suggestion(key, _Entry.model_fields)}'
        case "extra_forbidden":
            return f'unknown key "{key}". {_FORM}'
    return f"this is not a list of waivers. {_FORM}"


def load(file: Path) -> list[Waiver]:
    entries = files.parsed(file, _File, _in_words).waivers
    for name, times in Counter(entry.finding for entry in entries).items():
        if times > 1:
            raise BadInput(f"{file} has {times} waivers for {name}. Keep one.")
    return [Waiver(finding=entry.finding, reason=entry.reason) for entry in entries]
