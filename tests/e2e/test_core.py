"""Real engines and commands beside a scripted neighbour, and arms that share one Firefox."""

import pytest

from helpers.cli import HASTILY, by_name
from jitcost.arms.session import at_once
from jitcost.arms.survey import Surveyor
from jitcost.engines import jit_options
from jitcost.harness.page import Content
from jitcost.run.launching import Attempt
from jitcost.run.plan import prepare
from jitcost.study.model import Study

#: The neighbour has every core for half of each fifth of a second. Tests run beside others, whose
#: load delays the readings, so a stretch counts whatever share of it was free.
NEIGHBOUR = f"""{HASTILY}
import pathlib, time
from jitcost.neighbours import calibration, gauge, level, stretch
def read(self):
    return gauge.GaugeReading(6.0 if time.monotonic() % 0.2 < 0.1 else 4.0, 3.0)
gauge.Gauge.__init__ = lambda self: None
gauge.Gauge.read = read
calibration.level_file = lambda: pathlib.Path("level.json")
calibration._FIRST_LOOK_SECONDS = 0.4
level.SETTLING_SECONDS = 0
stretch.LEAST_SHARE = 0
defaults.SHARED_CORE = "wait"
defaults.MEASURE_SECONDS = 0.4"""
SHELL = ("--browser", "spidermonkey", "--subtests", "NavierStokes", "--rounds", 1)


@pytest.mark.parametrize(
    "words",
    [
        ("matrix", *SHELL, "--arms", "none,index"),
        ("matrix", *SHELL, "--arms", "none,index", "--protocol", "turns"),
        ("explain", *SHELL, "--no-counts", "--what-if", "all"),
    ],
    ids=["paired", "turns", "explain"],
)
def test_pages_wait_for_a_free_core(cli, words):
    cli.prelude = NEIGHBOUR
    core = cli.json(*words)["core"]
    assert (core["state"], core["ghz"]) == ("own", 3.0)
    assert core["waited_seconds"] > 0
    assert core["own_pct_while_measuring"] > core["own_pct_of_all_time"]
    assert '"rate":6.0' in (cli.folder / "level.json").read_text()


def test_a_command_starts_only_on_a_free_core(cli):
    cli.prelude = NEIGHBOUR
    core = cli.json("exec", "--arms", "none", "--rounds", 10, "--", "sleep", "0.03")["core"]
    assert (core["state"], core["waited_seconds"] > 0) == ("own", True)


def test_whole_runs_of_a_suite_claim_no_state(cli):
    cli.prelude = NEIGHBOUR
    summary = cli.json("matrix", *SHELL, "--arms", "none", "--protocol", "official")
    assert by_name(summary)["none"]["verified"]
    assert summary["core"]["state"] == "unknown"
    assert summary["core"]["own_pct_while_measuring"] is None


def present_options(slot):
    """Asks the page in that slot of a shared Firefox for its JIT options again."""
    asked = {"prefs": [], "parameters": [], "slot": slot._number}
    return jit_options.state(slot._browser.instance.in_chrome("observe", asked)["options"])


@pytest.mark.usefixtures("ssbd", "firefox", "surveyed")
def test_arms_in_one_firefox_keep_their_own_options_and_processes():
    study = Study(browser="firefox@157", select=["none", "all-jit", "control", "ssbd"])
    with Surveyor(install=True) as surveyor:
        arms = prepare(study, surveyor).arms
    with Attempt("samples", 1, 1, 1).launched(arms, together=True, crews=2) as sessions:
        second_crew = sessions[4:]
        at_once(
            sessions, lambda session: session.open(Content(isolated=session in second_crew), "")
        )
        browsers = {session.arm.name: session.page.tree for session in sessions}
        assert browsers["none"] is browsers["all-jit"] is browsers["control"]
        assert browsers["none"] is not browsers["ssbd"]
        assert len({session.page.pid for session in sessions}) == 8
        # Since each was verified, the browser's prefs have changed for the others.
        for session in sessions:
            options = present_options(session.instance)
            is_mitigated = session.arm.name == "all-jit"
            assert options["index_masking"] is options["object_mitigations"] is is_mitigated
            session.page.call("ping")
            assert not session.page.was_hidden
