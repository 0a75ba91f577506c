import pytest

from specctl import boot, host, status

PRCTL = "Mitigation: Speculative Store Bypass disabled via prctl"


@pytest.mark.parametrize(
    ("sysfs", "thread", "boot_line", "controllable", "implies", "reason"),
    [
        (PRCTL, "thread vulnerable", "", True, False, "prctl"),
        (f"{PRCTL} and seccomp", "thread vulnerable", "", True, True, "prctl"),
        (f"{PRCTL} and seccomp", "thread force mitigated", "", False, True, "force-enabled"),
        (PRCTL, None, None, True, False, "prctl"),
        (None, "thread mitigated", None, True, None, "prctl"),
        (
            PRCTL.removesuffix(" via prctl"),
            "globally mitigated",
            "spec_store_bypass_disable=on",
            False,
            False,
            "=on",
        ),
        (
            "Vulnerable",
            "vulnerable",
            "quiet mitigations=off",
            False,
            False,
            "booted with mitigations=off",
        ),
        ("Vulnerable", "vulnerable", "", False, False, "microcode"),
        ("Not affected", "not vulnerable", "", False, False, "not affected"),
        (PRCTL, "not vulnerable", "ssbd=force-on", False, False, "ssbd=kernel"),
        ("Mitigation: Kernel entry/exit barrier (eieio)", "unknown", "", False, False, "barrier"),
        (None, None, None, False, None, "4.17"),
    ],
)
def test_a_machine_is_judged_from_its_files(
    tmp_path, sysfs, thread, boot_line, controllable, implies, reason
):
    files = {
        "sys/devices/system/cpu/vulnerabilities/spec_store_bypass": sysfs,
        "proc/self/status": thread and f"Name:\tcat\nSpeculation_Store_Bypass:\t{thread}",
        "proc/cmdline": boot_line,
    }
    for name, text in files.items():
        if text is not None:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
    found = host.judge_ssbd(tmp_path)
    assert (found.controllable, found.seccomp_implies) == (controllable, implies)
    assert reason in found.reason


@pytest.mark.parametrize(
    "line", ["Speculation_Store_Bypass:\tnot vulnerable", "Speculation_Store_Bypass: unknown", ""]
)
def test_an_unclear_state_is_unknown_and_not_off(line):
    assert status.parse(line).ssbd is None


@pytest.mark.parametrize(
    ("spectre_v2", "options"),
    [
        ("Mitigation: CSV2, BHB", ["kpti=0", "nospectre_bhb"]),
        (
            "Mitigation: Branch predictor hardening, BHB",
            ["kpti=0", "nospectre_bhb", "nospectre_v2"],
        ),
        ("Mitigation: CSV2, but not BHB", ["kpti=0"]),
    ],
)
def test_arm64_has_options_of_its_own(tmp_path, spectre_v2, options):
    states = {
        "meltdown": "Mitigation: PTI",
        "spectre_v1": "Mitigation: __user pointer sanitization",
    }
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/cpuinfo").write_text("CPU implementer\t: 0x41")
    steps = boot.ladder(
        states | {"spectre_v2": spectre_v2, "spec_store_bypass": PRCTL}, host.is_arm64(tmp_path)
    )
    assert [step.option for step in steps] == options


def test_pte_inversion_has_no_switch():
    assert boot.ladder({"l1tf": "Mitigation: PTE Inversion"}) == []
    steps = boot.ladder({"l1tf": "Mitigation: PTE Inversion; VMX: conditional cache flushes"})
    assert steps[0].option == "l1tf=off"


def test_the_boot_ladder_has_only_what_is_active():
    states = {
        "spectre_v2": "Mitigation: Retpolines",
        "mds": "Not affected",
        "meltdown": "Mitigation: PTI",
    }
    steps = boot.ladder(
        states | {"spec_store_bypass": PRCTL, "retbleed": "Vulnerable", "new": "Mitigation: x"}
    )
    assert [step.boot_options for step in steps] == [
        "pti=off",
        "pti=off nospectre_v2",
        "mitigations=off",
    ]
    assert "new" in steps[-1].state
    assert boot.ladder({"mds": "Not affected"}) == []


def test_the_ladder_has_no_rung_that_changes_nothing_or_is_on_the_boot_line():
    states = {
        "tsx_async_abort": "Mitigation: TSX disabled",
        "itlb_multihit": "KVM: Mitigation: VMX disabled",
    }
    assert boot.ladder(states | {"retbleed": "Mitigation: Enhanced IBRS"}) == []
    active = {"meltdown": "Mitigation: PTI", "new": "Mitigation: x"}
    assert boot.ladder(active, boot_line="pti=off mitigations=off") == []
