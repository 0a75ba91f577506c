"""Makes text fit to print, above all by replacing the control characters in it."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(content: str) -> str:
    """Replaces every control character but the line break and the tab."""
    return _CONTROL.sub("\ufffd", content)


def one_line(content: str) -> str:
    """Replaces every control character but the tab."""
    return printable(content).replace("\n", "\ufffd")


def with_capital(sentence: str) -> str:
    """Makes the first letter a capital, and leaves the others as they are."""
    return sentence[0].upper() + sentence[1:]
