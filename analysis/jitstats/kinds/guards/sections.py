"""Lays the findings of `guards` out, with their listings, for a terminal, a page and a review."""

from collections.abc import Sequence
from itertools import zip_longest

from jitstats.kinds.guards import sentences, tables
from jitstats.kinds.guards.document import GuardDifference, Guards, Listings
from jitstats.kinds.guards.findings import by_name
from jitstats.render.numbers import counted
from jitstats.render.review import Fold
from jitstats.render.sections import Gallery, Heading, Listing, Section, TomlLines, as_detail
from jitstats.render.text import with_capital

#: In a listing, this stands between the instruction that a finding is about and a note on it.
_NOTE = "  // "
#: A terminal shows this many instructions before that one, and after it.
_LINES_BEFORE = 3
_LINES_AFTER = 1
_COLUMN_WIDTH = 44
_NO_LISTINGS = "The release that wrote this folder did not store code listings."
_NORMAL = (
    "Less than 100% is normal: a compiler omits the guard when the checked value is not used later."
)
_HOW_TO_WAIVE = "To accept a finding, put its name and your reason in a TOML file for --waivers:"

_Rows = Sequence[GuardDifference]


def _extent(rows: _Rows) -> str:
    operations = counted(len(sentences.operations_of(rows)), "operation")
    return f"checks guarded: {sentences.counts(rows)}, in {operations} ({sentences.tiers_of(rows)})"


def _excerpt(listing: str) -> list[str]:
    """Returns the lines around the one with a note. That one gets a mark in place of its note."""
    lines = listing.splitlines()
    noted = next((number for number, line in enumerate(lines) if _NOTE in line), 0)
    shown = lines[max(noted - _LINES_BEFORE, 0) : noted + _LINES_AFTER + 1]
    return [f"> {line.partition(_NOTE)[0]}" if _NOTE in line else f"  {line}" for line in shown]


def _side_by_side(listings: Listings) -> list[str]:
    pairs = zip_longest(_excerpt(listings["before"]), _excerpt(listings["after"]), fillvalue="")
    return [f"   {before:{_COLUMN_WIDTH}} | {after}".rstrip() for before, after in pairs]


def _finding_on_terminal(name: str, rows: _Rows) -> list[str]:
    worst = rows[0]
    what = with_capital(sentences.what_happened(worst))
    heading = f"{name}  {_extent(rows)}"
    if not worst["evidence"]:
        return [heading, f"   {what}. Operations: {sentences.first_few(worst['operations'])}."]
    listings = worst["evidence"][0]
    where = f"{with_capital(listings['operation'])}, {worst['tier']} (parent | patched):"
    return [heading, f"   {what}. {where}", *_side_by_side(listings)]


def _unknown(document: Guards) -> list[str]:
    groups = tables.unreached_by_name(document["unknown"])
    return [f"{name}  {sentences.unreached(probes)}" for name, probes in groups.items()]


def findings_on_terminal(document: Guards) -> list[Section]:
    """Returns each finding with a few instructions of each build, and then those accepted."""
    lines: list[Section] = []
    for name, rows in by_name(document["lost"]).items():
        lines += [*_finding_on_terminal(name, rows), ""]
    lines += _unknown(document)
    accepted = tables.accepted(document)
    return [*lines, accepted] if accepted.rows else lines


def _listing(caption: str, text: str) -> Listing:
    return Listing(caption, [(line, _NOTE in line) for line in text.splitlines()])


def _pair(row: GuardDifference, listings: Listings) -> list[Listing]:
    place = f"{listings['operation']}, in {row['tier']}"
    before = _listing(f"Parent: {place}", listings["before"])
    return [before, _listing(f"Patched: {place}", listings["after"])]


def _description(rows: _Rows) -> str:
    text = f"{with_capital(sentences.what_happened(rows[0]))}. {with_capital(_extent(rows))}."
    bare = [f"{name} in {row['tier']}" for row in rows for name in row["left_without_guard"]]
    if bare:
        text += f" No {rows[0]['class']} guard remains in: {sentences.first_few(bare)}."
    if because := rows[0].get("because"):
        text += f" Accepted: {because}"
    return text


def _finding_in_full(rows: _Rows) -> list[Section]:
    """Returns what happened, the first operation's listings, and the names of all operations."""
    worst = rows[0]
    shown = Gallery(listings=_pair(worst, worst["evidence"][0])) if worst["evidence"] else None
    operations = f"Operations: {'; '.join(sentences.operations_of(rows))}."
    return [_description(rows), shown or _NO_LISTINGS, operations]


def _further_listings(rows: _Rows) -> Gallery:
    pairs = [_pair(row, listings) for row in rows for listings in row["evidence"]][1:]
    title = f"{counted(len(pairs), 'more example')}" if pairs else ""
    return Gallery(listings=[listing for pair in pairs for listing in pair], title=title)


def _waiver_to_fill_in(document: Guards) -> list[Section]:
    names = [*by_name(document["lost"]), *tables.unreached_by_name(document["unknown"])]
    entries = [f'[[waivers]]\nfinding = "{name}"\nreason = ""' for name in names]
    return [_HOW_TO_WAIVE, TomlLines("\n\n".join(entries))] if entries else []


def findings_on_page(document: Guards) -> list[Section]:
    """Returns each finding under its name, with all of its listings. The accepted come last."""
    sections: list[Section] = []
    for label, findings in (("", document["lost"]), ("Accepted: ", document["allowed"])):
        for name, rows in by_name(findings).items():
            sections += [Heading(label + name), *_finding_in_full(rows), _further_listings(rows)]
    if waivers := _waiver_to_fill_in(document):
        sections += [Heading("Waivers"), *waivers]
    return sections


def findings_in_review(document: Guards) -> list[Fold]:
    """Returns a fold for each finding, with its listings. The accepted come last."""
    folds = []
    for label, findings in (("", document["lost"]), ("Accepted: ", document["allowed"])):
        for name, rows in by_name(findings).items():
            folds.append(Fold(f"{label}{name}: machine code", _finding_in_full(rows)))
    return [*folds, Fold("How to accept a finding", _waiver_to_fill_in(document))]


def remarks(document: Guards) -> list[str]:
    if document["parent"]:
        return [*sentences.harmless(document), *sentences.cautions(document)]
    return [*sentences.cautions(document), _NORMAL]


def on_terminal(document: Guards) -> list[Section]:
    """Returns all that a terminal shows. With a parent, the verdict serves as the answer."""
    if not document["parent"]:
        return [*tables.inventory(document), *remarks(document), sentences.answer(document)]
    changes = tables.differences(document)
    details = [as_detail(changes)] if changes.rows else []
    findings = findings_on_terminal(document)
    return [*tables.inventory(document), *details, *findings, *remarks(document)]
