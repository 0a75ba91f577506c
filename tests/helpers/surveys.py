"""One survey of each plain Firefox for all tests and forked commands, since it takes seconds.

Every arm is still launched and verified. A command from `Cli.start`, a build that is named by its
path, and a process without VARIABLE make surveys of their own.
"""

import fcntl
import os
import pickle
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from jitcost.arms.survey import Surveyor
from jitcost.engines.firefox.engine import Firefox
from jitcost.setup import python_env

#: It names the folder of the surveys, which lasts for one run of the tests.
VARIABLE = "SHARED_SURVEYS"
_BROWSERS = {None: "firefox", "157": "firefox@157"}
_own_survey = Surveyor._survey


def _store(browser, file):
    with Surveyor(install=True) as surveyor:
        engine = surveyor.engine(browser)
        engine._template = shutil.move(engine._template, file.with_suffix(".profile"))
        engine.resources = None
        file.write_bytes(pickle.dumps(engine))


def _stored(browser):
    """Returns the engine. A new process surveys it, out of reach of what a test has patched."""
    file = Path(os.environ[VARIABLE], f"{browser}.pickle")
    with file.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not file.exists():
            variables = os.environ | python_env.variables()
            subprocess.run([sys.executable, __file__, browser, file], env=variables, check=True)
    return pickle.loads(file.read_bytes())


def _survey(surveyor, make, version, binary):
    is_plain = make is Firefox and version in _BROWSERS and not binary
    if not is_plain or VARIABLE not in os.environ:
        return _own_survey(surveyor, make, version, binary)
    engine = _stored(_BROWSERS[version])
    engine.timeout = surveyor._timeout
    engine.resources = surveyor.enter_context(ExitStack())
    return engine


def share():
    Surveyor._survey = _survey


if __name__ == "__main__":
    _store(sys.argv[1], Path(sys.argv[2]))
