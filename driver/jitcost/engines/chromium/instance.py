"""One Chromium: its switches, the bridge under the wrapper, and the renderer that hosts each page."""

import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

from jitcost.core.errors import LaunchFailure
from jitcost.core.paths import NODE, ROOT
from jitcost.engines import v8
from jitcost.engines.base import Instance, Settings
from jitcost.engines.recorders import FromJitdump, Recorder
from jitcost.harness.page import Content, Page, PipePage
from jitcost.harness.programs import environment
from jitcost.harness.web_page import WebPage
from jitcost.host import machine
from jitcost.setup import node_modules, system
from jitcost.study.mitigations import Flagged, catalogue, data
from jitstats.store.format import State
from specctl import procs, status

JS_FLAGS = "--js-flags"
_SEPARATORS = {
    JS_FLAGS: " ",
    "--blink-settings": ",",
    "--enable-features": ",",
    "--disable-features": ",",
    "--enable-blink-features": ",",
    "--disable-blink-features": ",",
}


def values_of_switch(switches: Sequence[str], name: str) -> list[str]:
    """The items of every `name=` switch."""
    lists = [
        switch.partition("=")[2].strip("\"'")
        for switch in switches
        if switch.partition("=")[0] == name
    ]
    return list(dict.fromkeys(item for each in lists for item in each.replace(",", " ").split()))


def merged_switches(switches: Sequence[str]) -> list[str]:
    plain = [switch for switch in switches if switch.partition("=")[0] not in _SEPARATORS]
    lists = {
        name: separator.join(values_of_switch(switches, name))
        for name, separator in _SEPARATORS.items()
    }
    return [*dict.fromkeys(plain), *(f"{name}={items}" for name, items in lists.items() if items)]


_FIRST_SPIN = 100_000
_TRIES = 8
_LEAST_NS = 2_000_000
#: The host has to have used this many times the CPU time of any other renderer.
_MARGIN = 4


def renderers_among(pids: Iterable[int]) -> list[int]:
    return [pid for pid in pids if "--type=renderer" in procs.command_line(pid)]


def _cpu_ns(pids: Iterable[int]) -> dict[int, int]:
    return procs.read_each(lambda pid: procs.thread_cpu_ns(pid, pid), pids)


def host_of(page: Page) -> int:
    for tries in range(_TRIES):
        before = _cpu_ns(renderers_among(page.tree.pids()))
        if not before:
            raise LaunchFailure("no renderer process was found, so nothing can be verified")
        page.call("spin", count=_FIRST_SPIN << tries)
        used = sorted(
            ((now - before[pid], pid) for pid, now in _cpu_ns(before).items()), reverse=True
        )
        if used and used[0][0] > max([_LEAST_NS, *(_MARGIN * other for other, _ in used[1:])]):
            return used[0][1]
    raise LaunchFailure("the renderer that runs the page could not be told from the others")


SWITCHED = catalogue("chromium", Flagged)
_HELP_SECONDS = 15
_NO_NAMESPACES = (
    "\nThis machine restricts user namespaces, which Chromium's sandbox needs. Set CHROME_DEVEL_SANDBOX to a "
    "setuid chrome-sandbox, or measure without the sandbox: --flag=--no-sandbox."
)


class ChromiumInstance(Instance):
    _page: WebPage | None = None

    def start(self) -> None:
        library = node_modules.package("puppeteer-core")
        self._effective: dict[str, v8.Value] = {}
        self._tree = self.spawn(
            [NODE, ROOT / "driver" / "puppeteer" / "bridge.cjs"], environment(), pipes=True
        )
        self._bridge = PipePage(self._tree, self.timeout)
        arguments = [
            *data("chromium")["quiet_flags"],
            f"--user-data-dir={self._tree.folder / 'profile'}",
            *["--no-sandbox"] * system.is_root(),
            *self.settings.flags,
            # Last, because V8 drops every flag after one that it does not know.
            f"{JS_FLAGS}=--print-flag-values",
        ]
        arguments = [*merged_switches(arguments), "about:blank"]
        self._pid = self._bridge.call(
            "launch", library=str(library), binary=str(self.binary), args=arguments
        )

    def open(self, content: Content) -> Page:
        if self._page:
            self._page.close()
        page = self._page = WebPage(self._tree, self.timeout, content)
        self.resources.callback(page.close)
        self._bridge.call("open", url=page.url)
        page.call("ping")
        page.pid = host_of(page)
        page.add_frames(content.frames)
        return page

    def effective(self) -> dict[str, v8.Value]:
        """V8's flags, as this launch's renderers printed them."""
        printed = v8.printed_values(list(self._bridge.printed))
        self._effective = printed or self._effective or self._flags_from_help()
        return self._effective

    def observe(self, page: Page) -> State:
        given = values_of_switch(self.settings.flags, JS_FLAGS)
        hosts = {page.pid, *map(host_of, page.frames)}
        isolated = {1 + len(page.frames): True, 1: False}.get(len(hosts)) if page.frames else None
        thread, browser = status.of_thread(page.pid), status.of_thread(self._pid)
        return v8.state(given, self.effective()) | {
            "site_isolation": isolated,
            "sandbox": status.has_more_filters(thread, browser),
        }

    def look_up(self, keys: Sequence[str]) -> State:
        return v8.look_up(keys, self.effective())

    def _flags_from_help(self) -> dict[str, v8.Value]:
        """An older V8 prints its values only in its help, after which the renderer exits."""
        asking = Settings(flags=[*self.settings.flags, f"{JS_FLAGS}=--help"])
        with closing(ChromiumInstance(self.binary, asking, self.timeout)) as twin:
            twin.start()
            deadline, values = time.monotonic() + _HELP_SECONDS, dict[str, v8.Value]()
            while time.monotonic() < deadline:
                time.sleep(0.2)
                earlier, values = values, v8.help_values("\n".join(list(twin._bridge.printed)))
                if values and values == earlier:
                    break
            return values

    def advice(self) -> str:
        sandboxed = not (system.is_root() or "--no-sandbox" in self.settings.flags)
        return _NO_NAMESPACES * (sandboxed and machine.restricts_user_namespaces())

    def recorder(self, page: Page) -> Recorder:
        return FromJitdump(page)

    def executable(self) -> Path:
        """Past any launcher script."""
        return Path(f"/proc/{self._pid}/exe").resolve()
