"""One study at a time on a machine, whoever runs it.

The lock is a name in Linux's abstract socket namespace. It needs no file that all users can write,
it goes with its holder however that ends, and the kernel tells who holds it.
"""

import errno
import os
import pwd
import resource
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager

from jitcost.core.errors import BadInput
from jitcost.core.events import Listener, Waiting
from specctl import procs

_RETRY_SECONDS = 1.0
_DESCRIPTORS = 512
#: struct ucred: the process, the user and the group.
_PEER = struct.Struct("iII")


def _address() -> str:
    return f"\0{os.environ.get('JITCOST_LOCK', 'jitcost')}"


def _holder() -> str:
    """Names the command, the process and the user that hold the lock."""
    with socket.socket(socket.AF_UNIX) as asking:
        asking.setblocking(False)
        if asking.connect_ex(_address()):
            return "another jitcost"
        peer = asking.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER.size)
    pid, uid, _ = _PEER.unpack(peer)
    try:
        user = pwd.getpwuid(uid).pw_name
    except KeyError:
        user = f"user {uid}"
    command = " ".join(procs.command_line(pid)[2:]) or "jitcost"
    return f'"{command}" (process {pid}, of {user})'


def _take(held: socket.socket) -> bool:
    try:
        held.bind(_address())
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    held.listen(socket.SOMAXCONN)
    return True


def _require_descriptors() -> None:
    """Provides enough file descriptors. A browser without them fails in misleading ways."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= most < _DESCRIPTORS:
        raise BadInput(
            f"only {most} files may be open at a time, but measuring needs {_DESCRIPTORS}. "
            "Raise the limit with: ulimit -n 1024"
        )
    if 0 <= allowed < _DESCRIPTORS:
        resource.setrlimit(resource.RLIMIT_NOFILE, (_DESCRIPTORS, most))


@contextmanager
def machine(wait: bool, tell: Listener) -> Iterator[None]:
    """Holds the machine's lock. If another study has it, this waits or raises BadInput."""
    _require_descriptors()
    with socket.socket(socket.AF_UNIX) as held:
        if not _take(held):
            if not wait:
                raise BadInput(
                    f"{_holder()} is measuring on this machine, and a second command would "
                    "disturb it. Add --wait to start when it has finished."
                )
            tell(Waiting(_holder()))
            while not _take(held):
                time.sleep(_RETRY_SECONDS)
        yield
