"""Text and tables as Markdown that shows exactly what they hold."""

import re

from jitstats.tables import Table


def plain(text: str) -> str:
    """An underscore inside a word is no markup."""
    escaped = re.sub(r"[\\`*\[\]|~#!$@]|\b_|_\b|(?<=\w):(?=//)", r"\\\g<0>", " ".join(text.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def code(text: str) -> str:
    """On one line, in more backticks than it holds in a row."""
    fence, line = "`" * (1 + max(map(len, re.findall("`+", text)), default=0)), " ".join(text.splitlines())
    return f"{fence} {line} {fence}" if "`" in text else f"`{line}`"


def rows(table: Table) -> list[str]:
    rule = ["--:" if index in table.numeric else "---" for index in range(len(table.header))]
    cells = [list(map(plain, table.header)), rule, *(list(map(plain, row)) for row in table.rows)]
    return [f"| {' | '.join(row)} |" for row in cells]
