"""The exec wrapper: `specctl --ssbd prctl -- COMMAND...`."""

import argparse
import os
import sys
from collections.abc import Mapping, Sequence

from specctl import control
from specctl.replace import execute

_DESCRIPTION = (
    "Run a command with SSBD or indirect-branch restriction switched on or off.\n"
    "If the kernel does not apply the requested state, the command is not run."
)
_MODES = """modes:
  keep     leave the mitigation as it is inherited (the default)
  off      switch it off
  prctl    switch it on; the command can switch it off again
  force    switch it on; the command cannot switch it off
  seccomp  install a seccomp filter, and let the kernel decide; by default,
           Linux 5.16 and later leave the mitigation off

example:
  specctl --ssbd prctl -- grep Spec /proc/self/status"""


def main(
    arguments: Sequence[str] | None = None, environment: Mapping[str, str] = os.environ
) -> int:
    parser = argparse.ArgumentParser(
        prog="specctl",
        description=_DESCRIPTION,
        epilog=_MODES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--ssbd",
        choices=control.MODES,
        default="keep",
        help=("the mode of Speculative Store Bypass Disable"),
    )
    parser.add_argument(
        "--stibp",
        choices=control.MODES,
        default="keep",
        help=("the mode of indirect-branch restriction (STIBP and IBPB)"),
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the command to run, after --")
    options = parser.parse_args(arguments)
    command = options.command
    if command and command[0] == "--":
        command = command[1:]
    if not command:
        parser.error("give a command after --")
    return execute(command, options.ssbd, options.stibp, environment)


if __name__ == "__main__":
    sys.exit(main())
