import sys

import pytest

from jitcost.core.errors import BadInput
from jitcost.harness.programs import ask

#: It leaves work to a thread, and exits without waiting for that as soon as its stdin ends.
HASTY = """
import os, sys, threading
threading.Thread(target=lambda: print({}, flush=True)).start()
sys.stdin.read()
os._exit(0)
"""


def test_a_command_that_does_not_wait_for_its_own_threads_is_kept_until_they_are_done():
    script = HASTY.format("len([0 for _ in range(3_000_000)])")
    assert ask([sys.executable, "-c", script], 60, until_idle=True)[0] == "3000000\n"


def test_a_command_that_never_rests_gives_no_answer():
    with pytest.raises(BadInput, match="gave no answer"):
        ask([sys.executable, "-c", "while True: pass"], 0.3, until_idle=True)
