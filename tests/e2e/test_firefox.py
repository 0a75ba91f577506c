import json
import shutil
import socket

import pytest

import jitstats
from helpers import surveys
from helpers.cli import by_name

SPECTRE = "javascript.options.spectre."
SWITCHES = [
    "index_masking",
    "object_mitigations",
    "string_mitigations",
    "value_masking",
    "jit_to_cxx_calls",
]
SHORT = ("--browser", "firefox@157", "--subtests", "Crypto", "--rounds", 1)
#: A user's marker, a pref with no default, an ordinary one, and one that Firefox writes at start.
EVERYDAY = """
user_pref("_my.marker", "read");
user_pref("toolkit.coverage.opt-out", true);
user_pref("browser.aboutConfig.showWarning", false);
user_pref("extensions.lastAppVersion", "1.0");
"""
HIDING = """
async function setup() {
  window.open("about:blank");
  while (!document.hidden) await new Promise((resolve) => setTimeout(resolve, 10));
}
print("In a page, this would open a dialog.");
alert("So would this.");
console.log("And this is plain.");
function run() { return Array.from({ length: 99 }, Math.random); }
"""
AUTOCONFIG = """pref("general.config.filename", "mozilla.cfg");
pref("general.config.obscure_value", 0);
"""
TWO_VERSIONS = """
[[arms]]
name = "new"
[[arms]]
name = "old"
browser = "firefox@93"
mitigations = ["index", "string"]
"""

pytestmark = pytest.mark.usefixtures("firefox")


def test_the_main_job(cli, ssbd):
    short = ("--subtests", "Crypto,NavierStokes", "--rounds", 1)
    done = cli.run("matrix", "--browser", "firefox", *short, "--out", "out", env={})
    assert "As shipped, web content runs with" in done.stderr
    assert "Expected time" in done.stderr
    assert all(text in done.stdout for text in ("step adds, points", "rough", "Results: out"))
    assert "by subtest" not in done.stdout
    arms = by_name(cli.json("report", "out"))
    states = {
        name: [arm["observed"][key] for key in (*SWITCHES, "ssbd")] for name, arm in arms.items()
    }
    on = {"none": 0, "index": 1, "index+object": 2, "all-jit": 5, "all-jit+ssbd": 6, "control": 0}
    assert states == {name: [place < count for place in range(6)] for name, count in on.items()}
    for arm in arms.values():
        assert arm["verified"]
        assert arm["wanted"]["gc:minNurseryBytes"] == 16 << 20
        assert arm["observed"]["gc:maxNurseryBytes"] == 16 << 20
        assert arm["observed"]["canary"] == {key: arm["observed"][key] for key in SWITCHES}
        assert arm["score_loss_pct"]["low"] is None


def test_five_prefs_with_isolated_content_left_at_its_default_are_caught(cli, surveyed):
    prefs = "\n".join(f"prefs.{SPECTRE}{name} = true" for name in SWITCHES)
    cli.write(
        "naive.toml", f'[[arms]]\nname = "none"\n[[arms]]\nname = "naive"\nstock = true\n{prefs}'
    )
    message = surveyed.refuses("matrix", *SHORT, "--study", "naive.toml", "--out", "out")
    assert "index_masking true false <- differs" in " ".join(message.split())
    assert f"{SPECTRE}disable_for_isolated_content = false" in message
    results = jitstats.load(cli.folder / "out")
    assert results.samples.empty
    assert "mismatch" in set(results.launches["outcome"])


def test_autoconfig_that_overrides_an_arm_is_caught(cli, firefox):
    # A Firefox that another test is running may keep a lock there.
    no_lock = shutil.ignore_patterns("lock")
    copy = shutil.copytree(firefox.binary.parent, cli.folder / "managed", ignore=no_lock)
    cli.write(copy / "defaults/pref/autoconfig.js", AUTOCONFIG)
    cli.write(copy / "mozilla.cfg", f'// first line\nlockPref("{SPECTRE}index_masking", true);\n')
    message = cli.refuses(
        "matrix", "--binary", copy / "firefox", "--arms", "none", "--subtests", "Crypto"
    )
    shutil.rmtree(copy)
    assert "index_masking false true <- differs" in " ".join(message.split())
    assert "mozilla.cfg" in message


def test_without_a_jit_its_mitigations_are_not_in_force(surveyed):
    off = [f"--pref=javascript.options.{tier}=false" for tier in ("ion", "baselinejit", "blinterp")]
    message = surveyed.refuses("matrix", *SHORT, "--arms", "all-jit", *off)
    assert "jit true false <- differs" in " ".join(message.split())
    assert "Baseline, Ion" in message


def test_a_misspelt_pref_and_a_wrong_type_are_refused_before_measuring(cli, surveyed):
    cli.write("user.js", 'user_pref("javascript.options.ion", "false");')
    message = surveyed.refuses(
        "matrix", *SHORT, "--user-js", "user.js", "--pref", f"{SPECTRE}index_maskng=true"
    )
    assert f"Did you mean {SPECTRE}index_masking?" in message
    assert "javascript.options.ion must be a boolean" in message
    assert not (cli.folder / "results").exists()


def test_an_everyday_browser_changes_nothing_and_a_hidden_page_is_flagged(cli):
    """It has a proxy, a stray variable, a coarse timer, a user's prefs and dialogs."""
    cli.write("prefs.js", EVERYDAY)
    cli.write("hiding.js", HIDING)
    study = ("--browser", "firefox@157", "--workload", "hiding.js", "--arms", "none,stock")
    prefs = ("--pref", "privacy.resistFingerprinting=true", "--user-js", "prefs.js")
    with socket.create_server(("127.0.0.1", 0)) as mock:
        address = f"http://127.0.0.1:{mock.getsockname()[1]}"
        env = dict.fromkeys(("http_proxy", "HTTP_PROXY", "https_proxy"), address)
        env |= {
            "no_proxy": "",
            "NO_PROXY": "",
            "SNAP_INSTANCE_NAME": "firefox",
            "LC_ALL": "de_DE.UTF-8",
        }
        cli.env |= env
        del cli.env[surveys.VARIABLE]  # The first launch meets all that too.
        done = cli.run("matrix", *study, *prefs, "--rounds", 1, "--json", "--timeout", "60s")
        mock.setblocking(False)
        with pytest.raises(BlockingIOError):
            mock.accept()
    summary = json.loads(done.stdout)
    none, stock = summary["arms"]
    assert "stock  as shipped" in done.stderr
    assert "does not define 3 of your prefs" in summary["notes"][0]
    assert all(
        text in " ".join(summary["warnings"]) for text in ("extensions.lastAppVersion", "hidden")
    )
    assert none["observed"]["timer_resolution_ms"] > 10
    assert [stock["observed"][key] for key in SWITCHES] == [False] * 5
    # The samples come from the kernel's clock, so they are not multiples of the page's coarse one.
    totals = [arm["absolute"]["total"] / 1e6 for arm in (none, stock)]
    assert 0 < totals[0] != totals[1]
    assert all(total % none["observed"]["timer_resolution_ms"] > 0 for total in totals)
    assert stock["score_loss_pct"]["estimate"] == pytest.approx(100 * (1 - totals[0] / totals[1]))


def test_two_versions_share_a_round_and_the_old_one_is_verified_from_its_code(cli, surveyed):
    cli.write("versions.toml", TWO_VERSIONS)
    new, old = surveyed.json("matrix", *SHORT, "--study", "versions.toml")["arms"]
    assert (new["engine"]["version"][:4], old["engine"]["version"][:3]) == ("157.", "93.")
    assert [old["observed"][key] for key in SWITCHES] == [True, False, True, False, False]
    assert old["score_loss_pct"]
