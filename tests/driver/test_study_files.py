from pathlib import Path

import pytest

from jitcost.arms.resolving import mitigation_names
from jitcost.core.errors import BadInput
from jitcost.study import files
from jitcost.study.mitigations import every_mitigation

CLEAN = """precision = "0.5%"
budget = "20m"

[[arms]]
name = "none"

[[arms]]
name = "masked"
mitigations = ["index"]
prefs = { "a.b" = 1 }
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "mine.toml").write_bytes(text.encode(encoding))
        return files.load(str(tmp_path / "mine.toml"))

    return load


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("precision", "\ufeffprecision"),
        ("\n", "\r\n"),
        (" = ", "\t=\t"),
        ("mitigations", "Mitigations"),
        ("[[arms]]", "[[Arms]]"),
        ('"0.5%"', '"0,5 %"'),
        ('"0.5%"', "0.5"),
        ('"20m"', '"20 min"'),
        ('["index"]', '"index"'),
        ('"a.b"', "a.b"),
    ],
)
def test_harmless_spellings_read_as_the_clean_file(load, old, new):
    found, clean = load(CLEAN.replace(old, new)), load(CLEAN)
    assert (found.arms, found.precision, found.budget_seconds) == (clean.arms, 0.5, 1200)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mitigations", "mitigatons", "line 9: .*Did you mean mitigations"),
        ('"20m"', "20", "line 2: .*unit"),
        ('"masked"', '"masked', "line 8"),
        ("prefs = {", "rounds = 3\nprefs = {", "line 10: .*Move it above"),
        ('name = "masked"', "", "line 7: an arm needs a name"),
        ("= 1 }", "= 1.5 }", "line 10: .*whole number"),
        ('budget = "20m"', "rounds = 10001", "line 2: .*10000"),
        ('name = "none"', 'name = "x"\n[[arms]]\n' * 70 + 'name = "y"', "at most 64"),
        ("budget", "#" * (1 << 20), "limit of 1 MiB"),
        (CLEAN, "", "has no arms"),
        ('= "20m"', '=\u00a0"20m"', "no-break space .*line 2"),
        ('"20m"', "\u201c20m\u201d", "left double quotation mark .*line 2"),
        ("precision", "```toml\nprecision", "Markdown code fence.*line 1"),
        (
            'budget = "20m"',
            'command = { argv = ["true"], metric = "" }',
            "line 2: .*pattern is empty",
        ),
    ],
    ids=range(14),
)
def test_a_fault_gets_its_line(load, old, new, message):
    with pytest.raises(BadInput, match=message):
        load(CLEAN.replace(old, new))


def test_a_commands_keywords_may_have_any_letter_case(load):
    command = load(
        f'command = {{ argv = ["true"], better = "Lower", decimal_mark = "COMMA " }}\n{CLEAN}'
    ).command
    assert (command.better, command.decimal_mark) == ("lower", "comma")


def test_another_encoding_is_named(load):
    with pytest.raises(BadInput, match="UTF-8"):
        load(CLEAN, "utf-16")


def test_paths_are_relative_to_the_file(load, tmp_path):
    assert load(f'workload = "w.js"\n{CLEAN}binary = "obj/js"').arms[1].binary == str(
        tmp_path / "obj/js"
    )


def test_options_override_the_file_and_a_fixed_count_lifts_the_default_budget():
    ladder = files.load("LADDER")
    assert [arm.name for arm in ladder.arms] == [
        "none",
        "index",
        "index+object",
        "all-jit",
        "all-jit+ssbd",
        "control",
    ]
    assert (
        ladder.budget_seconds,
        ladder.overlaid(files.from_options({"rounds": 50})).budget_seconds,
    ) == (1800, None)


@pytest.mark.parametrize(
    "name", [*files.BUILT_IN, *map(str, Path(__file__).with_name("fixtures").glob("*.toml"))]
)
def test_shipped_and_released_studies_name_only_real_mitigations(name):
    arms = files.load(name).arms
    named = mitigation_names([each for arm in arms for each in (*arm.mitigations, *arm.each)])
    assert named or any(arm.reenable for arm in arms)
    assert set(named) <= {"all-jit", *every_mitigation()}


def test_what_a_resume_may_say_again_or_change():
    flags = ["-P", "a=1", "-P", "b=2"]
    stored = files.from_options({"rounds": 3, "flags": flags})
    assert stored.overlaid(files.from_options({"flags": flags})).flags == flags
    assert [
        stored.overlaid(files.from_options(given)).rounds for given in ({}, {"precision": "1%"})
    ] == [3, None]
