"""Kernels for guests, from distributions' packages. They are unpacked into the cache, and never installed."""

import re
import shutil
from pathlib import Path

from jitcost.core.errors import BadInput
from jitcost.core.fingerprint import Fingerprint
from jitcost.setup import cache, system

_DEB = b"!<arch>\ndebian-binary"
#: How Debian's, Fedora's and Arch's packages begin.
PACKAGE_SIGNS = (_DEB, b"\xed\xab\xee\xdb", b"\x28\xb5\x2f\xfd")
_META_PACKAGE = "linux-image-amd64"
#: Of the drivers, which are most of a package, a guest needs only these.
_DRIVERS = ("virtio", "block")


def _unpack(build: cache.Build, package: Path, *, install: bool) -> None:
    with package.open("rb") as stream:
        is_deb = stream.read(len(_DEB)) == _DEB
    command = ["dpkg-deb", "--extract", str(package), "."] if is_deb else ["bsdtar", "-xf", str(package)]
    system.require_programs(command[:1], package.name, install=install)
    if (done := build.attempt(command)).returncode:
        raise BadInput(f"{package} cannot be unpacked: {done.stdout.strip()[-300:]}\nFetch the package again.")
    for folder in list(build.folder.glob("**/modules/*/kernel/drivers/*/")):
        if folder.name not in _DRIVERS and folder.resolve().is_relative_to(build.folder.resolve()):
            shutil.rmtree(folder, ignore_errors=True)


def _image(folder: Path, package: object) -> Path:
    if found := [file for file in sorted(folder.glob("**/vmlinuz*")) if file.is_file() and not file.is_symlink()]:
        return found[0]
    raise BadInput(f"{package} holds no kernel image. If it is a meta-package, give the one that it depends on.")


def from_package(package: Path, *, install: bool) -> Path:
    """The image in that package, with its modules where the package has them."""

    def make(build: cache.Build) -> None:
        _unpack(build, package, install=install)
        _image(build.folder, package)

    return _image(cache.ensure(f"kernel-{Fingerprint([package]).sha256[:12]}", package.name, make), package)


def default(*, install: bool) -> Path:
    """Debian's, as of the first call. apt gets lists of its own, since the system's need root and may be stale."""
    advice = "Give a kernel image or a distribution's package with --kernel."
    if not shutil.which("apt-get"):
        raise BadInput(f"jitcost can fetch a kernel only through Debian's apt. {advice}")

    def make(build: cache.Build) -> None:
        (lists := build.folder / "apt").mkdir()
        own = ["-o", f"Dir::State::Lists={lists}", "-o", f"Dir::Cache={lists}", "-o", "Acquire::Languages=none"]
        refreshed = build.attempt(["apt-get", *own, "update"]).stdout
        depends = build.attempt(["apt-cache", *own, "depends", _META_PACKAGE], {"LC_ALL": "C"}).stdout
        if not (name := re.search(r"Depends: (linux-image-\S+)", depends)):
            raise BadInput(f"apt offers no {_META_PACKAGE}:\n{refreshed.strip()[-400:]}\n{advice}")
        build.run(["apt-get", *own, "download", name[1]])
        shutil.rmtree(lists)
        _unpack(build, package := next(build.folder.glob("*.deb")), install=install)
        package.unlink()

    return _image(cache.ensure("kernel-default", "Debian's kernel", make), _META_PACKAGE)
