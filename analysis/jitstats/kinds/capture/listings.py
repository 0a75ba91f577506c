"""A capture's sites as assembly, which an assembler and llvm-mca can read."""

from collections.abc import Iterable

from jitasm.capture.documents import Example
from jitstats.kinds.capture.document import ArmOrFile, Document, label
from jitstats.render.sections import Caution


def site_heading(site: Example) -> str:
    heading = f"{site['subtest']}, {site['function']}, at {site['address']}"
    if site["executions"] is not None:
        heading += f", executed {site['executions']:,} times"
    return heading


def comment(text: str) -> str:
    """Returns text as one line of comment. An assembler would take a second line for code."""
    line = f"# {' '.join(text.splitlines())}"
    return Caution(line) if isinstance(text, Caution) else line


def region(heading: str, code: Iterable[str]) -> list[str]:
    """Returns code between the marks that make llvm-mca analyse it by itself."""
    return [
        comment(f"LLVM-MCA-BEGIN {heading}"),
        *(f"    {line}" for line in code),
        comment("LLVM-MCA-END"),
        "",
    ]


def _which_sites(capture: ArmOrFile, guard_class: str) -> str:
    if not capture["hottest"].get(guard_class):
        return f"no {guard_class} sites"
    if capture["dynamic"]:
        return f"the hottest {guard_class} sites"
    return f"the first {guard_class} sites (add --exact for the hottest)"


def of_class(document: Document, guard_class: str) -> list[str]:
    """Returns the lines that list each capture's hottest sites of one class."""
    lines = []
    for capture in document["captures"]:
        name = label(capture)
        lines += [comment(f"{name}: {_which_sites(capture, guard_class)}"), ""]
        for site in capture["hottest"].get(guard_class, []):
            lines += region(f"{name}: {site_heading(site)}", site["listing"].splitlines())
    return lines
