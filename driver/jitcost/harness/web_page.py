"""A page in a browser, and the loopback server that is its own.

Each page has an address and a secret path of its own. The server hands out only that page's files, and so
takes answers from no other launch. A page of the workload's own stands at its natural path, and shows the secret in a
cookie.
"""

import itertools
import json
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
from urllib.parse import quote, urlsplit

from jitcost.core.paths import PAGE
from jitcost.harness.page import Command, Content, Page, Reply
from jitcost.harness.sites import HttpRequest, HttpResponse, is_loopback, name_in, of_file
from specctl.tree import Tree

HOSTS = [f"127.0.0.{last}" for last in range(2, 34)]
_next_host = itertools.cycle(HOSTS)

_BLANK = b'<!doctype html><html><head><meta charset="utf-8"><link rel="icon" href="data:,"></head></html>'
_HARNESS = [PAGE / "harness.js", PAGE / "host-browser.js"]
#: A browser gives up on a request that stays unanswered for minutes.
_IDLE_SECONDS = 60
_MAX_BODY_BYTES = 16 << 20
_ISOLATION = {
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-embedder-policy": "require-corp",
}
#: The harness goes after the last of these that a page begins with, on the same line, so that no line moves.
_OPENING = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s*(?:<!--.*?-->|<!doctype[^>]*>|<html\b[^>]*>|<head\b[^>]*>))*",
    re.I | re.S,
)
#: A policy would keep the harness from finding run().
_POLICY = re.compile(rb"(?<=http-equiv=[\"'])Content-Security-Policy", re.I)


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

    def _answer(self) -> HttpResponse:
        page, size = self.server.page, int(self.headers.get("Content-Length", 0))
        first, _, rest = self.path.removeprefix("/").partition("/")
        in_path = secrets.compare_digest(first.encode(), page.secret.encode())
        if (
            not (in_path or f"jitcost={page.secret}" in self.headers.get("Cookie", ""))
            or size > _MAX_BODY_BYTES
        ):
            self.close_connection = True
            page.refuse(self.path)
            return HttpResponse(HTTPStatus.NOT_FOUND)
        request = HttpRequest(
            f"/{rest}" if in_path else self.path,
            self.command,
            dict(self.headers),
            self.rfile.read(size),
        )
        return page.answer(request, in_path)

    def do_GET(self) -> None:
        status, body, headers = self._answer()
        self.send_response(status)
        for name, value in {
            **headers,
            "content-length": str(len(body)),
            **self.server.page.headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_GET


class WebPage(Page):
    def __init__(self, tree: Tree, timeout: float, content: Content, host: str = "") -> None:
        super().__init__(tree, timeout)
        self.content, self.secret = content, secrets.token_hex(16)
        self.headers = _ISOLATION if content.isolated else {}
        self._scripts: dict[str, Path] = {}
        self._commands: queue.SimpleQueue[Command | None] = queue.SimpleQueue()
        self._children: list[WebPage] = []
        self.host = host or next(_next_host)
        self._server = _Server((self.host, 0), _Handler)
        self._server.page = self
        host, port = self._server.socket.getsockname()
        self.origin = f"http://{host}:{port}/"
        self.url = f"{self.origin}{self.secret}/"
        self._entered = False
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

    def _scripts_to_load(self) -> Sequence[Path]:
        """The watchers came with the harness."""
        return self.content.scripts

    def deliver(self, command: Command) -> None:
        self._commands.put(command)

    def _why_blocked(self, address: str) -> str:
        """Returns what keeps a file on another server from the page, to follow a message."""
        if address.startswith(self.origin) or not re.match("https?://", address):
            return ""
        advice = "Save a copy beside the page, and load that"
        if not is_loopback(urlsplit(address).hostname or ""):
            return f": only loopback can be reached. {advice}"
        if self.content.isolated:
            header = "Cross-Origin-Embedder-Policy: require-corp"
            return f': jitcost isolates the page with "{header}", which blocks files from other servers. {advice}'
        return ""

    def _exchange(self, reply: Reply | None) -> Command | None:
        if reply is not None:
            if self.content.site and (
                missing := re.search(r"cannot load (\S+)", reply.get("error", ""))
            ):
                reply["error"] += self.content.site.mention(
                    urlsplit(missing[1]).path
                ) + self._why_blocked(missing[1])
            self.replies.put(reply)
        try:
            return self._commands.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            return None

    def _with_harness(self, page: bytes) -> bytes:
        scripts = [*_HARNESS, *self.content.watchers]
        tags = "".join(
            f'<script src="/{self.secret}/{self.address(script)}"></script>' for script in scripts
        )
        cut = opening.end() if (opening := _OPENING.match(page)) else 0
        return page[:cut] + tags.encode() + _POLICY.sub(b"none", page[cut:])

    def _own(self, request: HttpRequest) -> HttpResponse | None:
        """What stands under the secret path alone."""
        if request.name == "next" and request.body:
            command = self._exchange(json.loads(request.body))
            return HttpResponse(
                HTTPStatus.OK, json.dumps(command).encode(), {"content-type": "application/json"}
            )
        if request.name:
            return of_file(self._scripts[request.name]) if request.name in self._scripts else None
        if self.content.entry is None:
            return HttpResponse(
                HTTPStatus.OK,
                self._with_harness(_BLANK),
                {"content-type": "text/html", **self._cookie},
            )
        return HttpResponse(
            HTTPStatus.FOUND, b"", {"location": f"/{self.content.entry}", **self._cookie}
        )

    @property
    def _cookie(self) -> dict[str, str]:
        return (
            {"set-cookie": f"jitcost={self.secret}; Path=/; HttpOnly"} if self.content.site else {}
        )

    def refuse(self, target: str) -> None:
        """A request that lacks the secret. If it is for the page itself, no harness will ever answer."""
        if not self._entered and target == f"/{self.content.entry}".partition("#")[0]:
            self.replies.put(
                {
                    "error": "the browser kept no cookie, and a page needs one. Leave out what blocks them"
                }
            )

    def answer(self, request: HttpRequest, in_secret_path: bool) -> HttpResponse:
        if in_secret_path and (own := self._own(request)):
            return own
        if not (site := self.content.site):
            return HttpResponse(HTTPStatus.NOT_FOUND)
        found = site.answer(request)
        if found.status >= HTTPStatus.BAD_REQUEST:
            if self.content.own and not re.search(
                r"favicon|touch-icon|^\.well-known", request.name
            ):
                asker = name_in(urlsplit(request.headers.get("Referer", "")).path).removeprefix(
                    f"{self.secret}/"
                )
                where = site.mention(request.name, asker)
                self.replies.put(
                    {"error": f"a request for /{request.name}{where}: {found.body.decode()}"}
                )
        elif self.content.entry is not None and not self._entered and found.status == HTTPStatus.OK:
            self._entered = True  # The first, past any redirection, is the page itself.
            return found._replace(body=self._with_harness(found.body))
        return found
