import subprocess
from types import SimpleNamespace

import pytest

from helpers.cli import wait_for
from jitcost.core.errors import BadInput, LaunchFailure
from jitcost.engines import v8
from jitcost.engines.base import ArmRequest, Settings
from jitcost.engines.chromium import instance
from jitcost.engines.firefox import prefs
from jitcost.engines.jit_options import CATALOGUE as FIREFOX
from jitcost.engines.local import confinement
from jitcost.engines.shell import require_accepted

SPECTRE = "javascript.options.spectre."
ISOLATED, INDEX = f"{SPECTRE}disable_for_isolated_content", f"{SPECTRE}index_masking"
CURRENT = {name: True for entry in FIREFOX.values() for name in entry.prefs[0].names}
CURRENT |= {ISOLATED: True, "n": 1}
OLD = {name: True for entry in FIREFOX.values() for name in entry.prefs[-1].names}
V8 = {"untrusted-code-mitigations": False, "opt": True, "stack-size": "984"}


def asked(*mitigations, own=None, common=None, stock=False, pin=False):
    return ArmRequest(
        "arm",
        frozenset(mitigations),
        stock,
        Settings(own or {}),
        Settings(common or {}),
        pin_collector=pin,
    )


def test_every_switch_is_pinned():
    made = prefs.configure(asked("index"), FIREFOX, CURRENT)
    assert made.settings.prefs == {name: name == INDEX for name in CURRENT if name != "n"}
    assert (made.wanted["index_masking"], made.wanted["object_mitigations"]) == (True, False)


def test_a_pref_set_by_name_gets_what_it_needs_to_take_effect():
    made = prefs.configure(asked(own={INDEX: True}), FIREFOX, CURRENT)
    assert (made.settings.prefs[ISOLATED], made.wanted["index_masking"]) == (False, True)


def test_an_old_build_gets_its_own_names():
    found = prefs.configure(asked("object"), FIREFOX, OLD).settings.prefs
    assert found == {name: "object" in name for name in OLD}


def test_a_stock_arm_sets_nothing():
    assert prefs.configure(asked(stock=True), FIREFOX, CURRENT).settings.prefs == {}


def test_a_stock_arm_that_only_sets_a_pref_gets_no_other_and_has_to_show_its_effect():
    made = prefs.configure(asked(own={INDEX: True}, stock=True), FIREFOX, CURRENT)
    assert (made.settings.prefs, made.wanted["index_masking"]) == ({INDEX: True}, True)


def test_a_stock_arm_that_adds_one_mitigation_gets_no_other():
    arm = asked("index", stock=True)
    made = prefs.configure(arm, FIREFOX, CURRENT)
    assert made.settings.prefs == {name: name == INDEX for name in CURRENT if name != "n"}


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        (asked(own={ISOLATED: False}), "Add stock = true"),
        (asked("index", own={ISOLATED: True}), "off again"),
    ],
)
def test_an_arms_own_pref_that_leaves_its_mitigations_off_is_refused(arm, message):
    with pytest.raises(BadInput, match=message):
        prefs.configure(arm, FIREFOX, CURRENT)


@pytest.mark.parametrize(
    ("common", "message"),
    [
        ({f"{SPECTRE}index_maskng": True}, f"Did you mean {INDEX}"),
        ({INDEX: "false"}, "must be a boolean"),
        ({"n": True}, "must be a whole number"),
        ({"n": 2**31}, "32 bits"),
        ({INDEX: False}, f"{INDEX}=false .* conflicts with arm"),
        ({ISOLATED: True}, f"{ISOLATED}=true .* conflicts with arm"),
    ],
)
def test_a_pref_that_would_be_ignored_or_would_defeat_an_arm_is_refused(common, message):
    with pytest.raises(BadInput, match=message):
        prefs.configure(asked("index", common=common), FIREFOX, CURRENT)


def test_a_pref_without_a_default_is_counted_unless_it_is_an_arms_own():
    made = prefs.configure(asked(common={"_marker": "x", "n": 2}), FIREFOX, CURRENT)
    assert (made.unknown_prefs, made.settings.prefs["_marker"]) == (["_marker"], "x")
    with pytest.raises(BadInput, match="no pref _marker"):
        prefs.configure(asked(own={"_marker": "x"}), FIREFOX, CURRENT)


def test_the_collector_is_pinned_where_the_build_has_it_and_the_user_has_not_set_it():
    memory = "javascript.options.mem."
    build = CURRENT | {
        f"{memory}nursery.min_kb": 256,
        f"{memory}nursery.max_kb": 65536,
        f"{memory}gc_incremental": True,
    }

    def pinned(**common):
        given = {memory + name: value for name, value in common.items()}
        wanted = prefs.configure(asked(common=given, pin=True), FIREFOX, build).wanted
        return {key: wanted[key] for key in wanted if key.startswith(("gc:", f"pref:{memory}"))}

    assert pinned()["gc:minNurseryBytes"] == 16 << 20
    assert pinned()["gc:incrementalGCEnabled"] == 0
    assert len(pinned()) == 6
    assert pinned(**{"nursery.max_kb": 1024, "gc_incremental": True}) == {
        f"pref:{memory}nursery.max_kb": 1024,
        f"pref:{memory}gc_incremental": True,
    }


def test_v8s_collector_is_pinned_likewise():
    build = V8 | {"min-semi-space-size": "0", "max-semi-space-size": "0", "memory-reducer": True}
    assert v8.configure(asked(pin=True), [], build)[1]["v8:max-semi-space-size"] == "16"
    flags, _ = v8.configure(asked(pin=True), ["--max-semi-space-size=2"], build)
    assert flags[:2] == ["--no-memory-reducer", "--max-semi-space-size=2"]


def test_v8_flags_are_wanted_as_given():
    flags, wanted = v8.configure(asked("untrusted-code"), ["--noopt", "--stack_size=500"], V8)
    assert flags[-1] == "--untrusted-code-mitigations"
    assert wanted == {"v8:opt": False, "v8:stack-size": "500", "untrusted_code_mitigations": True}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--stak-size=1"], "Did you mean --stack-size"),
        (["--opt=1"], "would ignore"),
        (["--opt", "--no-opt"], "two values"),
        (["--untrusted-code-mitigations"], "conflicts with arm"),
    ],
)
def test_a_v8_flag_that_would_be_ignored_is_refused(flags, message):
    with pytest.raises(BadInput, match=message):
        v8.configure(asked(), flags, V8)


def test_a_flag_that_crashes_a_shell_is_named_alone_with_the_cause(tmp_path):
    crash = "printf '#\\n# Fatal error in , line 0\\n# Check failed: x.\\n#\\n' >&2; exit 133"
    shell = tmp_path / "shell"
    shell.write_text(f'#!/bin/sh\ncase "$*" in *--bad*) {crash};; esac; echo ok')
    shell.chmod(0o755)
    engine = SimpleNamespace(binary=shell, title="Node", version="20")
    message = r"refuses --bad: Fatal error in , line 0: Check failed: x\.$"
    with pytest.raises(BadInput, match=message):
        require_accepted(engine, ["--good", "--bad", "--fine"])


def test_repeated_chromium_switches_are_merged():
    given = [
        "--disable-features=A",
        "--js-flags=--a",
        "--x",
        "--disable-features=B,A",
        '--js-flags="--b --c=1"',
    ]
    assert instance.merged_switches(given) == [
        "--x",
        "--js-flags=--a --b --c=1",
        "--disable-features=A,B",
    ]


def test_a_renderer_is_found_in_a_command_line_joined_by_spaces():
    with subprocess.Popen(
        ["/opt/c/chrome --type=renderer --lang=en"], executable="cat", stdin=subprocess.PIPE
    ) as child:
        assert wait_for(lambda: instance.renderers_among([1, child.pid]), 5) == [child.pid]


def test_finding_no_renderer_fails():
    with pytest.raises(LaunchFailure, match="no renderer"):
        instance.host_of(SimpleNamespace(tree=SimpleNamespace(pids=list)))


@pytest.mark.parametrize(
    ("target", "content", "packaging"),
    [
        ("snap", "", "Snap"),
        ("script", "#!/bin/sh\nexec /snap/bin/firefox", "Snap"),
        ("script", "#!/bin/sh\nexec flatpak run org.mozilla.firefox", "Flatpak"),
        ("snapshot", "#!/bin/sh\nexec /opt/firefox", None),
    ],
)
def test_confined_browsers_are_recognised(tmp_path, target, content, packaging):
    (tmp_path / target).write_text(content)
    (tmp_path / "firefox").symlink_to(target)
    assert confinement(tmp_path / "firefox") == packaging
