"""Writes sections as one HTML page."""

from collections.abc import Sequence

from jitstats.render.sections import Answer, Caution, Command, Gallery, Heading, Section, Table
from jitstats.render.text import printable


def as_html(title: str, sections: Sequence[Section]) -> str:
    """Returns one file, with no script and nothing to fetch."""
    import jinja2  # A command that only prints should not wait for it.

    loader = jinja2.PackageLoader("jitstats.render", "templates")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    for kind in (Table, Gallery, Heading, Answer, Command, Caution):
        environment.tests[kind.__name__] = lambda section, kind=kind: isinstance(section, kind)
    return printable(
        environment.get_template("page.html.j2").render(title=title, sections=sections)
    )
