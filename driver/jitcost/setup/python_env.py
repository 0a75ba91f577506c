"""jitcost's own Python environment: pinned requirements, installed by uv."""

import importlib.util
import json
import marshal
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from jitcost.core.paths import ROOT, SOURCES
from jitcost.setup import cache, system

UV = "uv==0.13.15"
# It has no wheel. Where it cannot be compiled, specctl makes the same calls through ctypes.
OPTIONAL = "python-prctl==1.8.1"
#: Bytecode is written only where there is room for this much of it.
_BYTECODE_BYTES = 100 << 20
_BYTECODE_HEADER_BYTES = 16
#: This variable holds the user's values of those that jitcost has replaced.
_REPLACED = "JITCOST_REPLACED"


def _program(prefix: Path, name: str) -> Path:
    if os.name == "nt":
        return prefix / "Scripts" / f"{name}.exe"
    return prefix / "bin" / name


def _uv(install: bool) -> str:
    if on_path := shutil.which("uv"):
        return on_path

    def make(build: cache.Build) -> None:
        python: str | Path = sys.executable
        if not importlib.util.find_spec("pip"):
            if build.attempt([python, "-m", "venv", "pip"]).returncode == 0:
                python = _program(build.folder / "pip", "python")
            else:
                system.require(["pip"], "Python", install=install)
        pip: list[str | Path] = [python, "-m", "pip"]
        build.run([*pip, "install", "--no-cache-dir", "--target", ".", UV], {"PIP_USER": "0"})

    folder = cache.ensure(UV.replace("==", "-"), "uv", make)
    return str(next(path for path in folder.glob("*/uv*") if path.stem == "uv" and path.is_file()))


def _uv_settings() -> dict[str, str]:
    """Returns the variables for uv. It does not read pip's settings, so pip's mirror is added."""
    settings = {"UV_CACHE_DIR": str(cache.root() / "downloads" / "uv"), "UV_NO_PROGRESS": "1"}
    index = os.environ.get("PIP_INDEX_URL")
    if not index:
        asking = [sys.executable, "-m", "pip", "config", "get", "global.index-url"]
        index = subprocess.run(asking, capture_output=True, text=True).stdout
    uv_has_index = "UV_DEFAULT_INDEX" in os.environ or "UV_INDEX_URL" in os.environ
    if index.strip() and not uv_has_index:
        settings["UV_DEFAULT_INDEX"] = index.strip()
    return settings


def uv(*, install: bool) -> tuple[str, dict[str, str]]:
    """Returns the program uv, and the variables to run it with."""
    return _uv(install), _uv_settings()


def ensure(*extras: str, install: bool) -> Path:
    """Returns the interpreter of an environment with requirements/run.txt and those `extras`."""
    files = [ROOT / "requirements" / f"{name}.txt" for name in ("run", *extras)]
    pins = "".join(file.read_text("utf-8") for file in files)

    def make(build: cache.Build) -> None:
        program, settings = uv(install=install)
        (build.folder / "pins.txt").write_text(pins, encoding="utf-8")
        build.run([program, "venv", "--no-project", "--python", sys.executable, "env"], settings)
        add = [program, "pip", "install", "--python", "env"]
        build.run([*add, "-r", "pins.txt"], settings)
        if sys.platform == "linux":
            build.attempt([*add, OPTIONAL], settings)

    name = f"python-{cache.digest(pins, OPTIONAL, os.path.realpath(sys.executable), sys.version)}"
    return _program(cache.ensure(name, "the Python environment", make) / "env", "python")


def _has_room() -> bool:
    """Tells whether bytecode can be written whole.

    Python before 3.12.8 keeps bytecode that it wrote only in part, and then fails at every start.
    """
    if sys.platform != "win32":
        import resource

        if 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[0] < _BYTECODE_BYTES:
            return False
    return not cache.root().exists() or shutil.disk_usage(cache.root()).free > _BYTECODE_BYTES


def _remove_cut_bytecode() -> None:
    """Removes what a full disk has cut short since the last start, to have it compiled again."""
    folder = cache.root() / "bytecode"
    tag = sys.implementation.cache_tag
    stamp = folder / f"{tag}.checked"
    with suppress(OSError):  # The cache may be new, or read-only.
        checked = stamp.stat().st_mtime if stamp.exists() else 0
        for file in folder.rglob(f"*.{tag}.pyc"):
            if file.stat().st_mtime < checked:
                continue
            try:
                marshal.loads(file.read_bytes()[_BYTECODE_HEADER_BYTES:])
            except (EOFError, ValueError):
                file.unlink()
        stamp.touch()


def variables() -> dict[str, str]:
    """Returns the variables under which Python finds jitcost, and writes nothing beside it."""
    return {
        "PYTHONPATH": os.pathsep.join(map(str, SOURCES)),
        "PYTHONPYCACHEPREFIX": str(cache.root() / "bytecode"),
        # Without bytecode, every start compiles pandas again.
        "PYTHONDONTWRITEBYTECODE": "" if _has_room() else "1",
        "PYTHONSAFEPATH": "1",
        "PYTHONUTF8": "1",
        "MPLCONFIGDIR": str(cache.root() / "matplotlib"),
        "OPENBLAS_NUM_THREADS": "1",
    }


def own_environment(users: Mapping[str, str]) -> dict[str, str]:
    """Returns the user's environment with `variables`, and a note of what they replace."""
    added = variables()
    replaced = {name: users.get(name) for name in added}
    return {**users, **added, _REPLACED: json.dumps(replaced)}


def continue_in(python: Path, arguments: Sequence[str]) -> NoReturn:
    """Replaces this process with that interpreter, in jitcost's own environment."""
    _remove_cut_bytecode()
    environment = own_environment(os.environ)
    if os.name == "nt":
        sys.exit(subprocess.run([python, *arguments], env=environment).returncode)
    os.execve(python, [str(python), *arguments], environment)


def users_environment() -> dict[str, str]:
    """Returns the environment as it was before `continue_in`, for the user's own commands."""
    restored: dict[str, str | None] = dict(os.environ)
    replaced = restored.pop(_REPLACED, None) or "{}"
    restored.update(json.loads(replaced))
    return {name: value for name, value in restored.items() if value is not None}
