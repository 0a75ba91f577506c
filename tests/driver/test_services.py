"""Set-up installs no service: it looks into each package, and unpacks those that bring one."""

import os
import subprocess
import tomllib
from pathlib import Path

import pytest

from jitcost.core.errors import BadInput
from jitcost.setup import services, system

#: It "downloads" the packages that lie beside it, and notes every other call.
APT = """#!/bin/sh
for word; do case $word in Dir::Cache*archives=*) into=${word#*=} ;; -c) is_own=yes ;; esac; done
[ "$is_own" ] && into=$(dirname "$2")/archives
case "$*" in
  *--download-only*) cp FOLDER/*.deb "$into" ;;
  *install*) echo "$*" >> FOLDER/installed ;;
esac
"""


def package(folder, name, files):
    tree = folder / name
    control = (
        f"Package: {name}\nVersion: 1\nArchitecture: all\n"
        "Maintainer: A <a@example.org>\nDescription: A test.\n"
    )
    sums = "".join(f"{'0' * 32}  {file}\n" for file in files if not file.startswith("etc/"))
    settings = "".join(f"/{file}\n" for file in files if file.startswith("etc/"))
    for file, text in {"DEBIAN/control": control, "DEBIAN/md5sums": sums, **files}.items():
        (tree / file).parent.mkdir(parents=True, exist_ok=True)
        (tree / file).write_text(text)
        (tree / file).chmod(0o755 if text.startswith("#!") else 0o644)
    if settings:
        (tree / "DEBIAN/conffiles").write_text(settings)
    subprocess.run(
        ["dpkg-deb", "--build", tree, folder / f"{name}_1_all.deb"], check=True, capture_output=True
    )
    return folder / f"{name}_1_all.deb"


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    (tmp_path / "apt-get").write_text(APT.replace("FOLDER", str(tmp_path)))
    (tmp_path / "apt-get").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("JITCOST_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(system, "is_root", lambda: True)
    return tmp_path


@pytest.mark.parametrize(
    "file",
    [
        "lib/systemd/system/made-up.service",
        "usr/lib/systemd/user/made-up.socket",
        "etc/init.d/made-up",
        "etc/cron.d/made-up",
        "usr/lib/binfmt.d/made-up.conf",
    ],
)
def test_nothing_is_installed_if_a_dependency_brings_a_service(mirror, file):
    package(mirror, "made-up-tool", {"usr/bin/tool": ""})
    package(mirror, "made-up-daemon", {file: ""})
    with pytest.raises(
        BadInput, match=rf"\({Path(file).name} of made-up-daemon\)(.|\n)*apt-get install .* make$"
    ):
        system.require(["make"], "It", install=True)
    assert not (mirror / "installed").exists()


def test_packages_without_a_service_are_installed(mirror):
    package(mirror, "made-up-tool", {"usr/bin/tool": "", "usr/share/doc/made-up.service": ""})
    package(mirror, "made-up-qemu", {"usr/lib/systemd/system/qemu-vmsr-helper.socket": ""})
    system.require(["make"], "It", install=True)
    assert (mirror / "installed").read_text().startswith("install -y --no-install-recommends make ")


def test_the_upgrade_of_a_package_adds_no_service(tmp_path):
    archives = [
        package(tmp_path, name, {"lib/systemd/system/a.timer": ""}) for name in ("dpkg", "made-up")
    ]
    assert services.in_archives(archives) == {"made-up": "a.timer"}


def test_a_program_that_comes_with_a_service_runs_from_the_cache(mirror, monkeypatch):
    files = {
        "usr/sbin/mkfs.ext4": '#!/bin/sh\necho "made $1"',
        "lib/systemd/system/e2scrub_all.timer": "",
    }
    package(mirror, "e2fsprogs", files)
    with monkeypatch.context() as without_it:
        without_it.setattr(system, "search_path", lambda: str(mirror))
        system.require_programs(["mkfs.ext4"], "guest", install=True)
    folder = system.search_path().split(os.pathsep)[-1]
    said = subprocess.check_output([Path(folder, "mkfs.ext4"), "a disk"], text=True)
    assert said == "made a disk\n"
    assert not (mirror / "installed").exists()


def test_apt_is_never_asked_to_install_what_is_to_be_unpacked():
    data = tomllib.loads(Path(system.__file__).with_name("packages.toml").read_text())
    installed = {
        name for entry in data["packages"].values() for name in entry.get("apt-get", "").split()
    }
    unpacked = {name for entry in data["unpacked"].values() for name in entry["packages"]}
    assert "openssh-server" in unpacked
    assert not installed & unpacked
