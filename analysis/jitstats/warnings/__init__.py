"""Warnings as data: a code, its values, and whether it makes the result unfit for a gate.

Each other module of this package is the catalogue of one area, and holds the wording of its
warnings. To add a warning:

1. Define a WarningType in one of them. With `unfit=True`, a gate says "cannot tell".
2. Call it where the fault is seen. For one that a folder's rows show, that is store/scrutiny.py.
3. If it stops a gate, list its code in docs/results.md.
"""

import pkgutil
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module

from pydantic import BaseModel
from typing_extensions import TypedDict

Value = bool | int | float | str
_TYPES_BY_CODE: dict[str, "WarningType"] = {}


class WarningDetail(TypedDict):
    """A warning as a JSON document has it."""

    code: str
    values: dict[str, Value]
    unfit: bool


class ListedWarnings(TypedDict):
    """The two keys under which a document lists its warnings, in the same order."""

    warnings: list[str]
    warning_details: list[WarningDetail]


@dataclass(frozen=True)
class WarningType:
    """One entry of the catalogue. Calling it with its values gives a Notice."""

    code: str
    #: Format strings, each a clause with no capital and no full stop.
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
        if _TYPES_BY_CODE.setdefault(self.code, self) != self:
            raise ValueError(f"two types of warning have the code {self.code}")

    def __call__(self, **values: Value) -> "Notice":
        is_unfit = self.unfit or self.withholds or self.fails
        return Notice(code=self.code, values=values, unfit=is_unfit)


class Notice(BaseModel):
    """One warning. Its text is str(notice)."""

    code: str
    values: dict[str, Value] = {}
    unfit: bool = False

    @property
    def type(self) -> WarningType:
        return _TYPES_BY_CODE.get(self.code, _UNKNOWN)

    def _worded(self, clause: str) -> str:
        """Fills in a clause. A warning of another release may lack the values that it needs."""
        try:
            return clause.format_map({"code": self.code, **self.values})
        except (KeyError, ValueError):
            return f"{self.code} {self.values}"

    def _with_source(self, text: str) -> str:
        source = self.values.get("source")
        return f"{source}: {text}" if source else text

    @property
    def cause(self) -> str:
        return self._with_source(self._worded(self.type.cause))

    @property
    def advice(self) -> str:
        return self._worded(self.type.advice)

    def of(self, source: str) -> "Notice":
        """Returns the same warning, for a document that is drawn from several folders."""
        return self.model_copy(update={"values": {**self.values, "source": source}})

    def __str__(self) -> str:
        clauses = [self.type.cause, _WITHHELD if self.type.withholds else "", self.type.advice]
        sentences = []
        for clause in filter(None, clauses):
            # A value keeps its own letter case, so the capital goes into the format string.
            sentences.append(self._worded(clause[0].upper() + clause[1:]) + ".")
        return self._with_source(" ".join(sentences))


_WITHHELD = "the costs are withheld"
_UNKNOWN = WarningType("unknown", "a different release of jitcost recorded the warning {code}")


def listed(notices: Iterable[Notice]) -> ListedWarnings:
    """Returns the warnings for a document, with those that make it unfit first."""
    ordered = sorted(notices, key=lambda notice: not notice.unfit)
    details = [
        WarningDetail(code=notice.code, values=notice.values, unfit=notice.unfit)
        for notice in ordered
    ]
    return {"warnings": [str(notice) for notice in ordered], "warning_details": details}


def of_document(document: ListedWarnings) -> list[Notice]:
    """Returns the warnings that a document lists."""
    return [Notice(**detail) for detail in document["warning_details"]]


# A stored warning is found by its code, so every catalogue has to be loaded.
for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
