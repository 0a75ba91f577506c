"""Runs a command in this process, where the fake engine is, and returns what a user would see."""

import os
import sys
from types import SimpleNamespace

from helpers.blank_figures import leave_blank
from jitcost.cli.app import main
from jitcost.core import interrupts


def command_in(folder, monkeypatch, capsys):
    """Returns a function that runs jitcost in that folder, and gives its code, out and err."""
    monkeypatch.chdir(folder)
    monkeypatch.setenv("JITCOST_LOCK", f"test{os.getpid()}")
    monkeypatch.setattr(interrupts, "install", lambda: None)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["jitcost", *map(str, words)])
        code = 0
        try:
            with monkeypatch.context() as patches:
                leave_blank(words, patches.setattr)
                main()
        except SystemExit as ending:
            code = ending.code
        printed = capsys.readouterr()
        return SimpleNamespace(code=code, out=printed.out, err=printed.err)

    return run
