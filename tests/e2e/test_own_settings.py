"""Study files whose arms switch things on and off by their own prefs, flags and variables."""

import pytest

from helpers.cli import WITHOUT_REPORT, by_name
from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput
from jitcost.run.plan import prepare
from jitcost.study.model import Study

WORK = "function run() { let sum = 0; for (let i = 0; i < 9999; i++) sum += i % 7; return sum; }"
SWITCHES = [
    "index_masking",
    "object_mitigations",
    "string_mitigations",
    "value_masking",
    "jit_to_cxx_calls",
]
BACK_ON = """browser = "firefox@157"
[[arms]]
name = "shipped"
stock = true
[[arms]]
name = "back-on"
stock = true
prefs = { "javascript.options.spectre.disable_for_isolated_content" = false }
[[arms]]
name = "only-index"
stock = true
mitigations = ["index"]
"""
OPTIMIZER_OFF = """browser = "{browser}"
[[arms]]
name = "none"
mitigations = []
[[arms]]
name = "optimizers-off"
{setting}
[[arms]]
name = "jitless"
mitigations = ["jitless"]
"""


def run(cli, study):
    cli.prelude += WITHOUT_REPORT
    files = ("--study", cli.write("study.toml", study), "--workload", cli.write("work.js", WORK))
    return by_name(cli.json("matrix", *files, "--rounds", 1))


def test_a_stock_arm_switches_the_mitigations_back_on(cli):
    arms = run(cli, BACK_ON)
    on = {name: [key for key in SWITCHES if arm["observed"][key]] for name, arm in arms.items()}
    assert on == {"shipped": [], "back-on": SWITCHES[:4], "only-index": SWITCHES[:1]}
    assert arms["back-on"]["mitigations"] == ["index", "object", "string", "value"]


@pytest.mark.parametrize(
    ("browser", "setting", "key", "value"),
    [
        (
            "chromium",
            'flags = ["--js-flags=--disable-optimizing-compilers"]',
            "v8:disable-optimizing-compilers",
            True,
        ),
        ("firefox", 'prefs = { "javascript.options.ion" = false }', "tier:Ion", False),
    ],
    ids=["chromium", "firefox"],
)
def test_an_arm_without_optimizers_runs_beside_a_jitless_one(cli, browser, setting, key, value):
    arms = run(cli, OPTIMIZER_OFF.format(browser=browser, setting=setting))
    assert [arm["observed"]["jitless"] for arm in arms.values()] == [False, False, True]
    assert arms["optimizers-off"]["observed"][key] is value


def test_a_pref_that_switches_them_on_by_the_way_is_seen_to(tmp_path):
    spec = {"name": "own", "stock": True, "prefs": {"fission.autostart": False}}
    with Surveyor(install=True) as surveyor:
        [arm] = prepare(Study(browser="firefox@157", arms=[spec]), surveyor).arms
        (tmp_path / "work.js").write_text(WORK)
        with pytest.raises(BadInput, match="only in pages that are not cross-origin isolated"):
            prepare(
                Study(browser="firefox@157", workload=str(tmp_path / "work.js"), arms=[spec]),
                surveyor,
            )
    assert arm.mitigations == {"index", "object", "string", "value"}


def test_a_shells_stock_arm_has_what_its_own_variable_leaves():
    spec = {"name": "own", "stock": True, "env": {"JIT_OPTION_spectreIndexMasking": "false"}}
    study = Study(browser="spidermonkey@102", arms=[{"name": "shipped", "stock": True}, spec])
    with Surveyor(install=True) as surveyor:
        plan = prepare(study, surveyor)
    assert plan.arms[0].mitigations - plan.arms[1].mitigations == {"index"}
    assert plan.warnings == []
