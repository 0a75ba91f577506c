"""Bad input that is refused without a real engine."""

import json

import pytest

FAKE = ["matrix", "--browser", "fake", "--workload", "fake"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["matrix", "--browser", "firefx"], "Did you mean firefox?"),
        (["matrix", "--subtests", "Cripto"], "Did you mean Crypto?"),
        (["matrix", "--study", "ladr"], "Did you mean ladder?"),
        (["matrix", "--study", "broken.toml"], "line 2"),
        (["matrix", "--out", "taken"], "never overwrites"),
        (["matrix", "--rounds", "0"], "--rounds"),
        (["matrix", "--budget", "20"], "unit"),
        (["matrix", "--binary", "./firefox"], "is a Snap"),
        (["matrix", "--browser", "taken"], "write ./taken"),
        (["matrix", "--resume"], "no study to resume"),
        (["matrix", "--binary", "~nobody-at-all/firefox"], "does not exist"),
        ([*FAKE, "--arms", "none,sbd"], "Did you mean ssbd?"),
        (
            [*FAKE, "--study", "attribution", "--arms", "string,index+object"],
            "more than added mitigations",
        ),
        (["exec", "--", "cat", "caf\udce9"], "not UTF-8"),
        (["exec", "--", "ls -l"], "without a shell"),
        (["asm", "empty.js"], "the file is empty"),
        (["report", "taken"], "has no manifest.json"),
        (["compare", "broken.toml", "taken"], "hyperfine or pyperf"),
    ],
)
def test_bad_input_gets_exit_2_and_its_cause(run_here, tmp_path, arguments, message):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/notes.txt").write_text("mine")
    (tmp_path / "broken.toml").write_text("[[arms]]\nname = none\n")
    (tmp_path / "empty.js").touch()
    (tmp_path / "snap").write_text("#!/bin/sh")
    (tmp_path / "snap").chmod(0o755)
    (tmp_path / "firefox").symlink_to(tmp_path / "snap")
    done = run_here(*arguments)
    assert (done.code, done.out) == (2, "")
    assert message in done.err
    assert [file.name for file in (tmp_path / "taken").iterdir()] == ["notes.txt"]


def test_escape_bytes_in_a_name_never_reach_the_terminal(run_here):
    done = run_here("matrix", "--subtests", "\x1b[2Jx")
    assert (done.code, done.out) == (2, "")
    assert "\x1b" not in done.err


def test_a_build_that_does_not_exist_is_not_taken_for_a_bad_commit(run_here):
    gate = ("--fail-above-change", "all-jit=1")
    done = run_here("matrix", "--browser", "./unbuilt", "--against", "140", *gate)
    assert done.code == 128
    assert "does not exist" in done.err


def test_doctor_judges_another_machine_from_its_files_alone(run_here, tmp_path):
    vulnerabilities = tmp_path / "other/sys/devices/system/cpu/vulnerabilities"
    vulnerabilities.mkdir(parents=True)
    (vulnerabilities / "spec_store_bypass").write_text("Vulnerable")
    (tmp_path / "other/proc").mkdir()
    (tmp_path / "other/proc/cmdline").write_text("mitigations=off")
    done = run_here("doctor", "--json", "--sysroot", "other")
    ssbd = json.loads(done.out)["ssbd"]
    assert (done.code, ssbd["controllable"]) == (0, False)
    assert "mitigations=off" in ssbd["reason"]
