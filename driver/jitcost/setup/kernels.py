"""Kernels for guests, from distributions' packages, which are unpacked and never installed."""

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
_ADVICE = "Give a kernel image or a distribution's package with --kernel."


def _unpack(build: cache.Build, package: Path, *, install: bool) -> None:
    with package.open("rb") as stream:
        is_deb = stream.read(len(_DEB)) == _DEB
    if is_deb:
        command = ["dpkg-deb", "--extract", str(package), "."]
    else:
        command = ["bsdtar", "-xf", str(package)]
    system.require_programs(command[:1], package.name, install=install)
    done = build.attempt(command)
    if done.returncode:
        raise BadInput(
            f"{package} cannot be unpacked: {done.stdout.strip()[-300:]}\nFetch the package again."
        )
    for folder in list(build.folder.glob("**/modules/*/kernel/drivers/*/")):
        if folder.name not in _DRIVERS and folder.resolve().is_relative_to(build.folder.resolve()):
            shutil.rmtree(folder, ignore_errors=True)


def _images(folder: Path) -> list[Path]:
    files = sorted(folder.glob("**/vmlinuz*"))
    return [file for file in files if file.is_file() and not file.is_symlink()]


def _names(packages: Sequence[Path]) -> str:
    return ", ".join(package.name for package in packages)


def _unpack_all(build: cache.Build, packages: Sequence[Path], *, install: bool) -> None:
    for package in packages:
        _unpack(build, package, install=install)
    if not _images(build.folder):
        raise BadInput(
            f"{_names(packages)} holds no kernel image. If it is a meta-package or only a "
            "part of a kernel, put the packages that it depends on into the same folder."
        )


def _kernel_of(name: str) -> str | None:
    """Returns what the names of one kernel's packages share, if that is the name of one."""
    match = _PART.fullmatch(name)
    return match[1] if match else None


def parts_of(package: Path, given: Sequence[Path] = ()) -> list[Path]:
    """Returns a package with the other parts of its kernel, from beside it or from `given`."""
    kernel = _kernel_of(package.name)
    if not kernel:
        return [package]
    candidates = [*package.parent.iterdir(), *given, package]
    by_name = {file.name: file for file in candidates if file.is_file()}
    return [by_name[name] for name in sorted(by_name) if _kernel_of(name) == kernel]


def from_packages(packages: Sequence[Path], *, install: bool) -> Path:
    """Returns the image in the packages of one kernel, with its modules where they have them."""
    name = f"kernel-{Fingerprint(packages).sha256[:12]}"
    make = partial(_unpack_all, packages=packages, install=install)
    return _images(cache.ensure(name, _names(packages), make))[0]


def _parts_of_meta_package(build: cache.Build, apt_options: Sequence[str]) -> list[str]:
    """Returns the kernel's packages that the meta-package depends on, directly or not."""
    names: list[str] = []
    waiting = [_META_PACKAGE]
    while waiting:
        asking = ["apt-cache", *apt_options, "depends", waiting.pop()]
        answer = build.attempt(asking, {"LC_ALL": "C"}).stdout
        for name in re.findall(r"Depends: (\S+)", answer):
            if _kernel_of(name) and name not in names:
                names.append(name)
                waiting.append(name)
    return names


def default(*, install: bool) -> Path:
    """Returns the image of Debian's kernel, as of the first call."""
    if not shutil.which("apt-get"):
        raise BadInput(f"jitcost can fetch a kernel only through Debian's apt. {_ADVICE}")

    def make(build: cache.Build) -> None:
        # apt gets lists of its own: the system's need root, and may be stale.
        lists = build.folder / "apt"
        lists.mkdir()
        options = ["-o", f"Dir::State::Lists={lists}", "-o", f"Dir::Cache={lists}"]
        options += ["-o", "Acquire::Languages=none"]
        refreshed = build.attempt(["apt-get", *options, "update"]).stdout
        names = _parts_of_meta_package(build, options)
        if not names:
            raise BadInput(f"apt offers no {_META_PACKAGE}:\n{refreshed.strip()[-400:]}\n{_ADVICE}")
        build.run(["apt-get", *options, "download", *names])
        shutil.rmtree(lists)
        packages = sorted(build.folder.glob("*.deb"))
        _unpack_all(build, packages, install=install)
        for package in packages:
            package.unlink()

    return _images(cache.ensure("kernel-debian", "Debian's kernel", make))[0]
