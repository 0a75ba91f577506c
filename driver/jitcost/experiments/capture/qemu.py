"""Builds the QEMU plugin in driver/counter/, and opens pages of an ARM64 shell with it."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from jitasm.decode.jitdump import ARM64
from jitasm.live.memory import mappings
from jitcost.arms.session import Session
from jitcost.core.errors import BadInput, LaunchFailure
from jitcost.engines.base import Engine
from jitcost.engines.spidermonkey import SpiderMonkey
from jitcost.experiments.capture.tool import SOURCES, Tool, require_one_thread, sources_digest
from jitcost.harness.page import Content
from jitcost.setup import cache, system

#: QEMU brings Debian 12's C library, which lacks the functions that a newer standard would call.
_FLAGS = "-std=gnu11 -O2 -shared -fPIC -U_FORTIFY_SOURCE"
_PLUGIN = "plugin.so"


def require_possible(engine: Engine, content: Content) -> None:
    """Raises BadInput unless this emulated engine's instructions can be counted."""
    if not isinstance(engine, SpiderMonkey) or engine.shipped["emulated"] != ARM64:
        raise BadInput(
            f"jitcost cannot count the instructions of this {engine.title} under an emulator. "
            "Use --browser spidermonkey-arm64."
        )
    require_one_thread(content)


def built(install: bool) -> Path:
    """Returns the plugin, and compiles it if the cache has none."""

    def make(build: cache.Build) -> None:
        system.require_programs(["cc"], "counting instructions", install=install)
        sources = [SOURCES / "plugin.c", SOURCES / "plugin_turns.c"]
        build.run(["cc", *_FLAGS.split(), "-o", _PLUGIN, *sources])

    folder = cache.ensure(f"plugin-{sources_digest()}", "the instruction counter for ARM64", make)
    return folder / _PLUGIN


def variables(plugin: Path, stream: Path) -> dict[str, str]:
    """Returns the environment in which QEMU loads the plugin."""
    options = [f"file={plugin}", f"stream={stream}"]
    # QEMU reads two commas as one that belongs to a value.
    return {"QEMU_PLUGIN": ",".join(option.replace(",", ",,") for option in options)}


class Qemu(Tool):
    """Has the emulator that runs an ARM64 shell report what that shell executes."""

    method = "qemu"
    slowdown = 80
    can_run_natively = False

    def __init__(self, plugin: Path, resources: ExitStack) -> None:
        super().__init__(resources)
        self._plugin = plugin.resolve()

    def _open_page(self, session: Session, content: Content, task: str, pipe: Path) -> None:
        instance = session.instance
        settings = instance.settings
        instance.settings = replace(settings, env={**settings.env, **variables(self._plugin, pipe)})
        try:
            session.open(content, f"{task}, under QEMU")
        finally:
            instance.settings = settings
        if not any(mapping.file == str(self._plugin) for mapping in mappings(session.page.pid)):
            raise LaunchFailure(
                "its emulator did not load the plugin that counts instructions. "
                "Use --browser spidermonkey-arm64, which sets up a QEMU that does."
            )
