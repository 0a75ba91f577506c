"""`--study reenable`: Firefox as shipped, against the same with its mitigations back on."""

import pytest

from jitcost.core.errors import BadInput

WORK = "function run() { let sum = 0; for (let i = 0; i < 9999; i++) sum += i % 7; return sum; }"
BACK_ON = ["index", "object", "string", "value"]


def test_the_answer_is_the_cost_of_switching_the_mitigations_back_on(surveyed, cli, firefox):
    cli.write("work.js", WORK)
    options = ["--browser", "firefox@157", "--workload", "work.js", "--rounds", 1, "--out", "out"]

    stock, reenabled = surveyed.json("matrix", "--study", "reenable", *options)["arms"]

    assert (stock["name"], stock["mitigations"]) == ("stock", [])
    assert reenabled["name"] == "reenabled"
    assert reenabled["mitigations"] == reenabled["reenables"] == BACK_ON
    assert reenabled["notes"] == ["jit-to-cxx stays off, as shipped"]
    for name, mitigation in firefox.mitigations.items():
        assert stock["observed"]["canary"][mitigation.observed] is False
        assert reenabled["observed"]["canary"][mitigation.observed] is (name in BACK_ON)
    answer = "as shipped, switching the mitigations back on (index, object, string, value) costs"
    assert answer in (cli.folder / "out/review.md").read_text()


def test_a_firefox_that_ships_with_them_on_has_nothing_to_switch(firefox, monkeypatch):
    for name in BACK_ON:
        monkeypatch.setitem(firefox.shipped, firefox.mitigations[name].observed, True)
    with pytest.raises(BadInput, match=r"already ships with index, .* --arms none,stock"):
        firefox.to_reenable()


def test_another_engine_is_refused(surveyed):
    said = surveyed.refuses("matrix", "--study", "reenable", "--browser", "node")
    assert "that Firefox ships switched off, so it does not apply to Node" in said
