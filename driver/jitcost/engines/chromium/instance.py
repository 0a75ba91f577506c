"""One Chromium: its switches, the bridge under the wrapper, and the renderer of each page."""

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

SWITCHED = catalogue("chromium", Flagged)
JS_FLAGS = "--js-flags"
#: The switches that take a list, and what stands between their items.
_SEPARATORS = {
    JS_FLAGS: " ",
    "--blink-settings": ",",
    "--enable-features": ",",
    "--disable-features": ",",
    "--enable-blink-features": ",",
    "--disable-blink-features": ",",
}
_BRIDGE = ROOT / "driver" / "puppeteer" / "bridge.cjs"
#: A page shows which renderer hosts it by spinning, twice as long at each try.
_FIRST_SPIN = 100_000
_TRIES = 8
#: The host has to have used this much CPU time, and this many times that of any other renderer.
_LEAST_NS = 2_000_000
_MARGIN = 4
_HELP_SECONDS = 15
_HELP_PAUSE_SECONDS = 0.2
_NO_NAMESPACES = (
    "\nThis machine restricts user namespaces, which Chromium's sandbox needs. "
    "Set CHROME_DEVEL_SANDBOX to a setuid chrome-sandbox, "
    "or measure without the sandbox: --flag=--no-sandbox."
)


def values_of_switch(switches: Sequence[str], name: str) -> list[str]:
    """Returns the items of every `name=` switch, each once."""
    items = []
    for switch in switches:
        switch_name, _, value = switch.partition("=")
        if switch_name == name:
            items += value.strip("\"'").replace(",", " ").split()
    return list(dict.fromkeys(items))


def merged_switches(switches: Sequence[str]) -> list[str]:
    """Returns each switch once. One that takes a list gets the items of all its repeats."""
    plain = [switch for switch in switches if switch.partition("=")[0] not in _SEPARATORS]
    merged = list(dict.fromkeys(plain))
    for name, separator in _SEPARATORS.items():
        if items := values_of_switch(switches, name):
            merged.append(f"{name}={separator.join(items)}")
    return merged


def renderers_among(pids: Iterable[int]) -> list[int]:
    return [pid for pid in pids if "--type=renderer" in procs.command_line(pid)]


def _cpu_ns(pids: Iterable[int]) -> dict[int, int]:
    return procs.read_each(lambda pid: procs.thread_cpu_ns(pid, pid), pids)


def host_of(page: Page) -> int:
    """Returns the renderer that runs the page: the one that gets busy when the page spins."""
    for attempt in range(_TRIES):
        before = _cpu_ns(renderers_among(page.tree.pids()))
        if not before:
            raise LaunchFailure("no renderer process was found, so nothing can be verified")
        page.call("spin", count=_FIRST_SPIN * 2**attempt)
        used_ns = {pid: now - before[pid] for pid, now in _cpu_ns(before).items()}
        if not used_ns:
            continue
        busiest = max(used_ns, key=lambda pid: used_ns[pid])
        most_ns = used_ns.pop(busiest)
        runner_up_ns = max(used_ns.values(), default=0)
        if most_ns > _LEAST_NS and most_ns > _MARGIN * runner_up_ns:
            return busiest
    raise LaunchFailure("jitcost could not identify which renderer process runs the page")


def _site_isolation(page: Page) -> bool | None:
    """Tells whether each frame has its own process. Returns None unless all or none have one."""
    if not page.frames:
        return None
    hosts = {page.pid, *map(host_of, page.frames)}
    if len(hosts) == 1:
        return False
    if len(hosts) == 1 + len(page.frames):
        return True
    return None


class ChromiumInstance(Instance):
    _page: WebPage | None = None

    def start(self) -> None:
        library = node_modules.package("puppeteer-core")
        self._effective: dict[str, v8.Value] = {}
        self._tree = self.spawn([NODE, _BRIDGE], environment(), pipes=True)
        self._bridge = PipePage(self._tree, self.timeout)
        profile = self._tree.folder / "profile"
        switches = [*data("chromium")["quiet_flags"], f"--user-data-dir={profile}"]
        if system.is_root():
            switches.append("--no-sandbox")
        switches += self.settings.flags
        # Last, because V8 drops every flag after one that it does not know.
        switches.append(f"{JS_FLAGS}=--print-flag-values")
        arguments = [*merged_switches(switches), "about:blank"]
        self._pid = self._bridge.call(
            "launch", library=str(library), binary=str(self.binary), args=arguments
        )

    def open(self, content: Content) -> Page:
        if self._page:
            self._page.close()
        page = WebPage(self._tree, self.timeout, content)
        self._page = page
        self.resources.callback(page.close)
        self._bridge.call("open", url=page.url)
        page.call("ping")
        page.pid = host_of(page)
        page.add_frames(content.frames)
        return page

    def printed(self) -> list[str]:
        """Returns the lines that the browser has printed."""
        return list(self._bridge.printed)

    def effective(self) -> dict[str, v8.Value]:
        """Returns V8's flags, as this launch's renderers printed them."""
        printed = v8.printed_values(self.printed())
        self._effective = printed or self._effective or self._flags_from_help()
        return self._effective

    def observe(self, page: Page) -> State:
        given = values_of_switch(self.settings.flags, JS_FLAGS)
        site_isolation = _site_isolation(page)
        renderer = status.of_thread(page.pid)
        browser = status.of_thread(self._pid)
        state = v8.state(given, self.effective())
        state["site_isolation"] = site_isolation
        state["sandbox"] = status.has_more_filters(renderer, browser)
        return state

    def look_up(self, keys: Sequence[str]) -> State:
        return v8.look_up(keys, self.effective())

    def _flags_from_help(self) -> dict[str, v8.Value]:
        """Asks a twin of this launch for V8's help.

        An older V8 prints its values only there, after which the renderer exits.
        """
        asking = Settings(flags=[*self.settings.flags, f"{JS_FLAGS}=--help"])
        with closing(ChromiumInstance(self.binary, asking, self.timeout)) as twin:
            twin.start()
            deadline = time.monotonic() + _HELP_SECONDS
            values: dict[str, v8.Value] = {}
            while time.monotonic() < deadline:
                time.sleep(_HELP_PAUSE_SECONDS)
                earlier = values
                values = v8.help_values("\n".join(twin.printed()))
                if values and values == earlier:
                    break
            return values

    def advice(self) -> str:
        is_sandboxed = not (system.is_root() or "--no-sandbox" in self.settings.flags)
        if is_sandboxed and machine.restricts_user_namespaces():
            return _NO_NAMESPACES
        return ""

    def recorder(self, page: Page) -> Recorder:
        return FromJitdump(page)

    def executable(self) -> Path:
        """Returns the browser's program, past any launcher script."""
        return Path(f"/proc/{self._pid}/exe").resolve()
