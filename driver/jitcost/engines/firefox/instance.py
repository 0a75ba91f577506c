"""One Firefox: geckodriver under the wrapper, a private profile, and a tab for each page."""

import re
import shutil
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from selenium.common.exceptions import WebDriverException
from urllib3.exceptions import HTTPError

from jitcost.core.errors import LaunchFailure, require_scratch_space
from jitcost.core.paths import PAGE
from jitcost.engines import jit_options
from jitcost.engines.base import Instance, Settings
from jitcost.engines.firefox.locate import Geckodriver
from jitcost.engines.firefox.prefs import KEY
from jitcost.engines.recorders import FromMemory, Recorder
from jitcost.harness.page import Content, Page
from jitcost.harness.programs import environment
from jitcost.harness.web_page import WebPage
from jitcost.host import machine
from jitcost.study.mitigations import data
from jitcost.study.model import PrefValue
from jitstats.store.format import State
from specctl import procs

_RUN_OPERATION = """
const [name, argument, done] = arguments;
(async () => operations[name](argument))()
  .then((result) => done({ result }), (e) => done({ error: `${e}` }));
"""
_SCRIPT = (PAGE / "firefox-chrome.js").read_text(encoding="utf-8") + _RUN_OPERATION
_LISTENING = re.compile(r"Listening on (127\.0\.0\.1:\d+)\n")
_PAUSE_SECONDS = 0.02


@contextmanager
def _driving(doing: str) -> Iterator[None]:
    """Turns a failure of Selenium inside into a LaunchFailure."""
    try:
        yield
    except (WebDriverException, HTTPError, OSError) as error:
        require_scratch_space()
        said = error.msg if isinstance(error, WebDriverException) else str(error)
        reason = said.splitlines()[0] if said else "no reason"
        raise LaunchFailure(f"Firefox failed {doing}: {reason}") from None


def report_on(
    page: WebPage, in_chrome: Callable[[str, object], Any], prefs: Sequence[str], slot: int | None
) -> Any:
    """Returns what the browser and the page's own process say of that page, once it has loaded."""
    page.call("ping")
    question = {"prefs": prefs, "parameters": jit_options.PARAMETERS, "slot": slot}
    report = in_chrome("observe", question)
    if not report["url"].startswith(page.origin):
        raise LaunchFailure(f"the browser shows {report['url']} instead of the workload")
    page.pid = report["pid"]
    return report


def state_in(report: Any, prefs: Sequence[str]) -> State:
    """Returns the state that a report from `report_on` shows."""
    state = jit_options.state(report["options"]) | jit_options.collector(report["collector"])
    state |= {KEY + name: value for name, value in zip(prefs, report["prefs"], strict=True)}
    state |= jit_options.build(report["build"])
    state["process_type"] = report["remoteType"].partition("=")[0]
    return state


class FirefoxInstance(Instance):
    catalogue = jit_options.CATALOGUE
    _page: WebPage | None = None

    def __init__(
        self,
        binary: Path,
        settings: Settings,
        timeout: float,
        driver: Geckodriver,
        template: Path | None,
    ) -> None:
        super().__init__(binary, settings, timeout)
        self._geckodriver = driver
        self._template = template

    def _dead_proxy(self) -> dict[str, PrefValue]:
        """Returns prefs that send all but loopback to a port that is held and never listens."""
        held = self.resources.enter_context(socket.socket())
        held.bind(("127.0.0.1", 0))
        _, port = held.getsockname()
        return {
            "network.proxy.type": 1,
            "network.proxy.no_proxies_on": "127.0.0.0/8",
            "network.proxy.http": "127.0.0.1",
            "network.proxy.http_port": port,
            "network.proxy.ssl": "127.0.0.1",
            "network.proxy.ssl_port": port,
        }

    def _driver_address(self) -> str:
        deadline = time.monotonic() + self.timeout
        while True:
            if listening := _LISTENING.search(self._tree.output()):
                return f"http://{listening[1]}"
            if time.monotonic() > deadline or not any(map(procs.alive, self._tree.pids())):
                raise LaunchFailure("geckodriver did not start")
            time.sleep(_PAUSE_SECONDS)

    def start(self) -> None:
        # These take a fifth of a second, which would delay a study of another engine.
        from selenium.webdriver.common.proxy import Proxy, ProxyType
        from selenium.webdriver.firefox.options import Options
        from selenium.webdriver.firefox.remote_connection import FirefoxRemoteConnection
        from selenium.webdriver.remote.client_config import ClientConfig
        from selenium.webdriver.remote.webdriver import WebDriver

        variables = environment(
            MOZ_HEADLESS="1", MOZ_REMOTE_SETTINGS_DEVTOOLS="1", MOZ_CRASHREPORTER_DISABLE="1"
        )
        if machine.restricts_user_namespaces():  # An older Firefox finds that out only by crashing.
            variables.setdefault("MOZ_ASSUME_USER_NS", "0")
        self._tree = self.spawn(self._geckodriver.command(), variables)
        self.profile = self._tree.folder / "profile"
        options = Options()
        options.binary_location = str(self.binary)
        # Selenium's own defaults would open a remote-debugging port and change prefs.
        options.preferences.clear()
        options.capabilities.pop("moz:debuggerAddress", None)
        for argument in ("-profile", str(self.profile), *self.settings.flags):
            options.add_argument(argument)
        prefs = {**data("firefox")["quiet"], **self._dead_proxy(), **self.settings.prefs}
        for name, value in prefs.items():
            options.set_preference(name, value)
        options.timeouts = {"script": int(self.timeout * 1000)}
        with _driving("to start"):
            self.profile.mkdir()
            if self._template:
                shutil.copytree(self._template, self.profile, dirs_exist_ok=True)
            address = self._driver_address()
            config = ClientConfig(
                address,
                proxy=Proxy({"proxyType": ProxyType.DIRECT}),
                timeout=int(self.timeout) + 1,
                init_args_for_pool_manager={"init_args_for_pool_manager": {"retries": False}},
            )
            connection = FirefoxRemoteConnection(address, client_config=config)
            self.resources.callback(connection.close)
            self._driver = WebDriver(connection, options=options)
            self._driver.execute("SET_CONTEXT", {"context": "chrome"})

    def in_chrome(self, operation: str, argument: object = None) -> Any:
        """Runs an operation of driver/page/firefox-chrome.js with the browser's privileges."""
        with _driving(f'during "{operation}"'):
            answer = self._driver.execute_async_script(_SCRIPT, operation, argument)
        if not answer:  # When the browser dies, the answer is None and not an error.
            answer = {"error": "it died"}
        if "error" in answer:
            raise LaunchFailure(f'Firefox failed during "{operation}": {answer["error"]}')
        return answer.get("result")

    def open(self, content: Content) -> Page:
        if self._page:
            self._page.close()
        page = WebPage(self._tree, self.timeout, content)
        self._page = page
        self.resources.callback(page.close)
        self.in_chrome("open", page.url)
        self._report = report_on(page, self.in_chrome, list(self.settings.prefs), None)
        page.add_frames(content.frames)
        return page

    def observe(self, page: Page) -> State:
        return state_in(self._report, list(self.settings.prefs))

    def look_up(self, keys: Sequence[str]) -> State:
        names = [key.removeprefix(KEY) for key in keys if key.startswith(KEY)]
        values = self.in_chrome("prefs", names) if names else []
        return {KEY + name: value for name, value in zip(names, values, strict=True)}

    def recorder(self, page: Page) -> Recorder:
        return FromMemory(page.pid)

    def keep_code(self, page: Page) -> None:
        self.in_chrome("keepCode")

    def offer_zones(self, page: Page) -> None:
        self.in_chrome("offerZones")

    def executable(self) -> Path:
        """Returns the browser's program, past any launcher script."""
        return Path(f"/proc/{self._report['parent']}/exe").resolve()

    def quit(self) -> None:
        """Lets the browser end in order, so that its profile is complete."""
        with _driving("to quit"):
            self._driver.quit()
