import gzip
import io
import lzma
import struct
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.assembler import INDEX, assemble, dump
from jitasm import CaptureError
from jitasm.capture import statistics
from jitasm.capture.analysis import Capture
from jitasm.decode import jitdump
from jitasm.decode.jitdump import Blob
from jitasm.naming.source_lines import Lines, line_at

ONE = Blob("Ion: one", 0x1000, b"\x90\xc3")
BLOBS = st.lists(
    st.builds(
        Blob,
        st.text("abc: *é", max_size=9),
        st.integers(0, 2**63),
        st.binary(max_size=40),
        st.integers(0, 2**60),
    ),
    max_size=5,
)


def read(data):
    with jitdump.Reader(io.BytesIO(data)) as reader:
        return list(reader), reader.problem


def described(data):
    capture = Capture()
    capture.add(io.BytesIO(data))
    return statistics.describe(capture)


@given(BLOBS, st.sampled_from([bytes, gzip.compress, lambda data: lzma.compress(data, preset=0)]))
def test_what_is_written_is_read(blobs, compress):
    assert read(compress(dump(blobs))) == (blobs, None)


@given(BLOBS, st.integers(1, 500))
def test_a_cut_keeps_every_whole_record_and_is_reported(blobs, lost):
    data = dump(blobs)[: max(40, len(dump(blobs)) - lost)]
    found, problem = read(data)
    assert found == blobs[: len(found)]
    assert (problem is None) == (dump(found) == data)
    assert found == blobs or len(dump(blobs[: len(found) + 1])) > len(data)


@pytest.mark.parametrize(
    ("rest", "problem"),
    [
        (struct.pack("<IIQ", 0, 200, 0) + bytes(44), "claims 200 bytes and has 60"),
        (struct.pack("<IIQ", 0, 0, 0) * 9, "claims 0 bytes"),
        (struct.pack("<IIQ", 0, 2**32 - 1, 0), "16 MiB"),
        (struct.pack("<IIQIIQQQQ", 0, 58, 0, 0, 0, 0, 0, 2**40, 0) + b"a\0", "does not fit"),
    ],
)
def test_no_size_is_trusted(rest, problem):
    blobs, found = read(dump([ONE]) + rest)
    assert blobs == [ONE]
    assert problem in found


def test_other_kinds_of_record_are_passed_over():
    other = struct.pack("<IIQ", 2, 20, 0) + b"info"
    assert read(dump([]) + other + dump([ONE])[40:]) == ([ONE], None)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"7f1200 40 LazyCompile:*f a.js:1\n", "perf map"),
        (dump([])[:20], "header is truncated"),
        (dump([])[:12] + struct.pack("<I", 243) + dump([])[16:], "RISC-V"),
        (b"JiTD" + bytes(36), "big-endian"),
        (b"\x7fELF" + bytes(60), "not a jitdump"),
        (gzip.compress(dump([]), mtime=0)[:12], "cannot be read"),
    ],
)
def test_what_is_no_jitdump_is_named(data, message):
    with pytest.raises(CaptureError, match=message):
        read(data)


def test_decompressed_input_has_a_limit(monkeypatch):
    monkeypatch.setattr(jitdump, "MAX_INPUT_BYTES", 10_000)
    with pytest.raises(CaptureError, match="limit"):
        read(gzip.compress(dump([ONE] * 1000)))


def test_a_cut_compressed_file_keeps_its_beginning():
    blobs = [Blob("Ion", number, number.to_bytes(4, "little") * 9) for number in range(2000)]
    found, problem = read(gzip.compress(dump(blobs))[:-200])
    assert 1000 < len(found) < 2000
    assert "cannot be read past" in problem


@pytest.mark.parametrize(
    ("name", "verdict"), [("Builtin:x", "unknown"), ("Trampoline", "unknown"), ("JS:*f", ["index"])]
)
def test_without_javascript_the_verdict_is_unknown(name, verdict):
    assert described(dump([Blob(name, 0, assemble(INDEX))]))["mitigations"] == verdict


@given(st.dictionaries(st.integers(0, 110), st.integers(0, 255), max_size=6))
def test_a_damaged_file_is_read_or_refused(changes):
    data = bytearray(dump([Blob("Ion: f", 0x7F0000000000, assemble(INDEX))] * 2))
    for place, value in changes.items():
        data[place] = value
    with suppress(CaptureError):
        found = described(bytes(data))
        assert sum(found["classes"].values()) == found["cmov"] <= found["instructions"]


@pytest.mark.parametrize(("file", "lines"), [(b"a.js", [None, 3, 3, 9]), (b"\x01\x02", [None] * 4)])
def test_a_debug_record_gives_each_instruction_of_the_next_code_its_line(file, lines):
    entries = [
        struct.pack("<Qii", 0x1000 + at, line, 1) + name + b"\0"
        for at, line, name in [(1, 3, file), (3, 9, b"\xff")]
    ]
    body = struct.pack("<QQ", 0x1000, 2) + b"".join(entries)
    content = dump([Blob("Ion: f (a.js:1:1)", 0x1000, bytes(4))] * 2)
    content = content[:40] + struct.pack("<IIQ", 2, 16 + len(body), 0) + body + content[40:]
    with jitdump.Reader(io.BytesIO(content)) as reader:
        first, second = (Lines(reader, blob).entries() for blob in reader)
    assert [(found := line_at(first, offset)) and found.line for offset in range(4)] == lines
    assert {each.file for each in first} <= {"a.js"}
    assert not second
