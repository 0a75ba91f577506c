"""Copies any document without what is private in it.

It visits every string, so a field that is added later is covered without being named here.
"""

import dataclasses
from collections.abc import Mapping
from enum import Enum
from numbers import Number
from pathlib import PurePath
from types import NoneType
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from pydantic import BaseModel

from jitstats.public.settings import PublicSettings
from jitstats.public.text import Censor

Document = TypeVar("Document")

#: The name of a folder stands under these keys of a comparison.
_FOLDER_NAMES = ("label", "from", "to", "before", "after")
#: Values of these types hold nothing private.
_WITHOUT_TEXT = (NoneType, int, float, Enum, Number, np.bool_)


def _is_words(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(word, str) for word in value)


class Redactor:
    """Makes public copies. What it withholds from one document, it withholds from later ones."""

    def __init__(self) -> None:
        self.censor = Censor()
        self.settings = PublicSettings(self.censor)

    def learn(self, document: object) -> None:
        """Notes the settings in a document, to find them also where another text quotes them."""
        self.redact(document)

    def redact(self, document: Document) -> Document:
        return cast(Document, self._copy(document))

    def _public_text(self, key: str, text: str) -> str:
        if key == "home":
            self.censor.add_home(text)
        elif key == "boot_line":
            return self.settings.boot_line(text)
        elif key == "workload":
            # The text stays, since it may be a program's title, which the censor knows better.
            self.settings.workload(text)
        elif key == "error":
            return self.settings.error(text)
        elif key.startswith("pref:"):
            return self.settings.value_of_option(key.removeprefix("pref:"), text)
        elif key in _FOLDER_NAMES:
            return self.censor.folder_name(text)
        return text

    def _public_words(self, key: str, words: list[str]) -> list[str]:
        if key == "command":
            return self.settings.command(words)
        if key in ("argv", "prepare", "check"):
            return self.settings.program(words)
        if key == "appends":
            return [self.settings.guest_options(line) for line in words]
        # The flags of a sample are plain words, and those of an engine are not.
        if key == "flags" and not all(word.isidentifier() for word in words):
            return self.settings.flags(words)
        return words

    def _public_table(self, key: str, table: Mapping[str, object]) -> Mapping[str, object]:
        if key == "env":
            public_value = self.settings.value_of_variable
        elif key == "prefs":
            public_value = self.settings.value_of_option
        else:
            return table
        public = dict(table)
        for name, value in table.items():
            if isinstance(value, str):
                public[name] = public_value(name, value)
        return public

    def _field(self, key: object, value: Any) -> object:
        """Copies the value of one key. Some keys hold a setting, wherever they stand."""
        if isinstance(key, str):
            if isinstance(value, str):
                value = self._public_text(key, value)
            elif isinstance(value, Mapping):
                value = self._public_table(key, value)
            elif _is_words(value):
                value = self._public_words(key, value)
        return self._copy(value)

    def _text(self, text: str) -> str:
        """Copies a text. A subclass of str, such as a warning, keeps its class and attributes."""
        public = self.censor.rewrite(text)
        if type(text) is str:
            return public
        same_class = str.__new__(type(text), public)
        vars(same_class).update(self._copy(vars(text)))
        return same_class

    def _frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        public = frame.copy()
        for name in frame.select_dtypes(exclude=["number", "bool"]):
            public[name] = frame[name].map(self._copy, na_action="ignore").astype(frame[name].dtype)
        return public

    def _dataclass(self, value: Any) -> object:
        """Makes a new object, so that nothing which the old one has cached comes along."""
        names = [field.name for field in dataclasses.fields(value)]
        public = {name: self._field(name, getattr(value, name)) for name in names}
        return dataclasses.replace(value, **public)

    def _collection(self, value: Any) -> object:
        items = [self._copy(item) for item in value]
        is_named_tuple = hasattr(value, "_fields")
        return type(value)(*items) if is_named_tuple else type(value)(items)

    def _container(self, value: Any) -> object:
        if isinstance(value, Mapping):
            return {self._copy(key): self._field(key, item) for key, item in value.items()}
        if isinstance(value, BaseModel):
            return value.model_copy(update={key: self._field(key, item) for key, item in value})
        if isinstance(value, list | tuple | set | frozenset):
            return self._collection(value)
        if isinstance(value, pd.DataFrame):
            return self._frame(value)
        if dataclasses.is_dataclass(value):
            return self._dataclass(value)
        name = type(value).__name__
        raise TypeError(f"a {name} cannot be checked for private values, so no report may hold one")

    def _copy(self, value: Any) -> Any:
        if isinstance(value, _WITHOUT_TEXT):
            return value
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, PurePath):
            return type(value)(self._text(str(value)))
        return self._container(value)
