"""Checks a stored JSON document against its type."""

from typing import TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from jitstats.store.reading import first_problem

_Document = TypeVar("_Document")


def validated(stored: object, of_type: TypeAdapter[_Document]) -> _Document:
    """Returns the same object, or raises a ValueError that names its first problem.

    The copy that pydantic makes is not used, because it would print differently: it reorders keys,
    drops those of a later release, and turns whole numbers into floats.
    """
    try:
        of_type.validate_python(stored, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "missing":
            raise ValueError(f"it lacks {'.'.join(map(str, first['loc']))}") from None
        raise ValueError(first_problem(error)) from None
    return cast(_Document, stored)
