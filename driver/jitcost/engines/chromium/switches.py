"""Chromium keeps only the last of a repeated switch, so those that hold lists are merged."""

from collections.abc import Sequence

JS_FLAGS = "--js-flags"
_SEPARATORS = {
    JS_FLAGS: " ",
    "--enable-features": ",",
    "--disable-features": ",",
    "--enable-blink-features": ",",
    "--disable-blink-features": ",",
}


def values(switches: Sequence[str], name: str) -> list[str]:
    """The items of every `name=` switch."""
    lists = [switch.partition("=")[2].strip("\"'") for switch in switches if switch.partition("=")[0] == name]
    return list(dict.fromkeys(item for each in lists for item in each.replace(",", " ").split()))


def merged(switches: Sequence[str]) -> list[str]:
    plain = [switch for switch in switches if switch.partition("=")[0] not in _SEPARATORS]
    lists = {name: separator.join(values(switches, name)) for name, separator in _SEPARATORS.items()}
    return [*dict.fromkeys(plain), *(f"{name}={items}" for name, items in lists.items() if items)]
