"""From the machine code of two builds to findings, with their listings, waivers and review."""

import json
import re

import pytest

from helpers.assembler import INDEX, OBJECT, assemble
from jitasm.decode.jitdump import X86_64, Blob
from jitcost.core.errors import BadInput
from jitcost.experiments.guards import inventory, probes
from jitcost.study import waivers
from jitstats.kinds.guards import sections, sentences
from jitstats.kinds.guards.findings import by_name
from jitstats.kinds.guards.waiving import as_allowed
from jitstats.store.format import ArmInfo, Limits, Manifest, Waiver, WorkloadInfo
from jitstats.store.writing import Store

BARE_OBJECT = OBJECT.replace("cmovne rax,rdx", "")
BARE_INDEX = INDEX.replace("cmovae eax,r11d", "")
CURSOR = "cmp [rcx+40],eax; jbe out; mov rax,[rcx+rax*8+64]"
FUSE = "cmp dword ptr [rdx+16],ebx; jne out"
CALL = "push 4; call out; add rsp,8; mov rcx,[rsp+16]; {}; add rsp,24"
ENGINE = {"title": "Shell", "version": "1"}


def build(code, absent=()):
    """Takes the assembly of each operation, for Ion or by tier. None is a tier not reached."""
    blobs = {}
    counts = {}
    for operation, tiers in code.items():
        blobs[operation] = {}
        counts[operation] = {}
        for tier, text in (tiers if isinstance(tiers, dict) else {"Ion": tiers}).items():
            objects = text and [Blob(f"{tier}: probe", 0x7F0000001000, assemble(text))]
            blobs[operation][tier] = objects
            counts[operation][tier] = None
            if objects is not None:
                counts[operation][tier] = probes.count_checks(objects, X86_64)
    probed = {"engine": ENGINE, "operations": counts, "seen_off": [], "absent": list(absent)}
    return probes.ProbedArm(probed, blobs, X86_64)


def compared(parent, patched):
    return inventory.compared("all-jit", build(patched), build(parent))


def noted(listing):
    (line,) = [line for line in listing.splitlines() if "//" in line]
    return line


def waiving(*names):
    return Limits(waivers=[Waiver(finding=name, reason="It is meant.") for name in names])


def test_the_listings_show_the_one_check_of_several_that_lost_its_guard():
    def code(second):
        return {"read": f"{INDEX}; {'inc r8;' * 7} {second}; {'dec r9;' * 7} {INDEX}"}

    (row,) = compared(code(INDEX + "; not r10"), code(BARE_INDEX + "; not r10"))["lost"]
    (listings,) = row["evidence"]
    assert sentences.counts([row]) == "3 of 3 → 2 of 3"
    assert noted(listings["before"]) == "cmovae eax,r11d  // guard"
    assert noted(listings["after"]).endswith("// unguarded")
    assert all("not r10" in listings[side] for side in ("before", "after"))


def test_a_lost_fence_is_listed_where_nothing_marks_its_place():
    (row,) = compared({"DOM": CALL.format("lfence")}, {"DOM": CALL.format("")})["lost"]
    (listings,) = row["evidence"]
    assert (row["class"], noted(listings["before"])) == ("fence", "lfence  // guard")
    assert noted(listings["after"]).startswith("add rsp,0x18")


def test_a_new_path_without_a_guard_is_a_finding_with_true_counts():
    (row,) = compared({"read": INDEX}, {"read": f"{INDEX}; {CURSOR}; {CURSOR}"})["lost"]
    assert (row["change"], sentences.counts([row])) == ("new", "1 of 1 → 1 of 3")
    assert (row["before_pct"], row["after_pct"]) == (100, pytest.approx(100 / 3))


def test_an_operation_that_only_the_patched_build_has_needs_its_guard():
    parent = build({"array": None}, absent=["array"])
    assert inventory.compared("all-jit", build({"array": INDEX}), parent)["lost"] == []
    (row,) = inventory.compared("all-jit", build({"array": BARE_INDEX}), parent)["lost"]
    assert noted(row["evidence"][0]["after"]).endswith("// unguarded")


def test_a_stub_of_a_tier_that_the_parent_did_not_reach_is_unknown_and_not_new():
    parent = build({"match": {"Ion": None, "Trampoline": []}})
    patched = build({"match": {"Ion": INDEX, "Trampoline": CURSOR}})
    found = inventory.compared("all-jit", patched, parent)
    assert (found["lost"], len(found["unknown"])) == ([], 1)


def test_one_cause_is_one_finding_and_a_check_left_with_no_guard_comes_first():
    both = f"{OBJECT}; {OBJECT}"
    parent = {f"call {n}": {"BaselineIC": both, "IonIC": both} for n in range(16)}
    patched = {name: dict.fromkeys(tiers, f"{OBJECT}; {FUSE}") for name, tiers in parent.items()}
    parent |= {"loop": "nop", "write": f"{INDEX}; {INDEX}", "read": OBJECT}
    patched |= {"loop": CURSOR, "write": f"{INDEX}; {BARE_INDEX}", "read": BARE_OBJECT}
    findings = list(by_name(compared(parent, patched)["lost"]).values())
    assert [(rows[0]["operations"][0], sentences.counts(rows)) for rows in findings] == [
        ("read", "1 of 1 → 0 of 1"),
        ("write", "2 of 2 → 1 of 2"),
        ("loop", "0 of 0 → 0 of 1"),
        ("call 0", "64 of 64 → 32 of 32"),
    ]
    assert findings[0][0]["left_without_guard"] == ["read"]
    assert [row["tier"] for row in findings[-1]] == ["BaselineIC", "IonIC"]


def test_a_cmov_that_protected_nothing_is_missed_but_not_counted():
    trap = "cmp rax,rcx; jb 1f; {}; ud2; 1: mov eax,[r15+rax]"
    parent, patched = ({"load": {"Wasm": trap.format(cmov)}} for cmov in ("cmovb rax,rcx", ""))
    (row,) = compared(parent, patched)["lost"]
    assert (row["change"], sentences.counts([row])) == ("ineffective", "0 of 1 → 0 of 1")
    assert "trap" in noted(row["evidence"][0]["before"])


def test_a_waiver_accepts_its_finding_and_no_other():
    found = compared({"read": OBJECT, "write": INDEX}, {"read": BARE_OBJECT, "write": BARE_INDEX})
    first, second = by_name(found["lost"])
    waived = as_allowed(found, waiving(first))
    assert [row["finding"] for row in waived["lost"]] == [second]
    assert [row["because"] for row in waived["allowed"]] == ["It is meant."]
    assert as_allowed(waived, Limits()) == found


def test_a_waiver_no_longer_matches_once_the_loss_has_spread():
    parent = {"read": OBJECT, "write": OBJECT}
    (name,) = by_name(compared(parent, {"read": BARE_OBJECT, "write": OBJECT})["lost"])
    wider = as_allowed(compared(parent, dict.fromkeys(parent, BARE_OBJECT)), waiving(name))
    (new_name,) = by_name(wider["lost"])
    assert wider["unused_waivers"] == [name]
    assert f"The finding may now be {new_name}" in sections.remarks(wider)[0]


def test_probes_that_did_not_compile_can_be_waived_by_name():
    found = compared({"read": None, "write": None}, {"read": OBJECT, "write": INDEX})
    (name,) = {probe["finding"] for probe in found["unknown"]}
    assert name in sections.on_terminal(found)[0]
    assert as_allowed(found, waiving(name))["unknown"] == []


@pytest.fixture
def lost_guard(tmp_path):
    """Writes the folder `out` of a patch that lost one guard, and returns the finding's name."""
    guards = compared({"read": OBJECT}, {"read": BARE_OBJECT})
    arms = [ArmInfo(name="all-jit", engine=ENGINE)]
    arms.append(ArmInfo(name="parent:all-jit", parent_of="all-jit", engine=ENGINE))
    workload = WorkloadInfo(name="The probes", subtests=["probes"])
    manifest = Manifest(
        kind="guards", protocol="probes", metric="time", workload=workload, arms=arms, guards=guards
    )
    Store.create(tmp_path / "out", manifest).update(stopped="rounds")
    return guards["lost"][0]["finding"]


def test_the_terminal_the_page_and_the_review_each_show_the_code(run_here, tmp_path, lost_guard):
    printed = run_here("report", "out").out
    page, review = ((tmp_path / "out" / name).read_text() for name in ("report.html", "review.md"))
    for text in (printed, page, review):
        assert lost_guard in text
        assert "cmovne rax,rdx" in text
    assert review.startswith("**jitcost: fail (lost guards).**")
    assert "```toml\n[[waivers]]" in review


def test_report_judges_a_folder_by_other_waivers(run_here, tmp_path, lost_guard):
    file = tmp_path / "waivers.toml"
    file.write_text(f'[[waivers]]\nfinding = "{lost_guard}"\nreason = "See <b>@team</b>."')
    done = run_here("report", "out", "--waivers", file, "--format", "review")
    assert (done.code, done.out[:18]) == (0, "**jitcost: pass.**")
    assert "<b>" not in done.out
    assert re.search(r"^jitcost .*--waivers \S*waivers\.toml", done.out, re.M)
    file.write_text('[[waivers]]\nfinding = "index:gone:123abc"\nreason = "Old."')
    done = run_here("report", "out", "--waivers", file, "--json")
    assert (done.code, json.loads(done.out)["guards"]["unused_waivers"]) == (
        3,
        ["index:gone:123abc"],
    )


ENTRY = '[[waivers]]\nfinding = "object:read:3f2a9c"\nreason = "Meant."\n'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (ENTRY + ENTRY.replace("Meant.", " "), "line 6: the reason is empty"),
        (ENTRY.replace('reason = "Meant."', ""), "line 1: this waiver has no reason"),
        (ENTRY.replace("reason", "raeson"), "Did you mean reason"),
        (ENTRY.replace(":3f2a9c", ""), "line 2: .* Copy the whole name"),
        (ENTRY.replace("[[waivers]]", "[waivers]"), "not a list of waivers"),
        (ENTRY.replace("[[waivers]]", "[[waiver]]"), 'unknown key "waiver"'),
        (ENTRY * 2, "2 waivers for object:read:3f2a9c"),
        ("finding: x", "not valid TOML"),
    ],
)
def test_a_faulty_file_of_waivers_is_refused_with_the_cause(tmp_path, text, said):
    (tmp_path / "waivers.toml").write_text(text)
    with pytest.raises(BadInput, match=said):
        waivers.load(tmp_path / "waivers.toml")
