"""The Markdown that is pasted into a code review."""

import html
import re

from markdown_it import MarkdownIt

from jitstats.render.review import Fold, Review, as_review, has_verdict
from jitstats.render.sections import CommandLine, Gallery, Listing, Table

MARKUP = "</details><img src=x> **a** [b](c) | ```"


def rendered(review):
    return MarkdownIt("commonmark").enable("table").render(as_review(review))


def test_a_review_has_its_verdict_then_its_table_then_its_folds():
    table = Table("Costs", ["arm", "loss"], [["index", "3%"]])
    listing = Listing("Before", [("cmp rax, rbx", False), ("cmovae rax, rcx", True)])
    folds = [Fold("Code", [Gallery(listings=[listing])]), Fold("Empty", [Table("None", [], [])])]
    text = as_review(Review("fail", "It rose.", [table], folds))
    assert text.split("\n\n") == [
        "**jitcost: fail.** It rose.",
        "**Costs**",
        "| arm | loss |\n| --- | --: |\n| index | 3% |",
        "<details><summary>Code</summary>",
        "Before",
        "```text\n  cmp rax, rbx\n> cmovae rax, rcx\n```",
        "</details>\n",
    ]
    assert has_verdict(text.encode())
    assert not has_verdict(as_review(Review("", "jitcost: pass")).encode())


def test_users_text_stays_text_in_every_part():
    table = Table(MARKUP, [MARKUP], [[MARKUP]])
    listing = Listing(MARKUP, [(f"\x1b\n```\n{MARKUP}", False)])
    sections = [MARKUP, table, listing, CommandLine(f"````\n{MARKUP}"), "---", "1. one", "+ two"]
    page = rendered(Review("pass", MARKUP, [], [Fold(f"\n\n{MARKUP}", sections)]))
    tags = set(re.findall(r"<(\w+)", page))
    of_tables = {"table", "thead", "tbody", "tr", "th", "td"}
    assert tags == {"p", "strong", "details", "summary", "pre", "code", *of_tables}
    assert page.count("</details>") == 1
    assert html.unescape(page).count(MARKUP) == 9
    assert "<p>---</p>\n<p>1. one</p>\n<p>+ two</p>" in page
    assert "\x1b" not in page


def test_a_name_mentions_nobody_and_links_to_no_issue():
    name = "@babel/core #12"
    page = rendered(Review("", name, [Table("", [name], [[name]])], [Fold(name, [name])]))
    assert html.unescape(page).count("@\u200bbabel/core #\u200b12") == 5


def test_a_review_fits_into_one_comment_and_says_what_it_left_out():
    listing = Listing("Code", [("x" * 100, False)] * 50)
    text = as_review(Review("fail", "", [], [Fold("Code", [listing] * 20), Fold("Last", ["end"])]))
    assert 55_000 < len(text) < 65_536
    assert text.endswith(
        "</details>\n\nThe remaining details are too long for a comment. See report.html.\n"
    )
