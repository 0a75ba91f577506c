"""The ARM64 shells under QEMU's user mode. Each is the plain engine, started through a launcher."""

from pathlib import Path

from jitcost.engines.base import BuildRequest, Engine
from jitcost.engines.node import Node
from jitcost.engines.spidermonkey import SpiderMonkey
from jitcost.harness.programs import given_binary
from jitcost.setup import conda, foreign

#: This is the default shell. Its libraries serve other builds too.
_SPIDERMONKEY = "102"
#: Node 12, the last of Debian's whose V8 has the mitigation.
_NODE = ("bullseye", "nodejs")


def _launching(request: BuildRequest, program: Path, root: Path) -> BuildRequest:
    return request._replace(
        version=None, binary=str(foreign.launcher(program, root, install=request.install))
    )


def spidermonkey(request: BuildRequest) -> Engine:
    own = given_binary(request.binary) if request.binary else None
    shell, root = foreign.spidermonkey(request.version or _SPIDERMONKEY, "arm64")
    return SpiderMonkey(_launching(request, own or shell, root))


def node(request: BuildRequest) -> Engine:
    if request.binary:
        program = given_binary(request.binary)
    elif request.version not in (None, "12"):
        program = conda.ensure("nodejs", request.version, "linux-aarch64") / "bin/node"
    else:
        root = foreign.debian_root(*_NODE)
        return Node(_launching(request, root / "usr/bin/node", root))
    return Node(_launching(request, program, foreign.spidermonkey(_SPIDERMONKEY, "arm64")[1]))
