"""Finds the services that installing some of Debian's packages would add to this machine."""

import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

#: From these files the init system, cron or the kernel starts a program by itself.
_SERVICE = re.compile(
    r"(?:lib|etc)/systemd/(?:system|user)/\S+\.(?:service|socket|timer|path)$"
    r"|etc/(?:init\.d|cron\.\w+|xdg/autostart)/\S+"
    r"|(?:lib/binfmt\.d|share/binfmts|share/dbus-1/system-services)/\S+",
    re.M,
)
#: No browser or QEMU can be installed without these, and none leaves a process running. The first
#: two are scripts that a boot runs once, and the units are not enabled.
_HARMLESS = (
    "etc/init.d/x11-common",
    "etc/init.d/procps",
    "lib/systemd/user/dconf.service",
    "lib/systemd/system/qemu-vmsr-helper.service",
    "lib/systemd/system/qemu-vmsr-helper.socket",
)


def _output(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout


def _is_installed(package: str) -> bool:
    states = _output("dpkg-query", "--show", "--showformat=${db:Status-Status} ", package)
    return "installed" in states.split()


def in_archives(archives: Iterable[Path]) -> dict[str, str]:
    """Returns a service's file for each package that has one. An upgrade adds none."""
    by_package = {}
    for archive in archives:
        package = archive.name.partition("_")[0]
        files = _output("dpkg-deb", "--info", archive, "md5sums", "conffiles")
        services = [file for file in _SERVICE.findall(files) if file not in _HARMLESS]
        if services and not _is_installed(package):
            by_package[package] = Path(services[0]).name
    return by_package
