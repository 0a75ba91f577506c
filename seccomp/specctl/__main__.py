"""The exec wrapper: `specctl --ssbd prctl -- COMMAND...`."""

import argparse
import os
import sys
from collections.abc import Mapping, Sequence

from specctl import control
from specctl.replace import execute

_DESCRIPTION = "Runs a command in a speculation state. If that state is not in force, nothing runs."
_MODES = """modes:
  keep     as inherited (the default)
  off      the mitigation is off
  prctl    on; the command may turn it off
  force    on for good
  seccomp  a seccomp filter is installed, and the kernel decides: since Linux 5.16 it stays off"""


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
        "--ssbd", choices=control.MODES, default="keep", help="Speculative Store Bypass Disable"
    )
    parser.add_argument(
        "--stibp", choices=control.MODES, default="keep", help="indirect-branch restriction"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help="-- COMMAND [ARGUMENT...]")
    options = parser.parse_args(arguments)
    command = options.command
    if command and command[0] == "--":
        command = command[1:]
    if not command:
        parser.error("give a command after --")
    return execute(command, options.ssbd, options.stibp, environment)


if __name__ == "__main__":
    sys.exit(main())
