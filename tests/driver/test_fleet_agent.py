"""What a fleet's host says of a study that has ended."""

import pytest

from jitcost.fleet.agent import HostAgent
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
