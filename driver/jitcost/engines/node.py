"""Node, as V8's shell."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from jitcost.core.fingerprint import Fingerprint
from jitcost.core.paths import NODE, PAGE
from jitcost.engines import jit_options, v8
from jitcost.engines.base import (
    ArmRequest,
    BuildRequest,
    Configuration,
    Engine,
    Instance,
    Probing,
    Settings,
    Switch,
)
from jitcost.engines.recorders import FromJitdump, Recorder
from jitcost.engines.shell import ShellInstance, require_accepted
from jitcost.harness.page import Page
from jitcost.harness.programs import ask, asked_version, given_binary
from jitcost.setup import conda
from jitcost.study.mitigations import Hardening
from jitstats.store.format import State

#: This many calls take a probe of `guards` to Turbofan.
_PROBE_CALLS = 40_000


class NodeFlags:
    """Knows the flags of one build: V8's, and Node's own."""

    def __init__(self, binary: Path, timeout: float) -> None:
        self._binary = binary
        self._timeout = timeout
        self.known = v8.help_values(self._ask("--v8-options"))
        self._of_node = set(re.findall(r"--[a-z][\w-]*", self._ask("--help")))

    def _ask(self, *flags: str, env: Mapping[str, str] | None = None) -> str:
        answer, _ = ask([self._binary, *flags], self._timeout, env)
        return answer

    def is_v8s(self, flag: str) -> bool:
        """Tells whether V8 gets that flag, as it does any that Node does not know."""
        return v8.is_known(flag, self.known) or flag.partition("=")[0] not in self._of_node

    def effective(self, flags: Sequence[str], env: Mapping[str, str]) -> dict[str, v8.Value]:
        """Returns the value of each of V8's flags in a Node that is started with those."""
        if "print-flag-values" not in self.known:
            return v8.help_values(self._ask(*flags, "--v8-options", env=env))
        printed = self._ask(*flags, "--print-flag-values", "-e", "0", env=env)
        return v8.printed_values(printed.splitlines())


class NodeInstance(ShellInstance):
    def __init__(self, binary: Path, settings: Settings, timeout: float, flags: NodeFlags) -> None:
        super().__init__(binary, settings, timeout)
        self._flags = flags
        self._effective: dict[str, v8.Value] = {}

    def command(self) -> Sequence[str | Path]:
        return [self.binary, *self.settings.flags, PAGE / "host-node.cjs"]

    def observe(self, page: Page) -> State:
        # V8 cannot be asked from inside, so a twin is asked, with the flags that the page reports.
        reported = page.call("options")
        if not self._effective:
            self._effective = self._flags.effective(reported, self.settings.env)
        v8_flags = [flag for flag in reported if self._flags.is_v8s(flag)]
        state = v8.state(v8_flags, self._effective)
        return state | jit_options.build(page.call("build")) | self.program(page)

    def look_up(self, keys: Sequence[str]) -> State:
        return v8.look_up(keys, self._effective)

    def recorder(self, page: Page) -> Recorder:
        return FromJitdump(page)


class Node(Engine):
    title = "Node"
    variables = ("NODE_OPTIONS",)
    memory_bytes = 300 << 20
    page_argument = "host-node.cjs"

    def __init__(self, request: BuildRequest) -> None:
        usual: str | Path = NODE
        if request.version:
            usual = conda.ensure("nodejs", request.version) / "bin" / "node"
        binary = given_binary(request.binary or str(usual))
        asking = "`node ${process.versions.node} ${process.execPath}`"
        answer = asked_version(
            [binary, "-p", asking], r"^node (\S+) (.+)$", "Node", request.timeout
        )
        self.version = answer[1]
        program = Path(answer[2])
        self.fingerprint = Fingerprint([program, *program.parent.glob("../lib/libnode.so*")])
        self._flags = NodeFlags(binary, request.timeout)
        self.compiles_asm_js = bool(self._flags.known.get("validate-asm"))
        self.mitigations = v8.mitigations_in(self._flags.known)
        super().__init__(request, NodeInstance(binary, request.plain, request.timeout, self._flags))

    def launch(self, settings: Settings) -> Instance:
        return NodeInstance(self.binary, settings, self.timeout, self._flags)

    def configure(self, asked: ArmRequest) -> Configuration:
        given = asked.flags_only(self.title)
        v8_flags = [flag for flag in given if self._flags.is_v8s(flag)]
        flags, wanted = v8.configure(asked, v8_flags, self._flags.known)
        flags += [flag for flag in given if flag not in v8_flags]
        if given:
            require_accepted(self, flags, "console.log")
        return Configuration(Settings(flags=flags), wanted)

    def switch(self, hardening: Hardening) -> Switch | None:
        return v8.switch(hardening, self._flags.known)

    def capturing(self, settings: Settings) -> Settings:
        return replace(settings, flags=[*settings.flags, "--perf-prof"])

    def probing(self, settings: Settings) -> list[Probing]:
        # Only optimised code has the poison.
        at_once = replace(settings, flags=[*settings.flags, "--no-concurrent-recompilation"])
        return [Probing(at_once, ("Turbofan",), None, _PROBE_CALLS)]

    def describe(self) -> list[str]:
        return [] if self.mitigations else [v8.NO_SWITCH]

    def explain(self, wanted: State, observed: State) -> list[str]:
        return v8.explain(wanted, observed)
