"""Runs a wasm loop in Wasmtime, with its Spectre guard as the variable SPECTRE_GUARD says.

guard.py run            prints the speed of the loop
guard.py expect cmov    exits 0 if the loop's machine code guards its load with a cmov
guard.py expect branch  exits 0 if it only checks the load with a branch
"""

import os
import re
import subprocess
import sys
import tempfile
import time

import wasmtime

LOADS = 50_000_000
# Each load gives the address of the next, as in a linked list.
CHASE = """
(module
  (memory 1)
  (func (export "chase") (param $left i32) (result i32) (local $address i32)
    (loop $next
      (local.set $address (i32.load (local.get $address)))
      (br_if $next (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))
    (local.get $address)))
"""


def configured_engine():
    config = wasmtime.Config()
    # With its usual guard pages, Wasmtime needs no bounds check, and so no Spectre guard either.
    config.memory_reservation = 0
    config.memory_guard_size = 0
    config.cranelift_flag_set("enable_heap_access_spectre_mitigation", os.environ["SPECTRE_GUARD"])
    return wasmtime.Engine(config)


def run(engine, module):
    store = wasmtime.Store(engine)
    chase = wasmtime.Instance(store, module, []).exports(store)["chase"]
    began = time.process_time()
    chase(store, LOADS)
    seconds = time.process_time() - began
    print(f"{LOADS / seconds / 1e6:.2f} million loads a second")


def listing(module):
    """Disassembles the wasm function. A serialized module is an ELF file."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(module.serialize())
        file.flush()
        text = subprocess.check_output(["objdump", "-d", file.name], text=True)
    return next(part for part in text.split("\n\n") if "<wasm[0]::function[0]" in part)


def expect(module, wanted):
    code = listing(module)
    if re.search(r"\bcmov", code):
        seen = "cmov"
    elif re.search(r"\bja\b", code):
        seen = "branch"
    else:
        seen = "no bounds check"
    if seen != wanted:
        sys.exit(f"{code}\nwanted: {wanted}; in the code: {seen}")


engine = configured_engine()
module = wasmtime.Module(engine, CHASE)
match sys.argv[1:]:
    case ["run"]:
        run(engine, module)
    case ["expect", wanted]:
        expect(module, wanted)
    case _:
        sys.exit(__doc__)
