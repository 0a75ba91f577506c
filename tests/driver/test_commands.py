"""What `exec` makes of a command: failing stages of its pipelines, and numbers that it prints."""

import pytest

from jitcost.arms.session import plain_session
from jitcost.arms.survey import Surveyor
from jitcost.core import inputs
from jitcost.core.errors import BadInput, LaunchFailure
from jitcost.harness.page import Content
from jitcost.study.model import CommandSpec
from jitcost.workloads import command
from jitcost.workloads.command import Command


@pytest.fixture(scope="module")
def page():
    with Surveyor(install=False) as surveyor, plain_session(surveyor.native(None)) as session:
        session.open(Content(), "commands")
        yield session.page


@pytest.fixture
def sample(page, tmp_path):
    def sample(*argv, times=1, **more):
        workload = Command(CommandSpec(argv=list(argv), directory=str(tmp_path), **more), [])
        for _ in range(times):
            workload.prepare(page, "")
            readings, _ = workload.run_once(page, "", [])
        return {reading.metric: reading.value for reading in readings}

    return sample


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("no-such-program | gzip -c", "exited with 127"),
        ("cat gone | wc", "cat exited with 1"),
        ("echo a | false | cat", "exited with 1"),
        ("cat < gone | wc; echo done", "exited with"),
        ("size=$(cat gone | wc -c)", "cat exited with 1"),
        ("(echo a; exit 3) | cat", "exited with 3"),
        ("sh -c 'kill -9 $$' | cat", "sh was killed"),
    ],
)
def test_a_failing_stage_gives_no_sample(sample, shell, script, cause):
    with pytest.raises(LaunchFailure, match=f"in a pipeline of {shell}, .*{cause}"):
        sample(shell, "-c", script)


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize(
    "script",
    [
        "yes | head -c 100000 | gzip -c",
        "{ yes; } | head -n 1",
        "{ grep absent /dev/null || true; } | wc -l",
        "if echo a | grep -q b; then exit 1; fi",
        "found=$(cat gone) || echo a | cat",
        "echo a | cat; sleep 100 &",
    ],
)
def test_an_ordinary_pipeline_runs(sample, shell, script):
    assert sample(shell, "-c", script)["wall_time"] > 0


@pytest.mark.parametrize(
    "argv",
    [["./bench"], ["sh", "bench"], ["env", "A=1", "./bench"], ["timeout", "9", "sh", "bench"]],
)
def test_a_script_in_a_file_is_watched_too(sample, tmp_path, argv):
    (tmp_path / "bench").write_text("#!/bin/sh\ncat gone | wc\n")
    (tmp_path / "bench").chmod(0o755)
    with pytest.raises(LaunchFailure, match="cat exited with 1"):
        sample(*argv)


def test_a_failing_stage_of_the_preparation_gives_no_sample(sample):
    with pytest.raises(LaunchFailure, match="cat exited with 1"):
        sample("wc", "data", prepare=["sh", "-c", "cat gone | gzip > data"])


@pytest.mark.parametrize("negligible", [0, 1000])
def test_a_stage_whose_input_the_first_run_uses_up_gives_no_sample(
    sample, tmp_path, monkeypatch, negligible
):
    monkeypatch.setattr(command, "_NEGLIGIBLE", negligible)
    (tmp_path / "data").touch()
    with pytest.raises(LaunchFailure, match="rm exited with 1"):
        sample("sh", "-c", "rm -v data | cat")
    assert (
        sample("sh", "-c", "rm -v data | cat", prepare=["touch", "data"], times=2)["wall_time"] > 0
    )


@pytest.mark.parametrize(("negligible", "traced"), [(0, 0), (1000, 1)])
def test_a_sample_is_watched_only_where_that_does_not_show_in_its_time(
    sample, monkeypatch, negligible, traced
):
    monkeypatch.setattr(command, "_NEGLIGIBLE", negligible)
    script = "grep TracerPid /proc/$$/status | cat"
    assert min(sample("sh", "-c", script, metric=r"\d+")["score"], 1) == traced


@pytest.mark.parametrize(
    "argv",
    [
        ["bash", "-o", "pipefail", "-c", "cat gone | wc"],
        ["sh", "-c", "true || false"],
        ["grep", "a|b"],
    ],
)
def test_a_command_that_hides_no_failure_is_not_watched(argv):
    assert not command.hides_failures(argv, "/")


def test_one_option_says_what_a_comma_means(sample):
    argv = ("echo", "parse x 48,213 ops/sec ±0.61% (91 runs sampled)")
    metric = r"x ([\d,.]+) ops/sec"
    with pytest.raises(BadInput, match="--decimal-mark point"):  # Bad input is never tried again.
        sample(*argv, metric=metric)
    assert sample(*argv, metric=metric, decimal_mark="point")["score"] == 48213
    assert sample(*argv, metric=metric, decimal_mark="comma")["score"] == 48.213


def test_a_number_has_to_fit_its_decimal_mark():
    assert inputs.number("1.234,5", "comma") == 1234.5
    with pytest.raises(ValueError, match="decimal point"):
        inputs.number("0,5", "point")
