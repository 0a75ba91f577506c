"""Real commands with a secret in a variable, an argument, a URL and the home folder's name."""

import functools
import http.server
import re
import threading

import pytest

from helpers.cli import BLANK_FIGURES
from helpers.exported import SECRET, leaks, readable
from jitcost.setup import cache

RAW = ("manifest.json", "launches.jsonl")


@pytest.fixture
def home(cli):
    folder = cli.folder / SECRET
    folder.mkdir()
    cli.prelude = cli.prelude.replace(BLANK_FIGURES, "")
    cli.env |= {"JITCOST_CACHE": str(cache.root()), "HOME": str(folder)}
    return folder


def contents(*files):
    return {file.name: file.read_bytes() for file in files}


def test_a_page_from_a_server_against_a_parent(cli, home):
    script = "function run() { return Array.from({ length: 9999 }, Math.random).length; }"
    cli.write(f"{SECRET}/site/index.html", f'<script src="app.js?key={SECRET}"></script>')
    cli.write(f"{SECRET}/site/app.js", script)
    study = cli.write(
        f"{SECRET}/mine.toml", f'env = {{ TOKEN = "{SECRET}" }}\n[[arms]]\nname = "none"'
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=home / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/index.html?key={SECRET}"
        options = ["--browser", "chromium", "--study", study, "--workload", url]
        options += ["--rounds", 1, "--no-code"]
        cli.run("matrix", *options, "--against-env", f"KEY={SECRET}", "--out", home / "out")
        server.shutdown()
    files = contents(home / "out/report.html", home / "out/review.md")
    assert leaks(files) == []
    assert all(
        kept in readable("review.md", files["review.md"])
        for kept in ("KEY=<withheld>", "--study ~/mine.toml")
    )
    assert leaks(contents(*(home / "out" / name for name in RAW))) == list(RAW)


def test_a_program_that_prints_its_argument_as_it_fails(cli, home):
    script = f'#!/bin/sh\n[ -e {home}/ran ] && exit\ntouch {home}/ran; echo "bad $1" >&2; exit 7'
    tool = cli.write(f"{SECRET}/tool", script)
    options = ["--arms", "none", "--rounds", 2, "--out", "out"]
    cli.run("exec", *options, "--", tool, f"--token={SECRET}", "plum")
    cli.run("report", "out", "--format", "html,md,review,csv,parquet,tex", "--out", "exports")
    files = contents(*(cli.folder / "exports").iterdir())
    assert leaks(files | contents(cli.folder / "out/report.html")) == []
    report = readable("report.md", files["report.md"])
    assert "plum" not in report
    assert all(
        kept in report
        for kept in ("~/tool '<withheld>'", "exited with 7", "fill in the withheld values")
    )
    assert leaks(contents(*(cli.folder / "out" / name for name in RAW))) == list(RAW)


def test_arms_with_their_own_arguments_variables_and_checks(cli, home):
    study = f"""
[[arms]]
name = "off"
argv = ["true", "--key={SECRET}-off", "plum"]

[[arms]]
name = "on"
argv = ["true", "--key={SECRET}-on"]
env = {{ TOKEN = "{SECRET}-token", FRUIT = "quince" }}
check = ["sh", "-c", "[ ! -e ran ] && touch ran || ! echo $TOKEN damson >&2"]
"""
    cli.write("mine.toml", study)
    cli.run("exec", "--study", "mine.toml", "--rounds", 2, "--out", "out", code=2)
    cli.run("report", "out", "--format", "html,md,review,csv,parquet,tex,svg", "--out", "exports")
    files = contents(*(cli.folder / "exports").iterdir())
    files |= contents(cli.folder / "out/report.html", cli.folder / "out/review.md")
    assert leaks(files) == []
    for name, content in files.items():
        assert not re.search("plum|quince|damson", readable(name, content)), name
    assert "failed verification" in readable("report.md", files["report.md"])
    assert leaks(contents(*(cli.folder / "out" / name for name in RAW))) == list(RAW)
