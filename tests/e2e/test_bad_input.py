"""Bad input that takes a real engine to find. The rest is in tests/driver/test_refusals.py."""

import pytest

NODE = ["matrix", "--browser", "node"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*NODE, "--flag=--sparkplugg"], "no flag --sparkplugg"),
        ([*NODE, "--workload", "empty.js"], "defines no global function run()"),
        (["fleet", "start", "--inventory", "none.ini", "--", "matrix"], "does not exist"),
    ],
)
def test_bad_input_gets_exit_2_and_its_cause(cli, arguments, message):
    cli.write("taken/notes.txt", "mine")
    cli.write("empty.js", "")
    assert message in cli.refuses(*arguments)
    assert [file.name for file in (cli.folder / "taken").iterdir()] == ["notes.txt"]
