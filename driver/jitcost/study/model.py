"""A study as plain data: what a study file holds, and what the command line can override."""

import unicodedata
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from jitcost.core import defaults, inputs

PrefValue = bool | int | str
DecimalMark = Literal["point", "comma"]
#: Unicode's categories of control characters, and of line and paragraph separators.
_BREAKS_AND_CONTROLS = ("Cc", "Zl", "Zp")


def _flat_prefs(table: Any, prefix: str = "") -> Any:
    """Joins the nested tables that TOML makes of a pref's name where it is not quoted."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, PrefValue] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= _flat_prefs(value, f"{prefix}{key}.")
        elif isinstance(value, bool | int | str):
            flat[prefix + key] = value
        else:
            raise ValueError(f"{prefix}{key} must be true, false, a whole number or a string")
    return flat


def _names(value: Any) -> Any:
    if isinstance(value, str):
        return inputs.split_list(value, "a list of names in the study")
    return value


def _printable(name: str) -> str:
    if any(unicodedata.category(character) in _BREAKS_AND_CONTROLS for character in name):
        raise ValueError("a name cannot contain line breaks or control characters")
    return name


def _variable(value: object) -> object:
    """Takes a whole number, true or false for the text of a variable."""
    return str(value).lower() if isinstance(value, int) else value


def _words(value: object) -> object:
    """Takes a whole number for a word of a command, and refuses a command that is one string."""
    if isinstance(value, str):
        raise ValueError(
            'the command runs without a shell, so give a list of words, such as ["gzip", "-k", "a"]'
        )
    if isinstance(value, list):
        return [_variable(word) for word in value]
    return value


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("a program cannot be given the character NUL")
    return text


def _begins_with_program(words: list[str]) -> list[str]:
    if words and (not words[0] or words[0].startswith("-")):
        raise ValueError("give the whole command, with the program as its first word")
    return words


def _time(value: object) -> str:
    if not inputs.seconds(value):
        raise ValueError("the time must be above zero")
    return str(value)


def _whole_number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("this must be a whole number")
    return value


Prefs = Annotated[dict[str, PrefValue], BeforeValidator(_flat_prefs)]
_VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]
_Text = Annotated[str, AfterValidator(_without_nul)]
Variables = dict[_VariableName, Annotated[_Text, BeforeValidator(_variable)]]
_Argv = Annotated[list[_Text], BeforeValidator(_words), AfterValidator(_begins_with_program)]
Names = Annotated[list[str], BeforeValidator(_names)]
Time = Annotated[str, BeforeValidator(_time)]
Whole = Annotated[int, BeforeValidator(_whole_number)]
_Precision = Annotated[float, BeforeValidator(inputs.percent), Field(ge=0.001, lt=100)]
_ArmName = Annotated[
    str, Field(max_length=200), AfterValidator(_printable), AfterValidator(str.strip)
]


class _Table(BaseModel):
    """A table of a study file. Its keys may have any letter case, and - for _."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _any_case(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        folded = {key.strip().lower().replace("-", "_"): value for key, value in data.items()}
        if len(folded) < len(data):
            raise ValueError("a key is given twice, in different letter case. Keep one")
        return folded


class ArmSpec(_Table):
    """An arm as a study states it, before it is resolved against an engine."""

    name: _ArmName = ""
    mitigations: Names = []
    #: Stands for one arm per mitigation named here.
    each: Names = []
    #: Leave every mitigation that is not named as the engine ships it, rather than off.
    stock: bool = False
    #: As shipped, but with the mitigations that the build enables and then clears in web content.
    reenable: bool = False
    #: The baseline again.
    control: bool = False
    prefs: Prefs = {}
    flags: list[str] = []
    env: Variables = {}
    browser: str | None = None
    binary: str | None = None
    #: For `exec`: the whole command, in place of the study's.
    argv: _Argv = []
    #: For `exec`: a command that exits 0 if the arm's settings are in force.
    check: _Argv = []

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.name) == bool(self.each):
            raise ValueError(
                'an arm needs a name, such as name = "none" (or `each` in place of one)'
            )
        if self.control and self.model_dump(exclude_defaults=True).keys() - {"name", "control"}:
            raise ValueError(
                "a control arm copies the baseline, so it can have no settings of its own. "
                "Remove them"
            )
        return self


class CommandSpec(_Table):
    """What `exec` runs."""

    #: It may be left out where every arm has its own.
    argv: list[str] = []
    directory: str = "."
    prepare: list[str] = []
    metric: str | None = None
    better: Literal["higher", "lower"] = "higher"
    #: What the command prints before a fraction. The other mark then groups thousands.
    decimal_mark: DecimalMark | None = None

    @field_validator("better", "decimal_mark", mode="before")
    @classmethod
    def _keyword(cls, value: object) -> object:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("metric")
    @classmethod
    def _not_empty(cls, pattern: str | None) -> str | None:
        if pattern == "":
            raise ValueError("the pattern is empty. Leave it out to measure wall time")
        return pattern


class Against(_Table):
    """The parent build. What it does not state is as for the patched one."""

    browser: str | None = None
    binary: str | None = None
    prefs: Prefs = {}
    flags: list[str] = []
    env: Variables = {}
    #: Whether to compare their machine code too.
    code: bool = True
    #: Whether to count the instructions that each executes.
    exact: bool = False


def _build(value: object) -> object:
    """Takes the name of a build for a whole table `against`."""
    return {"browser": value} if isinstance(value, str) else value


class Study(_Table):
    """What is to be measured, and when to stop."""

    name: str = ""
    description: str = ""
    arms: Annotated[list[ArmSpec], Field(max_length=defaults.MAX_ARMS)] = []
    #: The arms to run, as --arms gives them.
    select: Annotated[Names, Field(max_length=defaults.MAX_ARMS)] = []
    #: Split the step from the first arm to the second among its mitigations.
    attribution: bool = False
    browser: str = defaults.BROWSER
    binary: str | None = None
    against: Annotated[Against, BeforeValidator(_build)] | None = None
    workload: str = defaults.WORKLOAD
    subtests: Names = []
    command: CommandSpec | None = None
    cores: list[Annotated[Whole, Field(ge=1)]] = []
    protocol: str | None = None
    #: Measure the first iteration in each process, with no warm-up.
    cold: bool = False
    #: "pinned" or "shipped". The protocol has a default.
    collector: str | None = None
    #: By "cells", arms leave once they are tight enough. By "rounds", rounds are all alike, and
    #: only whole ones count.
    schedule: str | None = None
    lanes: Annotated[Whole, Field(ge=1, le=256)] = 1
    #: What to do while another hyperthread uses the core: "wait", "ignore" or "only".
    shared_core: str | None = None
    ssbd: str = "prctl"
    prefs: Prefs = {}
    flags: list[str] = []
    env: Variables = {}
    seed: Annotated[Whole, Field(ge=0, lt=2**53)] | None = None
    rounds: Annotated[Whole, Field(ge=1, le=defaults.MAX_ROUNDS)] | None = None
    precision: _Precision = defaults.PRECISION_PCT
    budget: Time | None = None
    timeout: Time | None = None

    def overlaid(self, other: "Study") -> "Study":
        """Returns this study with whatever `other` states. Prefs, flags and variables add up."""
        stated = {key: getattr(other, key) for key in other.model_fields_set}
        if "browser" in stated and other.browser != self.browser:
            stated.setdefault("binary", None)
        if "precision" in stated:
            stated.setdefault("rounds", None)
        if self.against and other.against:
            of_parent = other.against.model_dump(exclude_unset=True)
            stated["against"] = self.against.model_copy(update=of_parent)
        stated["prefs"] = self.prefs | other.prefs
        stated["env"] = self.env | other.env
        # A resume may repeat the flags that it began with.
        are_given_again = self.flags[-len(other.flags) :] == other.flags
        stated["flags"] = list(self.flags) if are_given_again else self.flags + other.flags
        return self.model_copy(update=stated)

    @property
    def budget_seconds(self) -> float | None:
        """The budget. The default one does not cut a fixed number of rounds short."""
        if self.budget:
            return inputs.seconds(self.budget)
        return None if self.rounds else defaults.BUDGET_SECONDS

    @property
    def timeout_seconds(self) -> float:
        """How long one step may take before it counts as hung."""
        if self.timeout:
            return inputs.seconds(self.timeout)
        return defaults.COMMAND_TIMEOUT_SECONDS if self.command else defaults.TIMEOUT_SECONDS
