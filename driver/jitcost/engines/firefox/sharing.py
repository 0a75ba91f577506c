"""One Firefox for all arms that differ only in the prefs of the JIT's mitigations.

A content process reads those prefs once, as it starts. So the browser takes one arm's prefs and
then opens that arm's page in a fresh process, which is verified by itself like any other.
"""

import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from jitcost.core.errors import LaunchFailure
from jitcost.engines import jit_options
from jitcost.engines.base import Instance, Settings
from jitcost.engines.firefox.instance import FirefoxInstance, report_on, state_in
from jitcost.engines.firefox.prefs import OF_THE_ENGINE
from jitcost.engines.recorders import FromMemory, Recorder
from jitcost.harness.page import Content, Page
from jitcost.harness.web_page import WebPage
from jitstats.store.format import State


class SharedBrowser:
    """Holds one Firefox that several arms open their pages in."""

    def __init__(self, instance: FirefoxInstance) -> None:
        self.instance = instance
        #: Whoever holds this has the browser's prefs to itself.
        self.lock = threading.Lock()
        self.used_pids: set[int] = set()
        self._was_started = False
        self._failure: LaunchFailure | OSError | None = None
        self._closing = threading.Lock()

    def start(self) -> None:
        """Starts the browser for the first caller. The others wait, and share its failure."""
        with self.lock:
            if not self._was_started:
                self._was_started = True
                try:
                    self.instance.start()
                except (LaunchFailure, OSError) as failure:
                    self._failure = failure
            if self._failure:
                raise self._failure

    def close(self) -> None:
        with self._closing:
            self.instance.close()


class Slot(Instance):
    """Stands for one arm's place in a shared browser. Closing it closes the browser."""

    catalogue = jit_options.CATALOGUE
    _page: WebPage | None = None

    def __init__(
        self, browser: SharedBrowser, number: int, settings: Settings, switches: Collection[str]
    ) -> None:
        super().__init__(browser.instance.binary, settings, browser.instance.timeout)
        self._browser = browser
        self._number = number
        self._own_prefs = {
            name: value for name, value in settings.prefs.items() if name in switches
        }
        self.resources.callback(browser.close)

    def start(self) -> None:
        self._browser.start()
        self.trees = self._browser.instance.trees

    def open(self, content: Content) -> Page:
        if self._page:
            self._page.close()
        page = WebPage(self.trees[0], self.timeout, content)
        self._page = page
        self.resources.callback(page.close)
        in_chrome = self._browser.instance.in_chrome
        asked = {
            "slot": self._number,
            "url": page.url,
            "isolated": content.isolated,
            "prefs": self._own_prefs,
        }
        with self._browser.lock:
            in_chrome("openInSlot", asked)
            self._report = report_on(page, in_chrome, list(self.settings.prefs), self._number)
            if page.pid in self._browser.used_pids:
                raise LaunchFailure("the page did not get a fresh process")
            self._browser.used_pids.add(page.pid)
        page.add_frames(content.frames)
        return page

    def observe(self, page: Page) -> State:
        return state_in(self._report, list(self.settings.prefs))

    def look_up(self, keys: Sequence[str]) -> State:
        # The arms of one browser all set the same prefs, so any other pref is the same for all.
        with self._browser.lock:
            return self._browser.instance.look_up(keys)

    def recorder(self, page: Page) -> Recorder:
        return FromMemory(page.pid)

    def keep_code(self, page: Page) -> None:
        with self._browser.lock:
            self._browser.instance.in_chrome("keepCode", self._number)

    def last_words(self) -> str:
        return self._browser.instance.last_words()


def _may_share(settings: Settings) -> bool:
    """Tells whether no pref, flag or variable could change which process a page gets."""
    only_of_the_engine = all(name.startswith(OF_THE_ENGINE) for name in settings.prefs)
    return only_of_the_engine and not settings.flags and not settings.env


def launch_together(
    all_settings: Sequence[Settings],
    launch: Callable[[Settings], FirefoxInstance],
    switches: Collection[str],
) -> list[Instance]:
    """Returns an instance for each of those settings. `switches` are the prefs that may differ."""
    browsers: list[tuple[Settings, SharedBrowser]] = []
    instances: list[Instance] = []
    for number, settings in enumerate(all_settings):
        if not _may_share(settings):
            instances.append(launch(settings))
            continue
        # The browser starts with the same prefs whichever arm comes first.
        switched_off = {name: False for name in settings.prefs if name in switches}
        common = replace(settings, prefs={**settings.prefs, **switched_off})
        browser = next((browser for known, browser in browsers if known == common), None)
        if not browser:
            browser = SharedBrowser(launch(common))
            browsers.append((common, browser))
        instances.append(Slot(browser, number, settings, switches))
    return instances
