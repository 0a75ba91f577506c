import subprocess
import sys

import pytest

from helpers.cli import wait_for
from jitcost.core.errors import BadInput, JitcostError
from jitcost.experiments.simulate import champsim
from jitcost.setup import cache, conda, system

INSTALL = """
import sys, time
from jitcost.setup import cache

def make(build):
    with open(cache.root() / "builds", "a") as log:
        print("began", file=log)
    (build.folder / sys.argv[1]).touch()
    time.sleep(float(sys.argv[2]))

print(*sorted(file.name for file in cache.ensure("tool", "a tool", make).glob("[a-z]*")))
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JITCOST_CACHE", str(tmp_path))


def install(name, seconds):
    return subprocess.Popen(
        [sys.executable, "-c", INSTALL, name, str(seconds)], stdout=subprocess.PIPE, text=True
    )


def test_two_starts_at_once_build_once(tmp_path):
    first = install("first", 0.5)
    second = install("second", 0.5)
    assert first.communicate()[0] == second.communicate()[0]
    assert (tmp_path / "builds").read_text() == "began\n"


def test_a_killed_build_is_started_afresh(tmp_path):
    with install("half", 60) as killed:
        wait_for((tmp_path / "tool/half").exists)
        killed.kill()
    assert install("whole", 0).communicate()[0] == "whole\n"


def test_a_failed_build_shows_its_cause_and_leaves_nothing(tmp_path):
    with pytest.raises(JitcostError, match="no route"):
        cache.ensure(
            "tool", "a tool", lambda build: build.run(["sh", "-c", "echo no route; exit 1"])
        )
    assert not (tmp_path / "tool").exists()


@pytest.mark.parametrize(("root", "allowed"), [(False, True), (True, False), (True, True)])
def test_system_packages_are_installed_only_by_root_and_never_with_no_install(
    tmp_path, monkeypatch, root, allowed
):
    (tmp_path / "apt-get").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls')
    (tmp_path / "apt-get").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(system, "is_root", lambda: root)
    words = "install -y --no-install-recommends libgtk-3-0"
    if root and allowed:
        system.require(["libgtk-3.so.0"], "Firefox", install=allowed)
        assert words in (tmp_path / "calls").read_text()
    else:
        with pytest.raises(BadInput, match=f"&& {'' if root else 'sudo '}apt-get {words}"):
            system.require(["libgtk-3.so.0"], "Firefox", install=allowed)
        assert not (tmp_path / "calls").exists()


@pytest.mark.parametrize(
    ("manager", "need", "offered", "package"),
    [
        ("apt-get", "jsc", "libjavascriptcoregtk-bin", "libjavascriptcoregtk-bin"),
        ("apt-get", "jsc", "other", "libjavascriptcoregtk-4.0-bin"),
        ("dnf", "valgrind", "", "valgrind-tools-devel"),
    ],
)
def test_a_package_has_the_name_that_this_release_gives_it(
    tmp_path, monkeypatch, manager, need, offered, package
):
    for name in (manager, "apt-cache"):
        (tmp_path / name).write_text(f'#!/bin/sh\n[ "$3" = "{offered}" ] && echo Version: 1')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BadInput, match=f" {package}$"):
        system.require([need], "It", install=False)


def test_a_version_is_the_newest_that_fits_or_the_nearest_are_named():
    available = ["9.0", "93.0", "128.0.3", "128.10.1", "140.0", "157.0"]
    assert conda.choose_version("firefox", "128", available) == "128.10.1"
    assert conda.choose_version("firefox", "9", available) == "9.0"
    assert conda.choose_version("firefox", None, available) == "157.0"
    with pytest.raises(BadInput, match="nearest versions are 128, 140, 157"):
        conda.choose_version("firefox", "135", available)


@pytest.mark.parametrize(("limit", "setting"), [("9000", "1"), ("unlimited", "")])
def test_no_bytecode_is_written_where_it_could_be_cut_off(limit, setting):
    asking = (
        "from jitcost.setup import python_env; "
        "print(python_env.variables()['PYTHONDONTWRITEBYTECODE'], end='')"
    )
    command = ["prlimit", f"--fsize={limit}", sys.executable, "-Bc", asking]
    assert subprocess.check_output(command, text=True) == setting


def test_an_entry_whose_program_was_emptied_is_set_up_again():
    def make(build):
        (build.folder / "program").write_text("#!/bin/sh\necho works")
        (build.folder / "program").chmod(0o755)

    (cache.ensure("tool", None, make) / "program").write_text("")
    assert subprocess.check_output(cache.ensure("tool", None, make) / "program") == b"works\n"


def test_bytecode_that_was_cut_short_is_compiled_again(tmp_path):
    (tmp_path / "greeting.py").write_text("print('hello')")
    start = (
        "import sys; from jitcost.setup import python_env; "
        "python_env.continue_in(sys.executable, sys.argv[1:])"
    )
    importing = f"import sys; sys.path.append({str(tmp_path)!r}); import greeting"
    command = [sys.executable, "-Bc", start, "-Sc", importing]
    assert subprocess.check_output(command) == b"hello\n"
    [compiled] = (tmp_path / "bytecode").rglob("greeting.*.pyc")
    compiled.write_bytes(compiled.read_bytes()[:40])
    assert subprocess.check_output(command) == b"hello\n"


def test_champsim_is_configured_by_a_script_that_imports_from_its_own_folder(tmp_path, monkeypatch):
    source, folder = tmp_path / "source", tmp_path / "built"
    source.mkdir()
    folder.mkdir()
    (source / "config.sh").write_text("import config")
    (source / "config.py").write_text(
        r"open('Makefile', 'w').write('all:\n\tmkdir bin && cp core.json bin/champsim')"
    )
    monkeypatch.setenv("PYTHONSAFEPATH", "1")
    monkeypatch.setattr(champsim, "_HEADERS", {})
    monkeypatch.setattr(champsim, "data", lambda _: {"edits": []})
    with cache.locked("champsim") as lock:
        champsim._build(cache.Build(folder, lock), source, "the core")
    assert (folder / "champsim").read_text() == "the core"
