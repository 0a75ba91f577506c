"""Says which settings are public. Whatever these lists do not name is private."""

import re

#: Variables that begin like this are switches of SpiderMonkey, Firefox or JavaScriptCore.
ENGINE_VARIABLES = (
    "JIT_OPTION_",
    "JS_GC_",
    "IONFLAGS",
    "IONPERF",
    "MOZ_DISABLE_",
    "MOZ_FORCE_",
    "JSC_",
    "GIGACAGE_",
)
#: The value of this variable is a list of flags.
FLAGS_VARIABLE = "NODE_OPTIONS"

#: The values of these flags name parts of an engine.
_ENGINE_FLAG = re.compile(
    r"--(js-flags|(en|dis)able-(blink-)?features|gc-param|(ion|baseline|wasm|spectre)[-_][\w-]+)"
)
_SWITCH_VALUE = re.compile(
    r"on|off|true|false|yes|no|auto|always|never|-?\d{1,7}(\.\d{1,3})?", re.I
)
_MITIGATION_OPTION = re.compile(
    r"(no_?)?(mitigations|spectre_\w+|spec_\w+|retbleed|k?pti|mds|tsx|tsx_async_abort|tsa"
    r"|mmio_stale_data|l1tf|l1d_flush|reg_file_data_sampling|srbds|gather_data_sampling|vmscape"
    r"|indirect_target_selection|ssbd|smt|kaslr|pcid|invpcid|ibrs|ibpb|ibt|cfi|smap|smep"
    r"|entry_flush|uaccess_flush|rfi_flush|stf_barrier"
    r"|dis_ucode_ldr|clearcpuid|kvm\.nx_huge_pages|kvm_intel\.vmentry_l1d_flush)"
)
#: The ways in which a launch fails, in jitcost's own words. The rest of an error can quote the
#: user's program.
_CAUSE = re.compile(
    r"failed verification"
    r"|is not in force"  # Stored folders can have this wording.
    r'|the page hung: no answer to "\w+" in [\d.]+ s'
    r'|the process (died|exited with code \d+) during "\w+"'
    r'|"\w+" failed'
    r"|exited with \d+"
    r"|was killed \([\w -]+\)"
    r"|changed its own (ssbd|stibp) state"
    r"|--metric matches nothing"
)
#: A value needs this many characters to be told from other text, and more if it is plain words.
_SHORTEST_DISTINCTIVE = 8
_SHORTEST_DISTINCTIVE_WORDS = 20


def is_switch_value(value: str) -> bool:
    return bool(_SWITCH_VALUE.fullmatch(value))


def is_engine_flag(name: str) -> bool:
    return bool(_ENGINE_FLAG.fullmatch(name))


def bears_on_mitigations(boot_option: str) -> bool:
    name = boot_option.partition("=")[0].replace("-", "_")
    return bool(_MITIGATION_OPTION.fullmatch(name))


def cause_of(error: str) -> str | None:
    """Returns the part of a launch's error that jitcost wrote itself, if it has one."""
    known = _CAUSE.search(error.partition("\n")[0])
    return known[0] if known else None


def is_distinctive(value: str) -> bool:
    """Tells whether a value can be replaced wherever it occurs.

    An ordinary word or a number cannot: `higher` and `1` have meanings of their own in results.
    """
    has_a_letter = re.search(r"[^\W\d_]", value)
    if len(value) < _SHORTEST_DISTINCTIVE or not has_a_letter:
        return False
    is_plain_words = re.fullmatch(r"[A-Za-z_ -]+", value)
    return not is_plain_words or len(value) >= _SHORTEST_DISTINCTIVE_WORDS
