"""What a fleet's host says of a study that has ended, and its share of a pooled one."""

import pytest

from jitcost.core.errors import BadInput
from jitcost.fleet import sharing
from jitcost.fleet.agent import HostAgent, share_of
from jitcost.fleet.play import Host


@pytest.mark.parametrize(
    ("exit_code", "state", "is_sound"),
    [
        ("0", "finished", True),
        ("3", "gate failed", False),
        ("125", "cannot tell", False),
        ("1", "failed", False),
    ],
)
def test_a_gate_that_did_not_pass_on_a_host_is_no_success(tmp_path, exit_code, state, is_sound):
    agent = HostAgent(
        {"home": str(tmp_path), "alias": "a", "path": "", "environment": {}}, {"run": "run"}
    )
    agent.run.mkdir()
    (agent.run / "log").write_text("The verdict.")
    (agent.run / "exit").write_text(exit_code)
    answer = agent.look()
    assert (answer["state"], Host("a", answer["state"]).sound) == (state, is_sound)
    assert answer["detail"] == ("" if is_sound else "The verdict.")


@pytest.mark.parametrize(
    ("command", "share"),
    [
        ("matrix", "--precision=2.0000"),
        ("matrix --precision 0,5%", "--precision=1.0000"),
        ("matrix --rounds 30", "--precision=2.0000 --rounds=8"),
        ("matrix --quick", "--precision=2.0000 --rounds=3"),
        ("matrix --study mine.toml", "--precision=2.0000 --rounds=10"),
        ("matrix --study mine.toml --precision 3", "--precision=6.0000"),
        ("micro", "--precision=2.0000 --rounds=3"),
    ],
)
def test_each_of_four_hosts_gets_a_quarter_of_the_work(command, share, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.toml").write_text('rounds = 40\n[[arms]]\nname = "none"')
    _, *options = share_of(sharing.whole_study(command.split()), 4, "a")
    assert options == share.split()


def test_one_seed_gives_each_host_its_own_and_the_same_again():
    words = ["matrix", "--seed", "7", "--cold"]
    first, other, again = (share_of(sharing.whole_study(words), 2, name)[0] for name in "aba")
    assert first == again != other
    assert sharing.without_shared_options(words) == ["matrix", "--cold"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--fail-above all-jit=9", "give it to report --pool"),
        ("--study attribution", "cannot be pooled"),
        ("--rounds many", "--rounds"),
    ],
)
def test_a_study_that_cannot_be_shared_is_refused_before_any_host_gets_it(options, words):
    with pytest.raises(BadInput, match=words):
        sharing.whole_study(["matrix", *options.split()])
