"""Warnings as data: a code, its values, and whether it makes the result unfit for a gate.

Each other module of this package is the catalogue of one area, and holds the wording of its
warnings. To add a warning, define a WarningType in one of them, and call it where the fault is seen.
"""

import pkgutil
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module

from pydantic import BaseModel
from typing_extensions import TypedDict

Value = bool | int | float | str
_KINDS: dict[str, "WarningType"] = {}


class WarningDetail(TypedDict):
    """This is a warning as a JSON document has it."""

    code: str
    values: dict[str, Value]
    unfit: bool


class Listed(TypedDict):
    """These are the two keys under which a document lists its warnings, in the same order."""

    warnings: list[str]
    warning_details: list[WarningDetail]


@dataclass(frozen=True)
class WarningType:
    """This is one entry of the catalogue. Calling it with its values gives a Notice."""

    code: str
    #: These are format strings, each a clause with no capital and no full stop.
    cause: str
    advice: str = ""
    #: Whether a gate cannot tell. Its figures are true, but may not answer what was asked.
    unfit: bool = False
    #: Whether the figures may be wrong. They are then withheld, and a gate cannot tell.
    withholds: bool = False
    #: Whether a gate fails, whatever the figures are.
    fails: bool = False
    #: Whether it bears on a comparison of machine code too, and not only on times.
    bears_on_code: bool = False

    def __post_init__(self) -> None:
        if _KINDS.setdefault(self.code, self) != self:
            raise ValueError(f"two kinds of warning have the code {self.code}")

    def __call__(self, **values: Value) -> "Notice":
        is_unfit = self.unfit or self.withholds or self.fails
        return Notice(code=self.code, values=values, unfit=is_unfit)


class Notice(BaseModel):
    """This is one warning. Its text is str(notice)."""

    code: str
    values: dict[str, Value] = {}
    unfit: bool = False

    @property
    def type(self) -> WarningType:
        return _KINDS.get(self.code, _UNKNOWN)

    def _worded(self, clause: str) -> str:
        """Fills in the values. A warning of another release may have other values than these."""
        try:
            return clause.format_map({"code": self.code, **self.values})
        except (KeyError, ValueError):
            return f"{self.code} {self.values}"

    @property
    def cause(self) -> str:
        cause = self._worded(self.type.cause)
        source = self.values.get("source")
        return f"{source}: {cause}" if source else cause

    @property
    def advice(self) -> str:
        return self._worded(self.type.advice)

    def of(self, source: str) -> "Notice":
        """Returns the same warning, for a document that is drawn from several folders."""
        return self.model_copy(update={"values": {**self.values, "source": source}})

    def __str__(self) -> str:
        clauses = [self.type.cause, _WITHHELD if self.type.withholds else "", self.type.advice]
        # A value keeps its own letter case, so the capital goes into the format string.
        sentences = [self._worded(each[0].upper() + each[1:]) + "." for each in clauses if each]
        text = " ".join(sentences)
        source = self.values.get("source")
        return f"{source}: {text}" if source else text


_WITHHELD = "the costs are withheld"
_UNKNOWN = WarningType("unknown", "another release of jitcost gave the warning {code}")


def listed(notices: Iterable[Notice]) -> Listed:
    """Returns the warnings for a document, with those that make it unfit first."""
    ordered = sorted(notices, key=lambda notice: not notice.unfit)
    details = [
        WarningDetail(code=each.code, values=each.values, unfit=each.unfit) for each in ordered
    ]
    return {"warnings": [str(notice) for notice in ordered], "warning_details": details}


def of_document(document: Listed) -> list[Notice]:
    return [Notice(**detail) for detail in document["warning_details"]]


for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
