"""What the fork server holds, so that no command pays for it again: the imports, and the kernel's answers."""

import ast
import atexit
import functools
import gc
import importlib
import os
import sys
import tempfile

from jitcost.cli import app
from jitcost.setup import python_env
from jitstats.render import drawing
from specctl import control, host

for name in (
    "asm",
    "asm_live",
    "compare",
    "doctor",
    "explain",
    "fleet",
    "guest",
    "report",
    "simulate",
    "costs",
):
    importlib.import_module(f"jitcost.cli.{name}")
for name in ("jitstats.render.exports", "pyarrow.parquet", "selenium.webdriver.firefox.webdriver"):
    importlib.import_module(name)
with drawing.styled():
    drawing.finish(drawing.canvas(1), "which loads the fonts", "")
host.probe = functools.cache(host.probe)
for feature in control.FEATURES:
    host.probe(feature)
gc.freeze()


def run_prelude(prelude):
    """Runs it, unless it assigns to an attribute that is not there, as after a rename."""
    names = {}
    for statement in ast.parse(prelude).body:
        assigned = [node for node in ast.walk(statement) if isinstance(node, ast.Attribute)]
        for target in assigned if isinstance(statement, ast.Assign | ast.If) else ():
            if isinstance(target.ctx, ast.Store):
                eval(ast.unparse(target), names)
        exec(compile(ast.Module([statement], []), "<prelude>", "exec"), names)


def command(words, folder, env, streams, prelude):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(python_env.own_environment(env))
    tempfile.tempdir, sys.argv = None, ["jitcost", *words]
    for descriptor, file in enumerate(streams):
        os.dup2(opened := os.open(file, os.O_RDWR | os.O_CREAT), descriptor)
        os.close(opened)
    run_prelude(prelude)
    try:
        app.main()
    finally:
        atexit._run_exitfuncs()  # multiprocessing leaves without them.
