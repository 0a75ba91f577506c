"""What the fork server holds, so that no command pays for it again: imports, and kernel probes."""

import atexit
import functools
import gc
import importlib
import os
import pkgutil
import sys
import tempfile

import jitcost.cli
from helpers import surveys
from helpers.preludes import run_prelude
from jitcost.cli import app
from jitcost.setup import python_env
from jitstats.render import drawing
from specctl import control, host

_LIBRARIES = ["pyarrow.parquet", "selenium.webdriver.firefox.webdriver"]


def _preload():
    commands = [
        module.name for module in pkgutil.iter_modules(jitcost.cli.__path__, "jitcost.cli.")
    ]
    for name in [*commands, *_LIBRARIES]:
        importlib.import_module(name)
    with drawing.styled():
        axes = drawing.canvas(1)
        axes.set(xlabel="x", ylabel="y")
        drawing.as_pdf(drawing.finish(axes, "plot", "This loads the fonts", ""))
    host.probe = functools.cache(host.probe)
    for feature in control.FEATURES:
        host.probe(feature)
    surveys.share()
    gc.freeze()


def command(words, folder, env, streams, prelude):
    """Turns this forked process into jitcost. `streams` are the files of stdin, stdout, stderr."""
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(python_env.own_environment(env))
    tempfile.tempdir = None
    sys.argv = ["jitcost", *words]
    for descriptor, file in enumerate(streams):
        opened = os.open(file, os.O_RDWR | os.O_CREAT)
        os.dup2(opened, descriptor)
        os.close(opened)
    run_prelude(prelude)
    try:
        app.main()
    finally:
        atexit._run_exitfuncs()  # multiprocessing leaves without them.


_preload()
