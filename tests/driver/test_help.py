"""What a command says before it measures: its help, and the expected time in its plan."""

import shlex

import pytest

from jitcost.cli.commands import COMMANDS, FLEET_COMMANDS
from jitcost.cli.parsing import read_request
from jitcost.run import forecast

REQUESTS = {name: request_type for name, (request_type, _) in COMMANDS.items()}
REQUESTS |= {f"fleet {name}": request_type for name, (request_type, _) in FLEET_COMMANDS.items()}
FAKE = ("--browser", "fake", "--workload", "fake")


@pytest.mark.parametrize("command", REQUESTS)
def test_the_help_ends_with_an_example_that_the_command_accepts(command, run_here, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    last_line = run_here(*command.split(), "--help").out.strip().splitlines()[-1].strip()
    start = f"Example: jitcost {command} "
    assert last_line.startswith(start)
    words = shlex.split(last_line.removeprefix(start))
    request = read_request(command, REQUESTS[command], words, within="jitcost")
    assert isinstance(request, REQUESTS[command])


@pytest.mark.parametrize("command", ["exec", "report"])
def test_the_help_shows_an_argument_without_its_python_type(command, run_here):
    printed = run_here(command, "--help").out
    assert "Arguments" in printed
    assert "list[" not in printed


def test_the_plan_says_that_its_expected_time_is_for_the_fewest_rounds(world, run_here):
    least = world.plan().schedule.rule.least
    printed = " ".join(run_here("matrix", *FAKE, "--dry-run").out.split())
    assert f"for the minimum of {least} rounds. A noisy workload" in printed
    assert "every 95% interval is within ±1, or when its budget of 30 min is spent" in printed


def test_a_fixed_number_of_rounds_does_not_depend_on_noise(world):
    [line] = forecast.before_measuring(world.plan(rounds=3, shared_core="ignore"))
    assert line.endswith(" for 3 rounds.")


def test_an_expected_time_that_the_budget_cuts_short_says_so(world):
    lines = forecast.before_measuring(world.plan(rounds=100, budget="10s", shared_core="ignore"))
    assert lines == [
        "Expected time: about 10 s, which is the whole budget.",
        "The study stops after its last round, or when its budget of 10 s is spent.",
    ]


@pytest.mark.parametrize(
    ("options", "left_out"),
    [
        ({}, "waiting for a free core"),
        ({"shared_core": "only"}, "waiting for another hyperthread"),
    ],
)
def test_the_expected_time_says_which_wait_it_leaves_out(world, options, left_out):
    assert f"does not include {left_out}" in forecast.before_measuring(world.plan(**options))[-1]


@pytest.mark.parametrize("options", [{"shared_core": "ignore"}, {"protocol": "official"}])
def test_a_study_that_never_waits_for_the_core_mentions_no_wait(world, options):
    assert "waiting" not in " ".join(forecast.before_measuring(world.plan(**options)))
