"""Looks for a secret in reports and exports, also where it is escaped, encoded or compressed."""

import base64
import html
import io
import re
import zlib

import pandas as pd

SECRET = "s3cret-Zq81"
#: A plot shortens a long name to its two ends, so either end counts.
_ENDS = ("s3cret", "Zq81")


def _text_of_pdf(content):
    """Returns its strings, which lie in compressed streams with two bytes for a character."""
    streams = re.findall(rb"stream\r?\n(.*?)\r?\nendstream", content, re.S)
    inflated = b"".join(
        zlib.decompressobj().decompress(stream) for stream in streams if stream.startswith(b"x")
    )
    strings = b"".join(re.findall(rb"\(((?:[^()\\]|\\.)*)\)", inflated, re.S))
    return (content + strings.replace(b"\0", b"")).decode("latin-1")


def readable(name, content):
    if name.endswith(".parquet"):
        return pd.read_parquet(io.BytesIO(content)).to_csv()
    if name.endswith(".pdf"):
        return _text_of_pdf(content)
    if name.endswith(".png"):  # Its pixels show the same text as the SVG. This finds metadata.
        return content.decode("latin-1")
    text = content.decode()
    embedded = [
        base64.b64decode(data).decode("latin-1")
        for data in re.findall(r"base64,([\w+/=\s]+)", text)
    ]
    return html.unescape(text).replace("\\", "") + "".join(embedded)


def leaks(files):
    """Returns the names of the files that hold the secret."""
    texts = {name: readable(name, content) for name, content in files.items()}
    return [name for name, text in texts.items() if any(end in text for end in _ENDS)]
