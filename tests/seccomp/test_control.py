import errno
import os
import subprocess
import sys

import pytest

from specctl import SpecError, control, host, kernel, status


def wrapped(*command, ssbd="keep", stibp="keep"):
    return subprocess.run(
        [*host.wrapper_command(ssbd, stibp), *command], capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("mode", "text"),
    [
        ("off", "thread vulnerable"),
        ("prctl", "thread mitigated"),
        ("force", "thread force mitigated"),
    ],
)
def test_the_state_reaches_a_grandchild(ssbd, mode, text):
    done = wrapped("sh", "-c", "cat /proc/self/status; true", ssbd=mode)
    assert status.parse(done.stdout).ssbd_text == text


def test_off_is_set_and_not_inherited(ssbd):
    done = wrapped(*host.wrapper_command("off"), "cat", "/proc/self/status", ssbd="prctl")
    assert status.parse(done.stdout).ssbd is False


def test_a_forced_state_runs_nothing_that_claims_to_be_off(ssbd):
    done = wrapped(*host.wrapper_command("off"), "echo", "ran", ssbd="force")
    assert (done.returncode, done.stdout) == (2, "")
    assert "seccomp=unconfined" in done.stderr


def test_the_filter_is_real_and_ssbd_is_as_the_kernel_leaves_it(ssbd):
    seen = host.try_mode(control.SSBD, "seccomp")
    assert status.has_more_filters(seen, status.of_thread(os.getpid()))
    assert seen.ssbd is host.vulnerabilities()["spec_store_bypass"].endswith("and seccomp")


def test_indirect_branches_are_restricted_or_the_wrapper_says_why_not():
    seen = host.try_mode(control.STIBP, "prctl")
    assert "spectre_v2_user=prctl" in seen if isinstance(seen, str) else seen.stibp is True


def test_arguments_and_exit_codes_pass_through():
    assert wrapped("printf", "%s|", "a b", "$HOME", "--", "--ssbd").stdout == "a b|$HOME|--|--ssbd|"
    assert wrapped("sh", "-c", "exit 7").returncode == 7
    assert wrapped("no-such-program").returncode == 127


@pytest.mark.parametrize("backend", ["kernel.CtypesPrctl()", "__import__('prctl')"])
def test_both_backends_make_the_same_calls(ssbd, backend):
    script = f"""
import os
from specctl import control, kernel, status
backend = {backend}
backend.set_child_subreaper(1), backend.set_pdeathsig(15)
for mode in "prctl", "off":
    control.set_mode(control.SSBD, mode, backend)
    print(status.of_thread(os.getpid()).ssbd)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "False"], done.stderr


class Deaf:
    def __init__(self, error):
        self.error = error

    def set_speculation_ctrl(self, feature, value):
        if self.error:
            raise OSError(self.error, "refused")

    def get_speculation_ctrl(self, feature):
        return 1 | kernel.ENABLE


@pytest.mark.parametrize("error", [errno.ENXIO, 0])
def test_a_kernel_that_refuses_or_ignores_the_call_is_not_controllable(error):
    with pytest.raises(SpecError, match=r"not controllable.*spec_store_bypass_disable=prctl"):
        control.set_mode(control.SSBD, "prctl", Deaf(error))
