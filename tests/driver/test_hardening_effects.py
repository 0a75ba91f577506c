"""The effects of hardening, as they are read from machine code and from /proc/PID/smaps."""

from pathlib import Path

import pytest

from jitcost.arms import hardening

#: The executable memory of a program that asks for a key for half of it. The mappings were
#: recorded on a CPU without pku, and on QEMU's emulation of one with it.
RECORDED = Path(__file__).with_name("recorded")
PLAIN = 0x20000000
KEYED = 0x20002000
UNMAPPED = 0x20004000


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


@pytest.mark.parametrize(
    ("recording", "addresses", "state"),
    [
        ("smaps-with-pku.txt", [KEYED, KEYED + 0x1000], True),
        ("smaps-with-pku.txt", [PLAIN], False),
        ("smaps-with-pku.txt", [PLAIN, KEYED], None),
        ("smaps-with-pku.txt", [KEYED, UNMAPPED], None),
        ("smaps-with-pku.txt", [], None),
        ("smaps-without-pku.txt", [KEYED], None),
    ],
)
def test_protection_keys_are_on_only_if_all_code_has_a_key(recording, addresses, state):
    smaps = (RECORDED / recording).read_text()
    assert hardening.under_protection_keys(smaps, addresses) is state
