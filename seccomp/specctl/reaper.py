"""The subreaper that stands between jitcost and whatever it starts.

It waits on a socket whose other end only its owner holds. When that closes, because the owner is
done or was killed, it kills every descendant, frozen and orphaned ones too, and removes their
scratch folder.

Its arguments are the socket's descriptor, the folder to make, the modes of SSBD and STIBP with a
comma between them (empty to set none), and the command (none to guard the folder alone).

One starts with every page, so it and the modules that it imports do without the slow parts of the
standard library: dataclasses, pathlib, re and typing.
"""

import os
import signal
import sys
from contextlib import suppress

from specctl import kernel, procs


def _end_descendants() -> None:
    # Orphans come to this process, so it has a child for as long as any descendant lives.
    with suppress(ChildProcessError):
        while True:
            procs.send(procs.descendants(os.getpid()), signal.SIGKILL)
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _remove(folder: str) -> None:
    try:
        os.rmdir(folder)
    except OSError:
        import shutil  # It is slow to import, and a shell leaves its folder empty.

        shutil.rmtree(folder, ignore_errors=True)


def _start_in_state(command: list[str], ssbd: str, stibp: str) -> None:
    """Does the wrapper's work in a fork, which spares each launch the start of a second Python."""
    from specctl.replace import execute  # A reaper that sets no state starts sooner without it.

    if os.fork() == 0:
        code = 1
        try:
            os.setpgid(0, 0)
            code = execute(command, ssbd, stibp, os.environ)
        finally:
            os._exit(code)  # The clean-up is the reaper's own.


def main(lifeline: int, folder: str, modes: str, command: list[str]) -> None:
    kernel.backend().set_child_subreaper(1)
    os.set_inheritable(lifeline, False)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Unlike SIG_IGN, a handler is not inherited through exec.
        signal.signal(number, lambda *_: None)
    os.mkdir(folder, 0o700)
    try:
        os.chdir(folder)
        # The command gets its own group: a browser that signals its group must not hit the reaper.
        if modes:
            _start_in_state(command, *modes.split(","))
        elif command:
            os.posix_spawnp(command[0], command, os.environ, setpgroup=0)
        for descriptor in (0, 1):  # The owner sees the end of these streams when the command ends.
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        os.write(lifeline, b"+")
        os.read(lifeline, 1)
    finally:
        _end_descendants()
        _remove(folder)


if __name__ == "__main__":
    main(lifeline=int(sys.argv[1]), folder=sys.argv[2], modes=sys.argv[3], command=sys.argv[4:])
