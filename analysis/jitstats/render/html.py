"""Writes sections as one HTML page."""

from collections.abc import Callable, Sequence

from jitstats.render.sections import Answer, Caution, CommandLine, Gallery, Heading, Section, Table
from jitstats.render.text import printable


def _is_a(section_type: type) -> Callable[[Section], bool]:
    return lambda section: isinstance(section, section_type)


def as_html(title: str, sections: Sequence[Section]) -> str:
    """Returns one file, with no script and nothing to fetch."""
    import jinja2  # A command that only prints should not wait for it.

    loader = jinja2.PackageLoader("jitstats.render", "templates")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    # The template asks for a section's type by these tests, as in "section is Table".
    for section_type in (Table, Gallery, Heading, Answer, CommandLine, Caution):
        environment.tests[section_type.__name__] = _is_a(section_type)
    template = environment.get_template("page.html.j2")
    return printable(template.render(title=title, sections=sections))
