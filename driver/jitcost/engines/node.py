"""Node, as V8's shell."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jitcost.engines import v8
from jitcost.engines.base import (
    Configuration,
    Engine,
    Launch,
    Request,
    Settings,
    State,
    Wish,
    ask,
    given_binary,
    not_that_engine,
)
from jitcost.engines.page import Page
from jitcost.engines.recorders import FromJitdump, Recorder
from jitcost.engines.shell import ShellLaunch
from jitcost.errors import BadInput
from jitcost.fingerprint import Fingerprint
from jitcost.paths import NODE, PAGE
from jitcost.setup import conda


class NodeLaunch(ShellLaunch):
    def __init__(self, engine: "Node", settings: Settings) -> None:
        super().__init__(engine, settings)
        self._engine = engine
        self._effective: dict[str, v8.Value] = {}

    def command(self) -> Sequence[str | Path]:
        return [self.binary, *self.settings.flags, PAGE / "host-node.cjs"]

    def observe(self, page: Page) -> State:
        # V8 cannot be asked from inside, so a twin is asked, with the flags that the page's process reports.
        flags = [flag for flag in page.call("options") if self._engine.is_v8_flag(flag)]
        self._effective = self._effective or self._engine.effective(page.result)
        return v8.state(flags, self._effective)

    def recorder(self, page: Page) -> Recorder:
        return FromJitdump(page)


class Node(Engine):
    title = "Node"
    memory_bytes = 300 << 20

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        fetched = conda.ensure("nodejs", request.version) / "bin" / "node" if request.version else NODE
        self.binary = given_binary(request.binary or str(fetched))
        said = ask([self.binary, "-p", "`node ${process.versions.node} ${process.execPath}`"], request.timeout)
        if not (match := re.fullmatch(r"node (\S+) (.+)\n", said[0])):
            raise not_that_engine(self.binary, "Node", said)
        self.version = match[1]
        self.fingerprint = Fingerprint([Path(match[2]), *Path(match[2]).parent.glob("../lib/libnode.so*")])
        self._known = v8.help_values(ask([self.binary, "--v8-options"], request.timeout)[0])
        self._own_options = set(re.findall(r"--[a-z][\w-]*", ask([self.binary, "--help"], request.timeout)[0]))
        self.compiles_asm_js = bool(self._known.get("validate-asm"))
        self.mitigations = v8.mitigations_in(self._known)

    def is_v8_flag(self, flag: str) -> bool:
        return v8.parse(flag, self._known)[0] in self._known or flag.partition("=")[0] not in self._own_options

    def effective(self, flags: Sequence[str]) -> dict[str, v8.Value]:
        if "print-flag-values" not in self._known:
            return v8.help_values(ask([self.binary, *flags, "--v8-options"], self.request.timeout)[0])
        printed, _ = ask([self.binary, *flags, "--print-flag-values", "-e", "0"], self.request.timeout)
        return v8.printed_values(printed.splitlines())

    def launch(self, settings: Settings) -> Launch:
        return NodeLaunch(self, settings)

    def configure(self, wish: Wish) -> Configuration:
        given = wish.flags_only(self.title)
        flags, wanted = v8.configure(wish, [flag for flag in given if self.is_v8_flag(flag)], self._known)
        flags += [flag for flag in given if not self.is_v8_flag(flag)]
        if given and (said := ask([self.binary, *flags, "-p", "'ok'"], 30))[0].split()[-1:] != ["ok"]:
            complaint = said[1].strip().partition("\n")[0]
            raise BadInput(f"Node {self.version} refuses {' '.join(given)}: {complaint}")
        return Configuration(Settings(flags=flags), wanted)

    def capturing(self, settings: Settings) -> Settings:
        return replace(settings, flags=[*settings.flags, "--perf-prof"])

    def default_study(self) -> str:
        return "shell" if self.mitigations else "ssbd"

    def describe(self) -> list[str]:
        return [] if self.mitigations else [v8.NO_SWITCH]

    def explain(self, wanted: State, observed: State) -> list[str]:
        return v8.explain(wanted, observed)

    def lacks(self, mitigation: str) -> str:
        return " ".join([super().lacks(mitigation), *self.describe()])
