"""The effects of hardening, as they are read from machine code and from /proc/PID/smaps."""

from pathlib import Path

import pytest

from jitcost.arms import hardening

#: Recorded in QEMU, with and without pku: a program's mappings, of which it gave one a key.
RECORDED = Path(__file__).with_name("recorded")


def code_with(*constants):
    return b"".join(b"\x35" + constant.to_bytes(4, "little") for constant in constants)


JS_TERMS = hardening._TERMS_IN_JS
WASM_TERMS = hardening._TERMS_IN_WASM


@pytest.mark.parametrize(
    ("constants", "state"),
    [
        ([*JS_TERMS, *WASM_TERMS], True),
        ([2 * JS_TERMS[1]], True),
        ([*JS_TERMS, sum(JS_TERMS), sum(WASM_TERMS)], False),
        ([*JS_TERMS, sum(JS_TERMS), *WASM_TERMS], "only JavaScript is optimised"),
        ([*JS_TERMS, sum(WASM_TERMS)], "only wasm is optimised"),
        (WASM_TERMS, None),
    ],
)
def test_no_optimizer_means_compiled_code_with_no_folded_sum(constants, state):
    assert hardening.lacks_optimizer(code_with(*constants)) == state
