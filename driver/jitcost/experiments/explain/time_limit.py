"""Keeps the work under Valgrind, whose length nothing foretells well, within the budget."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

_Result = TypeVar("_Result")
_SECONDS_BETWEEN_LOOKS = 0.05


class OutOfTime(Exception):
    """The time for some work was spent before it ended."""


def in_time(work: Callable[[], _Result], seconds_left: Callable[[], float]) -> _Result:
    """Returns the result of that work, or raises OutOfTime once no time is left.

    The work is not waited for then. It ends when its launch closes.
    """
    if seconds_left() <= 0:
        raise OutOfTime
    pool = ThreadPoolExecutor(1)
    try:
        future = pool.submit(work)
        while not wait([future], _SECONDS_BETWEEN_LOOKS).done:
            if seconds_left() <= 0:
                raise OutOfTime
        return future.result()
    finally:
        pool.shutdown(wait=False)
