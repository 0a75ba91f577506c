"""Where a workload's files come from, and what is refused before any engine starts."""

import subprocess

import pytest

from helpers.trials import write
from jitcost import workloads
from jitcost.core.errors import BadInput, JitcostError
from jitcost.setup.repositories import Repository


@pytest.mark.parametrize(
    ("name", "source", "said"),
    [
        ("in/a.mjs", '\nimport "./gone.js";', 'a.mjs:2 imports "./gone.js", which does not exist'),
        ("in/a.mjs", 'import "left-pad";', "Install it with npm"),
        ("in/a.mjs", 'import "../above.js";', "nothing above the workload's folder"),
        ("in/a.mjs", 'import "https://example.org/a.js";', "can reach only this machine"),
        (
            "in/sum.bench.js",
            'import { bench } from "vitest";',
            "export the benchmarked function as run",
        ),
        ("in/a.wasm", "(module)", "not a WebAssembly binary"),
        ("in/a.ts", "", "compile TypeScript first"),
    ],
)
def test_what_cannot_run_is_refused_before_any_engine(tmp_path, name, source, said):
    with pytest.raises(BadInput, match=said):
        workloads.create(str(write(tmp_path, {name: source, "above.js": ""}) / name), [])


@pytest.mark.parametrize(
    "url", ["http://example.org/", "http://localhost.example.org/", "https://localhost/"]
)
def test_a_url_has_to_be_on_loopback(url):
    with pytest.raises(BadInput, match="not a plain http URL on this machine"):
        workloads.create(url, [])


def test_a_checkout_of_another_branch_is_told_which_one_works(tmp_path):
    (tmp_path / "index.html").touch()
    for name in ("speedometer", "speedometer3"):
        with pytest.raises(BadInput, match=r"branch release/3\.1"):
            workloads.create(f"{name}:{tmp_path}", [])


def test_a_suite_is_fetched_at_its_pinned_commit_from_a_mirror_and_checked(tmp_path, monkeypatch):
    def git(*words):
        author = ["-c", "user.name=a", "-c", "user.email=a@localhost"]
        command = ["git", *author, "-c", "commit.gpgSign=false", *words]
        return subprocess.check_output(command, cwd=mirror, text=True).strip()

    mirror = tmp_path / "mirror"
    mirror.mkdir()
    git("init")
    for text in ("pinned", "later"):
        (mirror / "index.html").write_text(text)
        git("add", ".")
        git("commit", "-m", text)
    suite = Repository("Suite", str(tmp_path / "unreachable"), "main", git("rev-parse", "HEAD~"))
    monkeypatch.setenv("JITCOST_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    with pytest.raises(JitcostError, match="Set JITCOST_SUITE_MIRROR"):
        suite.checkout()
    monkeypatch.setenv("JITCOST_SUITE_MIRROR", str(mirror))
    page = suite.checkout() / "index.html"
    assert page.read_text() == "pinned"
    page.write_text("edited")
    with pytest.raises(BadInput, match="Delete that folder"):
        suite.checkout()
