"""A page in a browser, and the loopback server that is its own.

Each page has an address and a secret path of its own. The server hands out only that page's files,
and so takes answers from no other launch. A page of the workload's own stands at its natural path,
and shows the secret in a cookie.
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
from jitcost.harness.sites import HttpRequest, HttpResponse, WebSite, is_loopback, name_in, of_file
from specctl.tree import Tree

HOSTS = [f"127.0.0.{last}" for last in range(2, 34)]
_next_host = itertools.cycle(HOSTS)

_BLANK = (
    b'<!doctype html><html><head><meta charset="utf-8">'
    b'<link rel="icon" href="data:,"></head></html>'
)
_HARNESS = [PAGE / "harness.js", PAGE / "host-browser.js"]
#: A browser gives up on a request that stays unanswered for minutes.
_IDLE_SECONDS = 60
_MAX_BODY_BYTES = 16 << 20
_ISOLATION = {
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-embedder-policy": "require-corp",
}
#: The harness goes after the last of these that a page begins with, so that no line moves.
_OPENING = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s*(?:<!--.*?-->|<!doctype[^>]*>|<html\b[^>]*>|<head\b[^>]*>))*",
    re.I | re.S,
)
#: A policy would keep the harness from finding run().
_POLICY = re.compile(rb"(?<=http-equiv=[\"'])Content-Security-Policy", re.I)
#: Browsers ask for these by themselves, so a workload need not have them.
_ASKED_BY_BROWSER = re.compile(r"favicon|touch-icon|^\.well-known")


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128
    page: "WebPage"

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Ignores the broken connections of a killed browser. The page reports its own death."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _answer(self) -> HttpResponse:
        page = self.server.page
        size = int(self.headers.get("Content-Length", 0))
        first, _, rest = self.path.removeprefix("/").partition("/")
        in_secret_path = secrets.compare_digest(first.encode(), page.secret.encode())
        has_cookie = f"jitcost={page.secret}" in self.headers.get("Cookie", "")
        if not (in_secret_path or has_cookie) or size > _MAX_BODY_BYTES:
            self.close_connection = True
            page.refuse(self.path)
            return HttpResponse(HTTPStatus.NOT_FOUND)
        target = f"/{rest}" if in_secret_path else self.path
        request = HttpRequest(target, self.command, dict(self.headers), self.rfile.read(size))
        return page.answer(request, in_secret_path)

    def do_GET(self) -> None:
        status, body, headers = self._answer()
        headers = {**headers, "content-length": str(len(body)), **self.server.page.headers}
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_GET


class WebPage(Page):
    """Talks to a page in a browser, which asks this page's own server for each command."""

    def __init__(self, tree: Tree, timeout: float, content: Content, host: str = "") -> None:
        super().__init__(tree, timeout)
        self.content = content
        self.secret = secrets.token_hex(16)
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
        for name, known in self._scripts.items():
            if known == script:
                return quote(name)
        name = f"jitcost/{len(self._scripts)}-{script.name}"
        self._scripts[name] = script
        return quote(name)

    def _scripts_to_load(self) -> Sequence[Path]:
        # The watchers came with the harness.
        return self.content.scripts

    def deliver(self, command: Command) -> None:
        self._commands.put(command)

    def _why_blocked(self, address: str) -> str:
        """Returns what keeps a file on another server from the page, to follow a message."""
        if address.startswith(self.origin) or not re.match("https?://", address):
            return ""
        advice = "Save a copy beside the page, and load that"
        if not is_loopback(urlsplit(address).hostname or ""):
            return f": a workload can reach only this machine (loopback). {advice}"
        if self.content.isolated:
            return (
                ': jitcost isolates the page with "Cross-Origin-Embedder-Policy: require-corp", '
                f"which blocks files from other servers. {advice}"
            )
        return ""

    def _explained(self, error: str) -> str:
        """Adds to an error about a file that was not loaded who asks for it, and what blocks it."""
        missing = re.search(r"cannot load (\S+)", error)
        if not (missing and self.content.site):
            return error
        address = missing[1]
        where = self.content.site.mention(urlsplit(address).path)
        return error + where + self._why_blocked(address)

    def _exchange(self, reply: Reply | None) -> Command | None:
        """Takes the harness's answer, and returns its next command, unless none comes in time."""
        if reply is not None:
            if "error" in reply:
                reply["error"] = self._explained(reply["error"])
            self.replies.put(reply)
        try:
            return self._commands.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            return None

    def _with_harness(self, page: bytes) -> bytes:
        addresses = [self.address(script) for script in [*_HARNESS, *self.content.watchers]]
        tags = [f'<script src="/{self.secret}/{address}"></script>' for address in addresses]
        opening = _OPENING.match(page)
        cut = opening.end() if opening else 0
        return page[:cut] + "".join(tags).encode() + _POLICY.sub(b"none", page[cut:])

    def _first_page(self) -> HttpResponse:
        """Returns a blank page with the harness, or sends the browser to the workload's page."""
        cookie = {}
        if self.content.site:
            cookie["set-cookie"] = f"jitcost={self.secret}; Path=/; HttpOnly"
        if self.content.entry is None:
            blank = self._with_harness(_BLANK)
            return HttpResponse(HTTPStatus.OK, blank, {"content-type": "text/html", **cookie})
        return HttpResponse(HTTPStatus.FOUND, b"", {"location": f"/{self.content.entry}", **cookie})

    def _answer_harness(self, request: HttpRequest) -> HttpResponse | None:
        """Answers a request for what stands under the secret path alone, if it is one."""
        if request.name == "next" and request.body:
            command = self._exchange(json.loads(request.body))
            body = json.dumps(command).encode()
            return HttpResponse(HTTPStatus.OK, body, {"content-type": "application/json"})
        if not request.name:
            return self._first_page()
        if request.name in self._scripts:
            return of_file(self._scripts[request.name])
        return None

    def refuse(self, target: str) -> None:
        """Notes a request that lacks the secret.

        If it is for the page itself, no harness will ever answer.
        """
        entry_target = f"/{self.content.entry}".partition("#")[0]
        if not self._entered and target == entry_target:
            error = (
                "the browser rejected the cookie that jitcost needs to serve a page. "
                "Remove the setting that blocks cookies"
            )
            self.replies.put({"error": error})

    def _report_failure(self, site: WebSite, request: HttpRequest, response: HttpResponse) -> None:
        """Fails the present command, since the user's code lacks a file that it asked for."""
        referer = urlsplit(request.headers.get("Referer", ""))
        asker = name_in(referer.path).removeprefix(f"{self.secret}/")
        where = site.mention(request.name, asker)
        error = f"a request for /{request.name}{where}: {response.body.decode()}"
        self.replies.put({"error": error})

    def answer(self, request: HttpRequest, in_secret_path: bool) -> HttpResponse:
        """Answers a request that has shown the secret."""
        if in_secret_path:
            response = self._answer_harness(request)
            if response:
                return response
        site = self.content.site
        if not site:
            return HttpResponse(HTTPStatus.NOT_FOUND)
        response = site.answer(request)
        has_failed = response.status >= HTTPStatus.BAD_REQUEST
        if has_failed and self.content.own and not _ASKED_BY_BROWSER.search(request.name):
            self._report_failure(site, request, response)
        awaits_entry = self.content.entry is not None and not self._entered
        if awaits_entry and response.status == HTTPStatus.OK:
            self._entered = True  # The first, past any redirection, is the page itself.
            return response._replace(body=self._with_harness(response.body))
        return response
