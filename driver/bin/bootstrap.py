"""Runs in whichever Python was found: sets up jitcost's own environment, and goes on inside it."""

import sys
from itertools import takewhile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from jitcost.core.errors import exit_on_error
from jitcost.setup import python_env

with exit_on_error():
    own_arguments = takewhile(lambda argument: argument != "--", sys.argv)
    python = python_env.ensure(install="--no-install" not in own_arguments)
    python_env.continue_in(python, ["-m", "jitcost", *sys.argv[1:]])
