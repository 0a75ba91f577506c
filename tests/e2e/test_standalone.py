"""The folder of `simulate --standalone`, with a real shell, away from where it was made."""

import os
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput, JitcostError, Unverified
from jitcost.core.paths import ROOT
from jitcost.experiments.simulate import standalone
from jitcost.run.plan import prepare
from jitcost.setup import cache
from jitcost.study.model import Study
from jitstats.store.files import attach

SUCCESS = ["jitcost-mark:begin", "jitcost-mark:end", "jitcost: finished"]
#: Each of these goes wrong only where the variable FAULT says so.
FAULTY = """const fault = os.getenv("FAULT");
let calls = 0;
function run() {
  calls++;
  if (fault === "throws" && calls > 2) throw new Error("on purpose");
  if (fault === "hangs" && calls > 2) return new Promise(() => {});
  let sum = 0;
  for (let i = 0; i < 100000; i++) sum = (sum * 3 + i) | 0;
  return fault === "hangs" ? Promise.resolve(sum) : sum;
}
function check() {
  return fault !== "is wrong";
}
"""


@pytest.fixture(scope="module")
def plan_of():
    with Surveyor(install=True) as surveyor:

        def plan_of(**options):
            usual = {"browser": "spidermonkey", "select": ["none", "all-jit"]}
            return prepare(Study(**usual | options), surveyor)

        yield plan_of


def folder_files(plan, parts):
    """Stands in for a page that warmed each part up with two iterations, and traced three."""
    runs = [(part, iterations) for part in range(parts) for iterations in (2, 3)]
    session = SimpleNamespace(page=SimpleNamespace(timeout=240))
    page = SimpleNamespace(runs=runs, prepares=False, session=session)
    workload = plan.protocol.workload
    standalone.require_possible(plan.arms, workload)
    return standalone.files(workload, workload.subtests[0], plan.arms, page, [3] * parts)


@pytest.fixture(scope="module")
def crypto(plan_of, tmp_path_factory):
    """Crypto has two parts. The shell in this version comes from the cache, with its libraries."""
    made = tmp_path_factory.mktemp("made") / "folder"
    plan = plan_of(browser="spidermonkey@140", subtests=["Crypto"])
    attach(made, folder_files(plan, parts=2))
    return made.rename(tmp_path_factory.mktemp("moved") / "another place")


@pytest.fixture(scope="module")
def faulty(plan_of, tmp_path_factory):
    script = tmp_path_factory.mktemp("workload") / "faulty.js"
    script.write_text(FAULTY)
    folder = tmp_path_factory.mktemp("folder")
    attach(folder, folder_files(plan_of(workload=str(script)), parts=1))
    script.unlink()
    return folder


def run(folder, *command, **variables):
    return subprocess.run(
        ["sh", folder / "all-jit.sh", *command],
        cwd="/",
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


def test_a_moved_folder_runs_without_avx_and_prints_two_marks_in_order(crypto):
    done = run(crypto, "qemu-x86_64", "-cpu", "Nehalem")
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == SUCCESS


def test_no_file_names_the_cache_or_the_checkout(crypto, faulty):
    for file in [*crypto.rglob("*"), *faulty.rglob("*")]:
        if file.is_file():
            content = file.read_bytes()
            assert os.fsencode(cache.root()) not in content, file
            assert os.fsencode(ROOT / "driver") not in content, file


def test_the_shell_takes_every_library_from_the_folder(faulty):
    listing = run(faulty, "LD_TRACE_LOADED_OBJECTS=1").stdout
    libraries = [line.split()[-2] for line in listing.splitlines() if "vdso" not in line]
    assert any(library.endswith("/libc.so.6") for library in libraries)
    for library in libraries:
        assert (faulty / library).resolve().is_relative_to(faulty.resolve())


@pytest.mark.parametrize(
    ("fault", "said", "marks"),
    [
        ("throws", "on purpose (faulty.js:5)", 1),
        ("hangs", "never settled", 1),
        ("is wrong", "check() returned false", 2),
    ],
)
def test_a_failed_run_says_why_and_exits_with_1(faulty, fault, said, marks):
    done = run(faulty, FAULT=fault)
    assert done.returncode == 1
    assert said in done.stderr
    assert done.stdout.splitlines() == SUCCESS[:marks]


def test_a_run_fails_where_the_simulator_switches_a_mitigation_off(crypto):
    done = run(crypto, "env", "JIT_OPTION_spectreIndexMasking=false")
    assert done.returncode == 1
    assert "spectre.index-masking is false" in done.stderr
    assert not done.stdout


def test_a_run_fails_where_the_simulator_passes_no_variables_on(faulty):
    done = run(faulty, "env", "--ignore-environment")
    assert done.returncode == 1
    assert "all the variables and flags" in done.stderr
    assert not done.stdout


def test_a_run_fails_where_the_shell_lacks_its_flags(crypto):
    program, *words = run(crypto, "echo").stdout.split()
    scripts = " ".join(words[words.index("-f") :])
    done = run(crypto, "sh", "-c", f"{program} {scripts}")
    assert done.returncode == 1
    assert "the garbage collector's" in done.stderr


def test_the_callers_own_jit_options_do_not_reach_the_shell(faulty):
    printing = ("sh", "-c", "env")
    variables = run(faulty, *printing, JIT_OPTION_forceInlineCaches="true").stdout
    assert "JIT_OPTION_spectreIndexMasking=true" in variables
    assert "forceInlineCaches" not in variables


def test_an_arm_that_is_not_in_force_in_the_copy_is_refused(plan_of):
    plan = plan_of(subtests=["Richards"])
    none, all_jit = plan.arms
    with pytest.raises(Unverified, match="all-jit failed verification"):
        standalone.require_possible(
            [replace(all_jit, settings=none.settings)], plan.protocol.workload
        )


def test_an_arm_with_a_mitigation_of_the_kernel_is_refused(plan_of):
    plan = plan_of(subtests=["Richards"])
    with_ssbd = replace(plan.arms[0], mitigations=frozenset({"ssbd"}))
    with pytest.raises(BadInput, match="cannot set ssbd"):
        standalone.require_possible([with_ssbd], plan.protocol.workload)


def test_a_folder_that_does_not_run_is_not_written(plan_of):
    with pytest.raises(JitcostError, match="does not run in the arm none"):
        folder_files(plan_of(subtests=["Richards"]), parts=2)  # Richards has only one.
