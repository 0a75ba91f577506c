import json
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from helpers import synthetic
from helpers.cli import ANY_CORE
from jitcost.core.paths import ROOT
from jitcost.setup import cache, python_env

SHORT = ("--subtests", "Crypto", "--rounds", 1, *ANY_CORE)
STUDY = ("--browser", "node", "--arms", "none,control", *SHORT)


def listing(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*")}


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed")
    subprocess.run(["npm", "pack", "--silent", "--pack-destination", folder], cwd=ROOT, check=True)
    return next(folder.glob("*.tgz"))


@pytest.fixture
def unpacked(tarball, tmp_path):
    with tarfile.open(tarball) as archive:
        archive.extractall(tmp_path / "a folder")
    return tmp_path / "a folder/package"


def test_the_tarball_sets_itself_up_in_an_empty_cache_and_writes_nothing_into_its_folder(
    cli, tarball
):
    prefix = cli.folder / "my tools"
    subprocess.run(
        ["npm", "install", "--silent", "--global", "--prefix", prefix, tarball],
        cwd=cli.folder,
        check=True,
    )
    before = listing(prefix)
    cli.entry = [prefix / "bin/jitcost"]
    done = cli.run("matrix", *STUDY, env={"JITCOST_CACHE": str(cli.folder / "my cache")})
    assert "installing the Python environment" in done.stderr
    assert list(cli.folder.glob("results/*/report.html"))
    assert listing(prefix) == before
    shutil.rmtree(cli.folder / "my cache")


def test_every_module_has_its_imports_in_the_environment_that_users_get():
    """Most commands of these tests run in that of the checks, which has more."""
    script = """
import importlib, pkgutil
for name in ("jitcost", "jitasm", "jitstats", "specctl"):
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        if not module.name.endswith("__main__"):
            print(importlib.import_module(module.name).__name__)
"""
    done = subprocess.run(
        [python_env.ensure("run", install=True), "-c", script],
        env=python_env.variables(),
        capture_output=True,
        text=True,
    )
    assert (done.stderr, "jitcost.cli.explain" in done.stdout) == ("", True)


def test_npm_run_needs_no_npm_install_and_takes_paths_from_where_it_was_typed(cli, unpacked):
    cli.entry = ["npm", "--silent", "--prefix", unpacked, "run", "matrix", "--"]
    assert json.loads(cli.run(*STUDY, "--json", "--out", "here").stdout)["rounds"] == 1
    assert (cli.folder / "here/report.html").exists()
    assert not (unpacked / "node_modules").exists()


def test_pip_install_gives_the_libraries_and_the_documented_example_runs(tmp_path, unpacked):
    uv, settings = python_env.uv(install=True)
    options = ("--python", sys.executable, "--no-deps", "--target", tmp_path / "site")
    with cache.locked("test") as lock:
        cache.Build(tmp_path, lock).run([uv, "pip", "install", *options, unpacked], settings)
    typed = {path.parent.name for path in tmp_path.glob("site/*/py.typed")}
    assert typed == {"jitasm", "jitstats", "specctl"}
    assert list(tmp_path.glob("site/jitstats/render/templates/*.j2"))

    synthetic.study(tmp_path / "results/firefox", noise=0.0001)
    (example,) = re.findall(r"```python\n(.*?)```", Path(ROOT, "docs/results.md").read_text(), re.S)
    shown = subprocess.check_output(
        [sys.executable, "-c", example], cwd=tmp_path, env={"PYTHONPATH": "site"}, text=True
    )
    assert re.search(r"all-jit +9\.0 +9\.0 +9\.0", shown)
