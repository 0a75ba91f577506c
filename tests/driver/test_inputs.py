import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.study import user_prefs


@pytest.mark.parametrize(
    ("read", "text", "value"),
    [
        (inputs.percent, "1 %", 1),
        (inputs.percent, "0,5%", 0.5),
        (inputs.percent, "±.5", 0.5),
        (inputs.seconds, "20 min", 1200),
        (inputs.seconds, "1H30m", 5400),
        (inputs.seconds, "1,5 h", 5400),
        (inputs.number, "1,234.5", 1234.5),
        (inputs.number, "1.2e3", 1200),
    ],
)
def test_quantities_as_people_write_them(read, text, value):
    assert read(text) == value


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (inputs.percent, "-1%", "percentage"),
        (inputs.percent, "nan", "percentage"),
        (inputs.seconds, "20", "unit"),
        (inputs.seconds, "1,000 s", "ambiguous"),
        (inputs.number, "1,234", "ambiguous"),
    ],
)
def test_what_is_unclear_is_refused(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


@given(st.integers(1, 10**6))
def test_a_budget_is_printed_as_it_was_given(seconds):
    assert inputs.seconds(inputs.duration(seconds)) == seconds


def test_a_name_is_found_in_any_case_or_the_nearest_is_offered():
    assert inputs.pick("subtest", " box2d", ["Crypto", "Box2D"]) == "Box2D"
    with pytest.raises(BadInput, match="Did you mean Crypto"):
        inputs.pick("subtest", "Cripto", ["Crypto", "Box2D"])


def test_among_many_names_those_that_contain_the_word_are_offered():
    suites = [
        "TodoMVC-React",
        "TodoMVC-React-Redux",
        "React-Stockcharts-SVG",
        *(f"Editor-{n}" for n in range(30)),
    ]
    with pytest.raises(BadInput) as refusal:
        inputs.pick("subtest", "react", suites)
    assert [name for name in suites if name in str(refusal.value)] == suites[:3]


COMMENTED = '/* old\nuser_pref("a",false);\n// */\nuser_pref("b",true)'
SPELLINGS = [
    str,
    lambda text: f"\ufeff{text}",
    lambda text: text.replace("\n", "\r\n"),
    lambda text: text.replace('"', "'"),
]


@pytest.mark.parametrize("spell", SPELLINGS)
def test_user_js_is_read_as_firefox_reads_it(tmp_path, spell):
    file = tmp_path / "user.js"
    file.write_bytes(spell(f"{COMMENTED};\n").encode())
    assert user_prefs.collect(file, []) == {"b": True}
    file.write_bytes(spell(f"{COMMENTED}\n").encode())
    with pytest.raises(BadInput, match="line 4: missing semicolon"):
        user_prefs.collect(file, [])


def test_a_string_may_hold_what_looks_like_a_comment():
    assert user_prefs.parse_user_js(
        r'user_pref("a", "//\x41/*\"");user_pref("n",- 3); # end', ""
    ) == {
        "a": '//A/*"',
        "n": -3,
    }


def test_escapes_are_bytes_and_utf_16_units():
    assert user_prefs.parse_user_js(r'user_pref("a", "\xc3\xa9\u0041\ud83d\ude00");', "") == {
        "a": "éA\U0001f600"
    }


@pytest.mark.parametrize(
    "statement",
    [
        'pref("a", 1);',
        'sticky_pref("a", 1);',
        r'user_pref("a", "C:\temp");',
        r'user_pref("a", "\x00");',
        r'user_pref("a", "\ud83d");',
        'user_pref("a", 2147483648);',
        'user_pref("a", 5px);',
    ],
)
def test_what_firefox_rejects_gets_its_line(statement):
    with pytest.raises(BadInput, match=r"user\.js, line 2"):
        user_prefs.parse_user_js(f"\n{statement}", "user.js")


def test_pref_options_have_types():
    found = user_prefs.collect(None, ["a=True", "b=12", 'c="false"', "d=x=y"])
    assert found == {"a": True, "b": 12, "c": "false", "d": "x=y"}


@given(
    st.lists(
        st.sampled_from(
            ["user_pref", "(", ")", '"a"', '"', ",", ";", "true", "1", "/*", "*/", "//", "\n", "\\"]
        )
    )
)
def test_any_user_js_is_read_or_gets_a_line(tokens):
    try:
        assert isinstance(user_prefs.parse_user_js("".join(tokens), "user.js"), dict)
    except BadInput as error:
        assert str(error).startswith("user.js, line ")


def test_a_name_is_found_however_its_accents_and_widths_are_stored():
    assert inputs.find("Pru\u0308fung", ["pr\u00fcfung"]) == "pr\u00fcfung"
    assert inputs.find("\uff4e\uff4f\uff44\uff45", ["node"]) == "node"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('user_pref("a",\u00a0true);', "no-break space"),
        ("user_pref(\u201ca\u201d, true);", "left double quotation mark"),
        ("\x1b[32muser_pref", "control character"),
        ("```js", "fence"),
    ],
)
def test_what_was_pasted_into_a_user_js_is_named(line, cause):
    with pytest.raises(BadInput, match=f"line 2: .*{cause}"):
        user_prefs.parse_user_js(f"// mine\n{line}", "user.js")
