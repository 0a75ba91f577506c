"""The ARM64 shells under QEMU's user mode: the plain engines, started through a launcher."""

from pathlib import Path

from jitcost.engines.base import BuildRequest, Engine
from jitcost.engines.node import Node
from jitcost.engines.spidermonkey import SpiderMonkey
from jitcost.harness.programs import given_binary
from jitcost.setup import conda, foreign

#: The version of the default shell. Its libraries serve other builds too.
_SPIDERMONKEY = "102"
#: Node 12 is the last of Debian's whose V8 has the mitigation.
_NODE = "12"
_NODE_SUITE = "bullseye"


def _launching(request: BuildRequest, program: Path, root: Path) -> BuildRequest:
    """Returns the request for a launcher that runs that program with the libraries in `root`."""
    launcher = foreign.launcher(program, root)
    return request._replace(version=None, binary=str(launcher))


def spidermonkey(request: BuildRequest) -> Engine:
    given = given_binary(request.binary) if request.binary else None
    shell, root = foreign.spidermonkey(request.version or _SPIDERMONKEY, "arm64")
    return SpiderMonkey(_launching(request, given or shell, root))


def node(request: BuildRequest) -> Engine:
    if request.binary:
        program = given_binary(request.binary)
    elif request.version not in (None, _NODE):
        program = conda.ensure("nodejs", request.version, "linux-aarch64") / "bin/node"
    else:
        root = foreign.debian_root(_NODE_SUITE, "nodejs")
        return Node(_launching(request, root / "usr/bin/node", root))
    _, root = foreign.spidermonkey(_SPIDERMONKEY, "arm64")
    return Node(_launching(request, program, root))
