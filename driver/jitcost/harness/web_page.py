"""A page in a browser, and the loopback server that is its own.

Each page has an address and a secret path of its own. The server hands out only that page's files, and so
takes answers from no other launch.
"""

import itertools
import json
import mimetypes
import queue
import re
import secrets
import socket
import socketserver
import threading
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from jitcost.core.paths import PAGE
from jitcost.harness.page import Command, Content, Page, Reply
from specctl.tree import Tree

HOSTS = [f"127.0.0.{last}" for last in range(2, 34)]
_next_host = itertools.cycle(HOSTS)

_BLANK = b'<!doctype html><html><head><meta charset="utf-8"><link rel="icon" href="data:,"></head></html>'
_HARNESS = [PAGE / "harness.js", PAGE / "host-browser.js"]
#: A browser gives up on a request that stays unanswered for minutes.
_IDLE_SECONDS = 60
_MAX_REPLY_BYTES = 16 << 20
_TYPES = mimetypes.MimeTypes()
_TYPES.add_type("application/wasm", ".wasm")


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128
    page: "WebPage"

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser that is killed breaks its connections. The page reports that as its own death."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _name(self) -> str | None:
        secret, _, name = urlsplit(self.path).path.removeprefix("/").partition("/")
        return unquote(name) if secrets.compare_digest(secret.encode(), self.server.page.secret.encode()) else None

    def _respond(self, body: bytes, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind}; charset=utf-8" if kind.startswith("text/") else kind)
        self.send_header("Content-Length", str(len(body)))
        if self.server.page.isolated:
            self.send_header("Cross-Origin-Opener-Policy", "same-origin")
            self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        name = self._name()
        if name is not None and (found := self.server.page.read(name)):
            self._respond(*found)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        size = int(self.headers.get("Content-Length", 0))
        if self._name() != "next" or not 0 < size <= _MAX_REPLY_BYTES:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        command = self.server.page.exchange(json.loads(self.rfile.read(size)))
        self._respond(json.dumps(command).encode(), "application/json")


class WebPage(Page):
    def __init__(self, tree: Tree, timeout: float, content: Content, host: str = "") -> None:
        super().__init__(tree, timeout)
        self.secret, self.isolated = secrets.token_hex(16), content.isolated
        self._root = content.root.resolve() if content.root else None
        self._entry = urlsplit(content.entry).path or "index.html"
        self._scripts: dict[str, Path] = {}
        self._commands: queue.SimpleQueue[Command | None] = queue.SimpleQueue()
        self._children: list[WebPage] = []
        self.host = host or next(_next_host)
        self._server = _Server((self.host, 0), _Handler)
        self._server.page = self
        host, port = self._server.socket.getsockname()
        self.url = f"http://{host}:{port}/{self.secret}/{content.entry or self._entry}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        # serve_forever would poll, and this thread has to sleep while a sample is taken.
        with self._server, suppress(OSError):
            while True:
                self._server.process_request(*self._server.get_request())

    def close(self) -> None:
        with suppress(OSError):
            self._server.socket.shutdown(socket.SHUT_RDWR)
        self._commands.put(None)
        for frame in self._children:
            frame.close()

    def add_frames(self, count: int) -> Sequence[Page]:
        taken = {page.host for page in (self, *self._children)}
        free = [host for host in HOSTS if host not in taken]
        added = [WebPage(self.tree, self.timeout, Content(), host) for host in free[:count]]
        self._children += added
        self.frames += added
        for frame in added:
            self.call("frame", url=frame.url)
        for frame in added:
            frame.call("ping")
        return added

    def address(self, script: Path) -> str:
        name = next((name for name, known in self._scripts.items() if known == script), None)
        name = name or f"jitcost/{len(self._scripts)}-{script.name}"
        self._scripts[name] = script
        return quote(name)

    def deliver(self, command: Command) -> None:
        self._commands.put(command)

    def exchange(self, reply: Reply | None) -> Command | None:
        if reply is not None:
            self.replies.put(reply)
        try:
            return self._commands.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            return None

    def read(self, name: str) -> tuple[bytes, str] | None:
        """The body and type of a file that this page may have."""
        file = self._scripts.get(name) or self._under_root(name)
        body = file.read_bytes() if file else None
        if name == self._entry:
            tags = "".join(f'<script src="/{self.secret}/{self.address(script)}"></script>' for script in _HARNESS)
            page = body or _BLANK
            head = re.search(rb"<head\b[^>]*>|$", page, re.I)
            cut = head.end() if head else 0
            return page[:cut] + tags.encode() + page[cut:], "text/html"
        return None if body is None else (body, _TYPES.guess_type(name)[0] or "application/octet-stream")

    def _under_root(self, name: str) -> Path | None:
        if not self._root or "\0" in name or any(part.startswith(".") for part in name.split("/")):
            return None
        file = (self._root / name).resolve()
        file = (file / "index.html").resolve() if file.is_dir() else file
        return file if file.is_relative_to(self._root) and file.is_file() else None
