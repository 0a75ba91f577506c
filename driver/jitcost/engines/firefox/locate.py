"""Finds or fetches a Firefox, and a geckodriver that fits it."""

import os
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path

from jitcost.core.errors import BadInput
from jitcost.engines.base import BuildRequest
from jitcost.engines.local import confinement
from jitcost.harness.programs import ask, asked_version, given_binary
from jitcost.setup import cache, conda, system

#: The oldest Firefox that each geckodriver drives.
_GECKODRIVERS = ((115, "0.37"), (102, "0.33"), (78, "0.30"), (0, "0.26"))


def _installed() -> Path | None:
    for name in ("firefox", "firefox-esr"):
        if found := shutil.which(name):
            if not (packaging := confinement(Path(found))):
                return Path(found)
            cache.announce(
                f"{found} is a {packaging}, which cannot see jitcost's profiles, so it is not used"
            )
    return None


def _program(launcher: Path) -> Path:
    """Distributions put a script on PATH, which geckodriver may not accept as a Firefox."""
    real = launcher.resolve()
    if (real.parent / "application.ini").exists():
        return real
    with real.open("rb") as stream:
        start = stream.read(8192)
    if (
        start.startswith(b"#!")
        and b"exec firefox-esr" in start
        and (esr := shutil.which("firefox-esr"))
    ):
        return Path(esr).resolve()
    return launcher


def find_firefox(request: BuildRequest) -> tuple[Path, str]:
    """The binary and its version."""
    if request.binary:
        binary = given_binary(request.binary)
        if packaging := confinement(binary):
            raise BadInput(
                f"{binary} is a {packaging}: its confinement hides jitcost's profiles and its own processes. "
                "Use --browser firefox@VERSION, which fetches a plain build."
            )
    else:
        installed = None if request.version else _installed()
        binary = (
            installed or conda.ensure("firefox", request.version) / "bin" / "FirefoxApp" / "firefox"
        )
    binary = _program(binary)
    if libraries := [
        file for name in ("libxul.so", "libmozgtk.so") if (file := binary.with_name(name)).exists()
    ]:
        system.require_libraries(libraries, "Firefox", install=request.install)
    named = r"^(?:Mozilla|.*Firefox).* (\d+\.\d\S*)$"
    return binary, asked_version([binary, "--version"], named, "Firefox", request.timeout)[1]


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
    chosen = os.environ.get("JITCOST_GECKODRIVER")
    program = (
        given_binary(chosen)
        if chosen
        else conda.ensure("geckodriver", version) / "bin" / "geckodriver"
    )
    usage, _ = ask([program, "--help"], 30)
    # Chrome context, where the JIT's options can be read, needs this wherever it is offered.
    access = ["--allow-system-access"] if "--allow-system-access" in usage else []
    return Geckodriver([str(program), "--host", "127.0.0.1", *access], "--allow-hosts" in usage)
