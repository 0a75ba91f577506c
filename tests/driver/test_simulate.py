import pytest

from helpers.in_process import command_in


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--what-if", "all=lfence"], "no fences"),
        (["--instructions", 1000], "has to lie between"),
        (["--champsim", "nowhere"], "is no program"),
        (["--what-if", "all=before-load"], "=after-load"),
        (["--detector", "nowhere.py"], "nowhere.py cannot be read"),
        (["--set", "rob=64"], "no such key.\nThe keys, with their defaults, are rob_size="),
        (["--set", "rob_size"], "such as rob_size=64,128"),
        (["--set", "rob_size=64,big"], 'from 8 to 4096, and not "big"'),
        (["--set", "rob_size=0"], 'and not "0"'),
        (["--set", "L1D.sets=48"], "powers of two"),
        (["--set", "rob_size=64", "--traces-only"], "takes no --set"),
        (["--set", "rob_size=64", "--champsim", "/bin/true"], "jitcost's own build"),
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
