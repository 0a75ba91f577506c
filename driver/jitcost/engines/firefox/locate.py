"""Finds or fetches a Firefox, and a geckodriver that fits it."""

import os
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path

from jitcost.core.errors import BadInput
from jitcost.engines.base import BuildRequest
from jitcost.engines.local import confinement, launcher_script
from jitcost.harness.programs import ask, asked_version, given_binary
from jitcost.setup import cache, conda, system

#: The oldest Firefox that each geckodriver drives.
_GECKODRIVERS = ((115, "0.37"), (102, "0.33"), (78, "0.30"), (0, "0.26"))
_VERSION = r"^(?:Mozilla|.*Firefox).* (\d+\.\d\S*)$"
_HELP_SECONDS = 30


def _installed() -> Path | None:
    for name in ("firefox", "firefox-esr"):
        path = shutil.which(name)
        if not path:
            continue
        packaging = confinement(Path(path))
        if not packaging:
            return Path(path)
        cache.announce(
            f"not using {path}: it is a {packaging}, which cannot read jitcost's profiles"
        )
    return None


def _chosen(request: BuildRequest) -> Path:
    """Returns the given build, or else the installed one, or else one from conda-forge."""
    if request.binary:
        binary = given_binary(request.binary)
        if packaging := confinement(binary):
            raise BadInput(
                f"{binary} is a {packaging}, whose confinement keeps the browser from reading "
                "jitcost's profiles and hides its processes. "
                "Use --browser firefox@VERSION, which fetches an unconfined build."
            )
        return binary
    installed = None if request.version else _installed()
    return installed or conda.ensure("firefox", request.version) / "bin" / "FirefoxApp" / "firefox"


def _program(launcher: Path) -> Path:
    """Looks past a distribution's script on PATH, which geckodriver may not accept as a Firefox."""
    real = launcher.resolve()
    if (real.parent / "application.ini").exists():
        return real
    esr = shutil.which("firefox-esr")
    if b"exec firefox-esr" in launcher_script(real) and esr:
        return Path(esr).resolve()
    return launcher


def find_firefox(request: BuildRequest) -> tuple[Path, str]:
    """Returns the binary and its version, once it has the libraries that it needs."""
    binary = _program(_chosen(request))
    beside_it = [binary.with_name(name) for name in ("libxul.so", "libmozgtk.so")]
    libraries = [file for file in beside_it if file.exists()]
    if libraries:
        system.require_libraries(libraries, "Firefox", install=request.install)
    version = asked_version([binary, "--version"], _VERSION, "Firefox", request.timeout)[1]
    return binary, version


@dataclass(frozen=True)
class Geckodriver:
    words: list[str]
    #: Before 0.31 it refuses every request unless it was told its port.
    chooses_port: bool

    def command(self) -> list[str]:
        port = 0
        if not self.chooses_port:
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
        return [*self.words, "--port", str(port)]


def find_geckodriver(firefox_version: str) -> Geckodriver:
    major = int(firefox_version.partition(".")[0])
    version = next(version for oldest, version in _GECKODRIVERS if major >= oldest)
    if chosen := os.environ.get("JITCOST_GECKODRIVER"):
        program = given_binary(chosen)
    else:
        program = conda.ensure("geckodriver", version) / "bin" / "geckodriver"
    usage, _ = ask([program, "--help"], _HELP_SECONDS)
    words = [str(program), "--host", "127.0.0.1"]
    # Chrome context, where the JIT's options can be read, needs this wherever it is offered.
    if "--allow-system-access" in usage:
        words.append("--allow-system-access")
    return Geckodriver(words, chooses_port="--allow-hosts" in usage)
