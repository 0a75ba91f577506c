"""Where a page's own files come from: a folder, or the user's development server."""

import hashlib
import http.client
import ipaddress
import mimetypes
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import closing
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from jitcost.core.errors import BadInput

_TYPES = mimetypes.MimeTypes()
_TYPES.add_type("application/wasm", ".wasm")
_TYPES.add_type("text/javascript", ".cjs")
#: These describe one connection, or would have the server answer with less than the whole file.
_NOT_PASSED_ON = re.compile(r"host|connection|accept-encoding|if-.*|range|origin|referer", re.I)
_PASSED_BACK = re.compile(r"content-type|location|set-cookie|cross-origin-.*", re.I)
_MAX_KEPT_BYTES = 256 << 20
_SERVER_SECONDS = 60


class HttpRequest(NamedTuple):
    #: The path, from its first slash, with the query.
    target: str
    method: str = "GET"
    headers: Mapping[str, str] = {}
    body: bytes = b""

    @property
    def name(self) -> str:
        return name_in(self.target)


class HttpResponse(NamedTuple):
    status: int
    #: For a failure, this is the reason.
    body: bytes = b""
    headers: Mapping[str, str] = {}


def name_in(address: str) -> str:
    """Returns the name of the file that a path with a query asks for."""
    return unquote(address.partition("?")[0]).removeprefix("/")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def of_file(file: Path) -> HttpResponse:
    content_type = _TYPES.guess_type(file.name)[0] or "application/octet-stream"
    if "text/" in content_type:
        content_type += "; charset=utf-8"
    return HttpResponse(HTTPStatus.OK, file.read_bytes(), {"content-type": content_type})


def is_shown(root: Path, name: str, file: Path) -> bool:
    """Tells whether `name` may be handed out.

    `file` is where its links lead. Neither may be hidden, or lie above the root.
    """
    if not (file.is_relative_to(root) and file.is_file()):
        return False
    real_name = file.relative_to(root).as_posix()
    real_name = real_name.replace("node_modules/.pnpm/", "")  # pnpm links packages to there.
    return "/." not in f"/{name}/{real_name}"


class WebSite(ABC):
    """Serves a workload's own files to all pages of a study."""

    @abstractmethod
    def answer(self, request: HttpRequest) -> HttpResponse: ...

    @abstractmethod
    def served(self) -> Mapping[str, bytes]:
        """Returns all that was handed out so far, by name."""

    def mention(self, name: str, asker: str = "") -> str:
        """Returns the file and line that ask for `name`, to follow a message.

        Browsers tell neither, so the files are searched, beginning with `asker`.
        """
        if not name.strip("/"):
            return ""
        served = self.served()
        last_part = name.rpartition("/")[2]
        pattern = re.compile(rb"(?<![\w.-])" + re.escape(last_part.encode()))
        for file in sorted(served, key=lambda file: file != asker):
            if match := pattern.search(served[file]):
                line = served[file].count(b"\n", 0, match.start()) + 1
                return f" ({file or 'the page'}:{line})"
        return ""


class Folder(WebSite):
    """Serves a folder, but nothing above it, and no hidden file that was not listed."""

    def __init__(
        self, root: Path, listed: Mapping[str, Path] | None = None, base: str = ""
    ) -> None:
        """`listed` gives the file to serve for a name, in place of the one in `root`.

        With a `base` such as "demo/", the folder is served under that path too.
        """
        self.root = root.resolve()
        self._listed = listed or {}
        self._base = base
        #: The files that were handed out, by their names within the folder.
        self.loaded: dict[str, Path] = {}
        #: The same files, by the names that were asked for.
        self._served: dict[str, Path] = {}

    def _file(self, name: str) -> Path | None:
        if name in self._listed:
            return self._listed[name]
        if "\0" in name:
            return None
        file = (self.root / name).resolve()
        if file.is_dir():
            file = (file / "index.html").resolve()
        return file if is_shown(self.root, name, file) else None

    def answer(self, request: HttpRequest) -> HttpResponse:
        name = request.name.removeprefix(self._base)
        file = self._file(name) if request.method in ("GET", "HEAD") else None
        if not file:
            reason = f"{self.root} has no such file, and nothing above that folder is served"
            return HttpResponse(HTTPStatus.NOT_FOUND, reason.encode())
        self.loaded[name] = file
        self._served[request.name] = file
        return of_file(file)

    def served(self) -> Mapping[str, bytes]:
        return {name: file.read_bytes() for name, file in list(self._served.items())}


class Overlay(WebSite):
    """Serves another site, with some texts replaced.

    It goes by the text, since one name can have several.
    """

    def __init__(self, site: WebSite, replacements: Mapping[bytes, bytes]) -> None:
        self._site = site
        self._replacements = replacements

    def answer(self, request: HttpRequest) -> HttpResponse:
        response = self._site.answer(request)
        return response._replace(body=self._replacements.get(response.body, response.body))

    def served(self) -> Mapping[str, bytes]:
        return self._site.served()


class DevelopmentServer(WebSite):
    """Passes requests on to the user's server, and keeps each file that it has fetched.

    So all arms get the same, and the server is idle while they are measured.
    """

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self._host = parts.hostname or ""
        try:
            self._port = parts.port or http.client.HTTP_PORT
        except ValueError:  # The port is no number.
            self._port = 0
        if parts.scheme != "http" or not self._port or not is_loopback(self._host):
            raise BadInput(
                f"{url} is not a plain http URL on this machine (loopback). "
                "Give a URL such as http://localhost:5173/."
            )
        self._origin = f"http://{parts.netloc}"
        self._kept: dict[str, HttpResponse] = {}

    def _fetch(self, request: HttpRequest) -> HttpResponse:
        headers = {
            name: value
            for name, value in request.headers.items()
            if not _NOT_PASSED_ON.fullmatch(name)
        }
        try:
            connection = http.client.HTTPConnection(self._host, self._port, timeout=_SERVER_SECONDS)
            with closing(connection):
                connection.request(request.method, request.target, request.body or None, headers)
                answer = connection.getresponse()
                body = answer.read(_MAX_KEPT_BYTES + 1)
        except (OSError, http.client.HTTPException) as error:
            reason = f"{self._origin} does not answer ({error}). Start that server"
            return HttpResponse(HTTPStatus.BAD_GATEWAY, reason.encode())
        if answer.status >= HTTPStatus.BAD_REQUEST:
            reason = f"{self._origin} answers {answer.status} {answer.reason}"
            return HttpResponse(answer.status, reason.encode())
        passed_back = {
            name.lower(): value
            for name, value in answer.getheaders()
            if _PASSED_BACK.fullmatch(name)
        }
        if "location" in passed_back:
            passed_back["location"] = passed_back["location"].removeprefix(self._origin) or "/"
        return HttpResponse(answer.status, body, passed_back)

    def answer(self, request: HttpRequest) -> HttpResponse:
        headers = {name.lower(): value for name, value in request.headers.items()}
        is_live_reloading = "upgrade" in headers or headers.get("accept") == "text/event-stream"
        if is_live_reloading:
            return HttpResponse(HTTPStatus.NO_CONTENT)
        if request.method != "GET":
            return self._fetch(request)
        if request.target in self._kept:
            return self._kept[request.target]
        response = self._fetch(request)
        kept_bytes = sum(len(kept.body) for kept in list(self._kept.values()))
        if kept_bytes + len(response.body) > _MAX_KEPT_BYTES:
            reason = f"the page has asked for more than the limit of {_MAX_KEPT_BYTES >> 20} MiB"
            return HttpResponse(HTTPStatus.INSUFFICIENT_STORAGE, reason.encode())
        if response.status >= HTTPStatus.BAD_REQUEST:
            return response
        return self._kept.setdefault(request.target, response)

    def served(self) -> Mapping[str, bytes]:
        return {name_in(target): kept.body for target, kept in sorted(self._kept.items())}

    @property
    def sha256(self) -> str:
        digests = [hashlib.sha256(body).digest() for body in self.served().values()]
        return hashlib.sha256(b"".join(digests)).hexdigest()
