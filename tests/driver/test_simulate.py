import pytest

from helpers.in_process import command_in


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--what-if", "all=lfence"], "no fences"),
        (["--instructions", 1000], "has to lie between"),
        (["--champsim", "nowhere"], "is no program"),
    ],
)
def test_what_cannot_be_simulated_is_refused_before_anything_runs(
    tmp_path, monkeypatch, capsys, words, said
):
    done = command_in(tmp_path, monkeypatch, capsys)("simulate", *words)
    assert done.code == 2
    assert not done.out
    assert said in done.err
    assert not (tmp_path / "results").exists()
