"""`guest` on scripted guests."""

import json
import lzma
import os
import subprocess
from contextlib import ExitStack

import pytest

import jitstats
from helpers import synthetic
from helpers.cli import by_name
from helpers.guests import FakeAgent, Guests, command, image
from jitcost.core.errors import BadInput, JitcostError, LaunchFailure, Unverified
from jitcost.guest import machine
from jitcost.guest.kernel import Kernel
from jitcost.host.machine import why_no_kvm
from jitstats import ResultsError

PTI = ["--append", "pti=off", "--append", "pti=on"]
DEBIAN_CONTROL = b"""Package: linux
Version: 1
Architecture: amd64
Maintainer: none
Description: none
"""


@pytest.fixture
def guests(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JITCOST_LOCK", f"test{os.getpid()}")
    with ExitStack() as stack:
        yield Guests(monkeypatch, tmp_path, stack.enter_context)


@pytest.mark.slow
def test_with_kvm_the_boots_are_arms_with_costs_in_random_order(guests):
    summary = guests.micro(*PTI, "--rounds", 6, "--seed", 1, "--cpus", 1)
    off, on = summary["arms"]
    assert (summary["accelerator"], summary["rounds"], on["launches"], on["instructions"]) == (
        "kvm",
        6,
        6,
        None,
    )
    assert on["score_loss_pct"]["estimate"] == pytest.approx(100 * (1 - 305 / 405))
    assert off["observed"]["vulnerabilities"]["meltdown"] == "Vulnerable"
    assert len(guests.boots) == 12
    assert {line for line, _ in guests.boots[::2]} == {"pti=off", "pti=on"}


@pytest.mark.slow
def test_no_cost_comes_out_of_emulated_guests(guests, monkeypatch, tmp_path):
    summary = guests.micro(
        *PTI, "--emulate", "--out", "a", subtests="getppid,pipe-two-cpus,small-files"
    )
    assert summary["arms"][1]["instructions"] == {
        "getppid": 405,
        "pipe-two-cpus": 202.5,
        "small-files": 405,
    }
    for arm in summary["arms"]:
        assert not any(
            arm[key]
            for key in ("score_loss_pct", "added_pct", "absolute", "subtests", "overhead_pct")
        )
    results = jitstats.load("a")
    assert results.estimates.empty
    assert set(results.samples["unit"]) == {"count"}

    guests.micro(*PTI, "--emulate", "--out", "b")
    compared = command(monkeypatch, "compare", "--json", "a", "b")
    assert not (
        compared["unpaired"] or compared["results"][0]["arms"] or compared["results"][0]["values"]
    )
    assert compared["results"][1]["counts"]["pti=off"]["instructions"]["getppid"] == 305
    command(monkeypatch, "report", "a", "--format", "md,html,review")
    said = command(monkeypatch, "report", "a")
    for text in (
        said,
        (tmp_path / "a/report.md").read_text(),
        (tmp_path / "a/report.html").read_text(),
        (tmp_path / "a/review.md").read_text(),
    ):
        assert "+100" in text
        assert "loss" not in text
    for words in (
        ["--fail-above", "pti=on=1"],
        ["--baseline", "b"],
        ["--format", "perfherder"],
    ):
        with pytest.raises(ResultsError, match="guests are not timed"):
            command(monkeypatch, "report", "a", *words)


@pytest.mark.slow
def test_emulated_counts_cannot_be_relabelled_as_times(guests, tmp_path):
    guests.micro(*PTI, "--emulate", "--out", "a")
    file = tmp_path / "a/manifest.json"
    file.write_text(file.read_text().replace('"accelerator": "emulated"', '"accelerator": "kvm"'))
    with pytest.raises(ResultsError, match="accelerator"):
        jitstats.load("a")


@pytest.mark.slow
def test_a_ladder_names_the_rungs_that_changed_nothing_and_keeps_their_options(guests):
    summary = guests.micro("--emulate", "--ladder")
    steps = [
        (arm["name"], arm["step_from"], arm["instructions"]["getppid"]) for arm in summary["arms"]
    ]
    assert steps == [
        ("default", None, 405),
        ("+pti=off", "default", 305),
        ("+tsx_async_abort=off", "+pti=off", 300),
    ]
    assert [each["name"] for each in summary["skipped"]] == ["+mds=off", "+mitigations=off"]


@pytest.mark.slow
def test_two_kernels_at_two_numbers_of_cpus(guests, tmp_path):
    summary = by_name(
        guests.micro("--emulate", "--kernel", image(tmp_path / "new", "6.12.0"), "--cpus", "1,3")
    )
    assert summary["6.12.0"]["instructions"] == {"getppid (cores=1)": 455, "getppid (cores=3)": 455}
    assert sorted(cpus for _, cpus in guests.boots) == [1, 1, 3, 3]


@pytest.mark.parametrize(
    "line", ["pti=of", "ptii=off", "mds=off", "mds=of", "retbleed=off", "tsa=off", "kvm.x=1"]
)
def test_an_ignored_option_is_refused_by_name(guests, line):
    with pytest.raises(BadInput, match=f"ignored {line}:"):
        guests.micro("--append", f"audit=0 {line}")
    assert not guests.boots


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("audit=of", "audit: audit: invalid 'audit' parameter value (of)"),
        ("audit=x", "audit: audit: using default of 64, unable to parse audit"),
        ("audit=9", "Malformed early option 'audit'"),
    ],
)
@pytest.mark.slow
def test_an_option_that_the_kernel_complains_of_is_refused(guests, line, said):
    others = "Command line: audit=0 invalid\naudit: invalid backlog\nInvalid audit_backlog_limit\n"
    (console := guests.tree.folder / "console").write_text(others)
    assert guests.micro("--emulate", "--append", "audit=0")["arms"][0]["verified"]
    console.write_text(others + said)
    with pytest.raises(BadInput, match=f"ignored {line}: it said"):
        guests.micro("--emulate", "--append", line)


def test_a_list_with_one_word_that_the_kernel_does_not_support_is_refused(guests):
    (guests.tree.folder / "console").write_text(
        "[ 0.0] Unsupported mitigations=no_user_usr, system may be vulnerable"
    )
    with pytest.raises(BadInput, match='it said "Unsupported mitigations=no_user_usr'):
        guests.micro("--emulate", "--append", "mitigations=auto,no_user_kernel,no_user_usr")


def test_all_ignored_options_are_named_at_once_with_the_line_that_works(guests):
    with pytest.raises(
        BadInput, match=r"(?s)ignored splash:.*ignored l1tf=off:.*--append pti=off$"
    ):
        guests.micro("--emulate", "--append", "splash l1tf=off pti=off")


@pytest.mark.slow
def test_a_guest_under_kvm_that_disagrees_with_its_host_is_warned_of(guests, monkeypatch):
    monkeypatch.setattr(
        "specctl.host.vulnerabilities", lambda *_: {"meltdown": "Not affected", "mds": "Vulnerable"}
    )
    warnings = guests.micro("--rounds", 1, "--cpus", 1)["warnings"]
    assert any("whether this CPU is affected by meltdown, " in each for each in warnings)
    assert "host,migratable=off" in guests.qemu.accelerator.arguments


@pytest.mark.parametrize("line", ["nosmt", "mitigations=auto,nosmt"])
@pytest.mark.slow
def test_nosmt_is_skipped_since_a_guest_has_no_sibling_threads(guests, line):
    summary = guests.micro("--emulate", "--append", "", "--append", line, "--append", "pti=off")
    assert [arm["name"] for arm in summary["arms"]] == ["default", "pti=off"]
    assert [(arm["name"], "no sibling" in arm["reason"]) for arm in summary["skipped"]] == [
        (line, True)
    ]
    with pytest.raises(BadInput, match="no sibling"):
        guests.micro("--emulate", "--append", line, "--append", "")


def test_maxcpus_is_refused_since_a_guest_would_undo_it(guests):
    with pytest.raises(BadInput, match="Use --cpus"):
        guests.micro("--emulate", "--append", "", "--append", "maxcpus=1")


@pytest.mark.slow
def test_an_option_without_a_visible_effect_is_marked(guests):
    (arm,) = guests.micro("--emulate", "--append", "audit=0 mds=off tsx_async_abort=off")["arms"]
    assert arm["notes"] == ["accepted by the kernel, but not verifiable: audit=0"]


@pytest.mark.parametrize(
    ("path", "key"),
    [
        ("/proc/cmdline", "boot_line"),
        ("/proc/sys/kernel/osrelease", "kernel"),
        ("/proc/sys/kernel/version", "kernel_build"),
        ("/sys/devices/system/cpu/vulnerabilities/mds", "vulnerability:mds"),
        ("/sys/devices/system/cpu/online", "cpus"),
    ],
)
@pytest.mark.slow
def test_every_boot_is_verified(guests, path, key):
    guests.override = lambda agent: {path: "0"} if len(guests.boots) == 3 else {}
    with pytest.raises(Unverified, match=rf"\n  {key} .*<- differs"):
        guests.micro(*PTI, "--emulate", "--rounds", 2, "--out", "a")
    assert set(jitstats.load("a").samples["round"]) == {1}


def test_an_emulator_cannot_pass_for_kvm_and_a_wrong_count_is_refused(guests):
    guests.hypervisor = "TCGTCGTCGTCG"
    with pytest.raises(Unverified, match=r"hypervisor .*<- differs"):
        guests.micro()
    guests.known_loop = 12
    with pytest.raises(Unverified, match="instruction counts are unreliable"):
        guests.micro("--emulate")


@pytest.mark.slow
def test_a_failed_boot_is_tried_again_and_a_study_resumes(guests):
    def fault(agent):
        if len(guests.boots) in (2, 5):
            raise LaunchFailure("scripted") if len(guests.boots) == 2 else KeyboardInterrupt

    guests.fault = fault
    with pytest.raises(SystemExit, match="130"):
        guests.micro(*PTI, "--emulate", "--rounds", 2, "--out", "a")
    for other in (["--cpus", 1], ["--append", "audit=0"]):
        with pytest.raises(BadInput, match=r"cannot be resumed with a different guest:\n  guest_"):
            guests.run("--resume", "--out", "a", *other)
    summary = guests.run("--resume", "--out", "a")
    assert (summary["rounds"], summary["stopped"], len(summary["failures"]), len(guests.boots)) == (
        2,
        "rounds",
        1,
        7,
    )


@pytest.mark.engine
def test_the_worker_runs_and_verifies_a_matrix_and_stores_no_time(guests):
    inside = [
        "matrix",
        "--browser",
        "spidermonkey",
        "--subtests",
        "Richards",
        "--arms",
        "none,index,ssbd",
    ]
    summary = guests.run("--kernel", guests.kernel, "--emulate", "--out", "a", "--", *inside)
    assert [(arm["verified"], arm["observed"]["index_masking"]) for arm in summary["arms"]] == [
        (True, False),
        (True, True),
    ]
    assert "in this guest" in summary["skipped"][0]["reason"]
    assert set(jitstats.load("a").samples["metric"]) == {"completed"}


@pytest.mark.slow
def test_the_worker_brings_back_a_commands_score_or_its_failure(guests, monkeypatch):
    start = ["--kernel", guests.kernel, "--rounds", 1, "--arms", "none", "--", "exec"]
    assert guests.run(*start, "--metric", r"\d+", "echo", "42")["arms"][0]["absolute"][
        "total"
    ] == pytest.approx(42)
    monkeypatch.setattr("jitcost.core.defaults.ATTEMPTS", 1)
    with pytest.raises(JitcostError, match="sh exited with 3"):
        guests.run(*start, "sh", "-c", "exit 3")


@pytest.mark.slow
def test_the_worker_runs_each_arms_own_command_and_check(guests, tmp_path):
    study = tmp_path / "own.toml"
    study.write_text(
        "command.metric = '\\d+'\n"
        '[[arms]]\nname = "off"\nargv = ["echo", "10"]\n'
        '[[arms]]\nname = "on"\nargv = ["printenv", "N"]\nenv.N = 8\ncheck = ["printenv", "N"]'
    )
    summary = guests.run("--kernel", guests.kernel, "--rounds", 1, "--", "exec", "--study", study)
    off, on = summary["arms"]
    assert (off["set_by_user"], on["set_by_user"]) == ("unverified", "checked")
    assert on["observed"]["check"] == "passed"
    assert on["score_loss_pct"]["estimate"] == pytest.approx(20)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "give the command to run"),
        (["asm"], "unknown command for a guest"),
        (["--cpus", "two", "micro"], "whole numbers"),
        (["--cpus", "0", "micro"], "asks for 0"),
        (["micro", "--cores", "1"], "with --cpus"),
        (["--append", "a\nb", "micro"], "printable ASCII"),
        (["--append", "a -- b", "micro"], "cannot contain --"),
        (["--append", "quiet", "--append", " quiet", "micro"], "given twice"),
        (["--kernel", "vmlinuz", "micro"], "given twice"),
        (["--ladder", *PTI, "micro"], "one set of boot options"),
        (["--emulate", "micro", "--fail-above", "x=1"], "guests are not timed"),
        (["--cpus", "1", "matrix", "--protocol", "paired"], "two CPUs"),
        (["--kernel", "nothing", "micro"], "does not exist"),
        (["--kernel", __file__, "micro"], "not an x86-64 Linux kernel"),
    ],
)
def test_bad_input_boots_nothing(guests, words, said):
    with pytest.raises(BadInput, match=said):
        guests.run("--kernel", guests.kernel, *words)
    assert not guests.boots


def test_kvm_needs_the_cpus_flag_whatever_devices_there_are(tmp_path, monkeypatch):
    for name, text in {"dev/kvm": "", "proc/cpuinfo": "flags : fpu hypervisor"}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    reason = why_no_kvm(tmp_path)
    assert "neither vmx nor svm" in reason
    (tmp_path / "proc/cpuinfo").write_text("flags : fpu svm")
    assert why_no_kvm(tmp_path) is None
    monkeypatch.setattr(machine, "why_no_kvm", lambda: reason)
    with pytest.raises(BadInput, match=r"(?s)use KVM.*add --emulate"):
        machine.choose_accelerator(emulate=False)


def test_a_package_gives_its_image_and_its_modules_in_order(tmp_path, monkeypatch):
    monkeypatch.setenv("JITCOST_CACHE", str(tmp_path / "cache"))
    whole = image(
        tmp_path / "p/boot/vmlinuz-6.1.0", payload=lzma.compress(b"code")[:-9]
    ).read_bytes()
    modules = {
        "9p.ko.xz": lzma.compress(b"\0depends=net-fs,built_in\0"),
        "net-fs.ko": b"\0depends=\0",
    }
    files = {"DEBIAN/control": DEBIAN_CONTROL} | {
        f"lib/modules/6.1.0/{name}": data for name, data in modules.items()
    }
    for name, data in files.items():
        (tmp_path / "p" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "p" / name).write_bytes(data)
    subprocess.run(
        ["dpkg-deb", "--build", tmp_path / "p", package := tmp_path / "p.deb"], check=True
    )
    [kernel] = Kernel.given([str(package)], install=False)
    assert list(kernel.modules(["9p", "ext4"])) == ["net_fs", "9p"]
    with pytest.raises(BadInput, match="damaged"):
        _ = kernel.for_emulator
    for data, said in (
        (whole[:-1], "is truncated"),
        (package.read_bytes()[:300], "cannot be unpacked"),
    ):
        package.write_bytes(data)
        with pytest.raises(BadInput, match=said):
            Kernel.given([str(package)], install=False)


def test_a_kernel_in_several_packages_is_one_kernel_and_a_missing_part_is_not_remembered(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("JITCOST_CACHE", str(tmp_path / "cache"))

    def pack(part, name, data):
        for file, content in {
            tmp_path / part / "DEBIAN/control": DEBIAN_CONTROL,
            tmp_path / part / name: data,
        }.items():
            file.parent.mkdir(parents=True)
            file.write_bytes(content)
        subprocess.run(
            ["dpkg-deb", "--build", tmp_path / part, made := tmp_path / f"linux-{part}-6.1.0_1.deb"]
        )
        return str(made)

    modules = pack("modules", "usr/lib/modules/6.1.0/9p.ko", b"\0depends=\0")
    with pytest.raises(BadInput, match="only a part of a kernel"):
        Kernel.given([modules], install=False)
    binary = pack("binary", "boot/vmlinuz-6.1.0", image(tmp_path / "vmlinuz").read_bytes())
    for given in ([modules], [binary, modules]):
        [kernel] = Kernel.given(given, install=False)
        assert list(kernel.modules(["9p"])) == ["9p"]


@pytest.mark.slow
def test_compare_sets_one_host_setting_beside_another(guests, monkeypatch, tmp_path):
    for name in "ab":
        guests.micro("--rounds", 2, "--cpus", 1, "--out", name)
    manifest = json.loads((file := tmp_path / "b/manifest.json").read_text())
    manifest["machine"]["vulnerabilities"]["l1tf"] = "VMX: vulnerable"
    file.write_text(json.dumps(manifest))
    synthetic.reseal(file.parent)
    summary = command(monkeypatch, "compare", "--json", "a", "b", "--by", "l1tf")
    assert (summary["differences"], summary["unpaired"][0]["of"]) == (["l1tf"], "default")


@pytest.mark.parametrize(
    ("size", "interrupted"), [(128, 2), (1024, 8)], ids=["short runs", "long runs"]
)
@pytest.mark.slow
def test_work_that_a_kernel_does_after_its_boot_is_not_counted(
    guests, monkeypatch, size, interrupted
):
    extra = iter([500_000 + 9000 * at for at in range(interrupted)])
    quiet = FakeAgent.run

    def run(agent, program, subtest, count):
        each = float(quiet(agent, program, subtest, count).split()[0])
        if (subtest, count) == ("getppid", size):
            each += next(extra, 0) / count
        return f"{each} {each} {each * count}"

    monkeypatch.setattr(FakeAgent, "run", run)
    off, on = guests.micro("--emulate", *PTI)["arms"]
    assert next(extra, None) is None
    assert (off["instructions"], on["instructions"]) == ({"getppid": 305}, {"getppid": 405})
