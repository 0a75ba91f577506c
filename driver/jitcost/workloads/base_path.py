"""Finds the path that a page was built to be served under, as by `vite build --base /demo/`."""

from collections import Counter
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit


def _is_rooted(link: str) -> bool:
    return link.startswith("/") and not link.startswith("//")


class _RootedLinks(HTMLParser):
    """Collects the paths in a page that start at the root of its server, without that slash."""

    def __init__(self) -> None:
        super().__init__()
        self.files: list[str] = []
        #: The path in its <base> element.
        self.base = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        for name, value in attrs:
            if name not in ("src", "href") or not value or not _is_rooted(value):
                continue
            path = unquote(urlsplit(value).path).removeprefix("/")
            if tag == "base":
                self.base = path[: path.rfind("/") + 1]
            elif tag != "a":
                self.files.append(path)


def _prefix_to_drop(folder: Path, path: str) -> str | None:
    """Returns the shortest start of `path` without which it names a file in `folder`."""
    parts = path.split("/")
    for count in range(len(parts)):
        if folder.joinpath(*parts[count:]).is_file():
            return "".join(f"{part}/" for part in parts[:count])
    return None


def base_path(page: Path) -> str:
    """Returns a path such as "demo/", or "" for a page that stands at the root."""
    links = _RootedLinks()
    links.feed(page.read_text(encoding="utf-8", errors="replace"))
    if links.base and not (page.parent / links.base).is_dir():
        return links.base
    candidates = [_prefix_to_drop(page.parent, path) for path in links.files]
    prefixes = Counter(prefix for prefix in candidates if prefix is not None)
    if not prefixes:
        return ""
    commonest, _ = prefixes.most_common(1)[0]
    return commonest
