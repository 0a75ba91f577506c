"""A folder of an older format opens, and is not resumed: it was measured by an older method."""

import shutil
from pathlib import Path

import pytest

import jitstats
from jitcost.core.errors import BadInput
from jitcost.run import resume

HERE = Path(__file__).parent
FIXTURES = HERE.parent / "analysis/fixtures"
OLDER = [
    (HERE / "unfinished-1", "matrix", 1),
    (HERE / "unfinished-2", "matrix", 2),
    (FIXTURES / "explanation-2", "explain", 2),
    (FIXTURES / "format-3", "matrix", 3),
    (FIXTURES / "format-3", "asm", 3),
]


@pytest.mark.parametrize(("fixture", "command", "version"), OLDER)
def test_an_older_folder_opens_and_is_not_resumed(tmp_path, monkeypatch, fixture, command, version):
    folder = shutil.copytree(fixture, tmp_path / "results/old")
    monkeypatch.chdir(tmp_path)
    refusal = f"has format {version}.*an older method.*without --resume"
    for named in (folder, None):
        with pytest.raises(BadInput, match=refusal):
            resume.find(named, command)
    assert jitstats.load(folder).verified_rows
