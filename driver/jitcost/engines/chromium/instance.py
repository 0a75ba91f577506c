"""One Chromium: the bridge under the wrapper, a private profile, and a tab in a fresh process for each page."""

import time
from contextlib import closing
from pathlib import Path

from jitcost.core.paths import NODE, ROOT
from jitcost.engines import v8
from jitcost.engines.base import Instance, Settings
from jitcost.engines.chromium import renderers, switches
from jitcost.engines.recorders import FromJitdump, Recorder
from jitcost.harness.page import Content, Page
from jitcost.harness.pipe_page import PipePage
from jitcost.harness.programs import environment
from jitcost.harness.web_page import WebPage
from jitcost.host import machine
from jitcost.setup import node_modules, system
from jitcost.study.mitigations import Flagged, catalogue, data
from jitstats.format import State
from specctl import status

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
        self._tree = self.spawn([NODE, ROOT / "driver" / "puppeteer" / "bridge.cjs"], environment(), pipes=True)
        self._bridge = PipePage(self._tree, self.timeout)
        arguments = [
            *data("chromium")["quiet_flags"],
            f"--user-data-dir={self._tree.folder / 'profile'}",
            *["--no-sandbox"] * system.is_root(),
            *self.settings.flags,
            # Last, because V8 drops every flag after one that it does not know.
            f"{switches.JS_FLAGS}=--print-flag-values",
        ]
        arguments = [*switches.merged(arguments), "about:blank"]
        self._pid = self._bridge.call("launch", library=str(library), binary=str(self.binary), args=arguments)

    def open(self, content: Content) -> Page:
        if self._page:
            self._page.close()
        page = self._page = WebPage(self._tree, self.timeout, content)
        self.resources.callback(page.close)
        self._bridge.call("open", url=page.url)
        page.call("ping")
        page.pid = renderers.host_of(page)
        page.add_frames(content.frames)
        return page

    def effective(self) -> dict[str, v8.Value]:
        """V8's flags, as this launch's renderers printed them."""
        printed = v8.printed_values(list(self._bridge.printed))
        self._effective = printed or self._effective or self._flags_from_help()
        return self._effective

    def observe(self, page: Page) -> State:
        given = switches.values(self.settings.flags, switches.JS_FLAGS)
        hosts = {page.pid, *map(renderers.host_of, page.frames)}
        isolated = {1 + len(page.frames): True, 1: False}.get(len(hosts)) if page.frames else None
        thread, browser = status.of_thread(page.pid), status.of_thread(self._pid)
        return v8.state(given, self.effective()) | {
            "site_isolation": isolated,
            "sandbox": status.has_more_filters(thread, browser),
        }

    def _flags_from_help(self) -> dict[str, v8.Value]:
        """An older V8 prints its values only in its help, after which the renderer exits."""
        asking = Settings(flags=[*self.settings.flags, f"{switches.JS_FLAGS}=--help"])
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
