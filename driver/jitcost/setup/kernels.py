"""Kernels for guests, from distributions' packages. They are unpacked into the cache, and never installed."""

import re
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from jitcost.core.errors import BadInput
from jitcost.core.fingerprint import Fingerprint
from jitcost.setup import cache, system

_DEB = b"!<arch>\ndebian-binary"
#: How Debian's, Fedora's and Arch's packages begin.
PACKAGE_SIGNS = (_DEB, b"\xed\xab\xee\xdb", b"\x28\xb5\x2f\xfd")
_META_PACKAGE = "linux-image-amd64"
#: Distributions split a kernel into packages whose names begin like this, and go on alike.
_PART = re.compile(
    r"(?:linux|kernel)(?:-(?:image|binary|base|core|modules|extra|unsigned))*-(\d.*)"
)
#: Of the drivers, which are most of a package, a guest needs only these.
_DRIVERS = ("virtio", "block")


def _unpack(build: cache.Build, package: Path, *, install: bool) -> None:
    with package.open("rb") as stream:
        is_deb = stream.read(len(_DEB)) == _DEB
    command = (
        ["dpkg-deb", "--extract", str(package), "."] if is_deb else ["bsdtar", "-xf", str(package)]
    )
    system.require_programs(command[:1], package.name, install=install)
    if (done := build.attempt(command)).returncode:
        raise BadInput(
            f"{package} cannot be unpacked: {done.stdout.strip()[-300:]}\nFetch the package again."
        )
    for folder in list(build.folder.glob("**/modules/*/kernel/drivers/*/")):
        if folder.name not in _DRIVERS and folder.resolve().is_relative_to(build.folder.resolve()):
            shutil.rmtree(folder, ignore_errors=True)


def _images(folder: Path) -> list[Path]:
    return [
        file
        for file in sorted(folder.glob("**/vmlinuz*"))
        if file.is_file() and not file.is_symlink()
    ]


def _unpack_all(build: cache.Build, packages: Sequence[Path], *, install: bool) -> None:
    for package in packages:
        _unpack(build, package, install=install)
    if not _images(build.folder):
        raise BadInput(
            f"{', '.join(each.name for each in packages)} holds no kernel image. If it is a meta-package or only a "
            "part of a kernel, put the packages that it depends on into the same folder."
        )


def parts_of(package: Path, given: Sequence[Path] = ()) -> list[Path]:
    """Returns a package with the other parts of its kernel, which lie beside it or are among those `given`."""
    if not (own := _PART.fullmatch(package.name)):
        return [package]
    found = {
        file.name: file for file in [*package.parent.iterdir(), *given, package] if file.is_file()
    }
    return [
        found[name]
        for name in sorted(found)
        if (other := _PART.fullmatch(name)) and other[1] == own[1]
    ]


def from_packages(packages: Sequence[Path], *, install: bool) -> Path:
    """Returns the image in the packages of one kernel, with its modules where they have them."""
    name, what = (
        f"kernel-{Fingerprint(packages).sha256[:12]}",
        ", ".join(each.name for each in packages),
    )
    return _images(
        cache.ensure(name, what, partial(_unpack_all, packages=packages, install=install))
    )[0]


def default(*, install: bool) -> Path:
    """Returns Debian's, as of the first call. apt gets lists of its own: the system's need root, and may be stale."""
    advice = "Give a kernel image or a distribution's package with --kernel."
    if not shutil.which("apt-get"):
        raise BadInput(f"jitcost can fetch a kernel only through Debian's apt. {advice}")

    def make(build: cache.Build) -> None:
        (lists := build.folder / "apt").mkdir()
        own = [
            "-o",
            f"Dir::State::Lists={lists}",
            "-o",
            f"Dir::Cache={lists}",
            "-o",
            "Acquire::Languages=none",
        ]
        refreshed = build.attempt(["apt-get", *own, "update"]).stdout
        waiting, names = [_META_PACKAGE], list[str]()
        while waiting:
            depends = build.attempt(
                ["apt-cache", *own, "depends", waiting.pop()], {"LC_ALL": "C"}
            ).stdout
            new = [name for name in re.findall(r"Depends: (\S+)", depends) if _PART.fullmatch(name)]
            waiting += [name for name in new if name not in names]
            names = list(dict.fromkeys([*names, *new]))
        if not names:
            raise BadInput(f"apt offers no {_META_PACKAGE}:\n{refreshed.strip()[-400:]}\n{advice}")
        build.run(["apt-get", *own, "download", *names])
        shutil.rmtree(lists)
        _unpack_all(build, packages := sorted(build.folder.glob("*.deb")), install=install)
        for package in packages:
            package.unlink()

    return _images(cache.ensure("kernel-debian", "Debian's kernel", make))[0]
