"""A command in a process of its own, forked from one that has done its two seconds of imports."""

import multiprocessing
import os
import subprocess
from multiprocessing import forkserver

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["helpers.preloaded"])
start_server = forkserver.ensure_running


def _command(*arguments):
    from helpers import preloaded  # It changes the process, so only the fork server imports it.

    preloaded.command(*arguments)


class Forked:
    """The part of Popen that tests use. `prelude` is Python code that runs before the command."""

    def __init__(self, words, folder, env, log, prelude):
        self._words = words
        self._output = log.with_name(log.name.replace("stderr", "stdout"))
        streams = (os.devnull, self._output, log)
        self._process = _CONTEXT.Process(
            target=_command, args=(words, folder, env, streams, prelude)
        )
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def communicate(self, timeout):
        self._process.join(timeout)
        if self.returncode is None:
            self._process.kill()
            raise subprocess.TimeoutExpired(self._words, timeout)
        return self._output.read_text(), None
